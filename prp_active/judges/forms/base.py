"""What a form is: one kind of question, with its prompt and the reading of its reply."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from prp_active.evidence import Answer, Evidence, Question, Reading, contrasts
from prp_active.judges import parsing
from prp_active.judges.forms.wording import Wording


@dataclass(frozen=True)
class Form(ABC):
    """It has two labels, unless it is a `ChoiceForm`. Class attributes may fill the properties."""

    #: The method with which a function judge answers it.
    method: ClassVar[str]

    @property
    @abstractmethod
    def slots(self) -> Sequence[str]:
        """The template's field for each passage that it shows."""

    @property
    @abstractmethod
    def replies(self) -> Sequence[str]:
        """Each reply in full, for a model whose logits are read."""

    @property
    @abstractmethod
    def labels(self) -> Sequence[Collection[str]]:
        """The spellings of the token that tells each reply apart."""

    @property
    def written_tokens(self) -> int:
        """The length of a reply in text."""
        return 1

    @abstractmethod
    def template(self, wording: Wording, caches_prefixes: bool = True) -> str | None:
        """With {query}, {criterion}, {task}, {reply} and its slots. None if it cannot be asked.

        What a query's calls share comes first, so that a model's prefix cache can hold it.
        """

    def reply_format(self, is_written: bool) -> str:
        """The template's {reply}: for a model that writes it, or one that is fed its lead."""
        return ""

    def arguments(self, texts: tuple[str, ...]) -> tuple[Any, ...]:
        """For a function judge, from the query and the passages."""
        return texts

    def read_value(self, value: Any) -> Reading | None:
        """From what a function judge returned. Raises `ValueError` with what it should be."""
        if not hasattr(value, "__float__") or not 0 <= float(value) <= 1:
            raise ValueError("a probability in 0..1")
        return Evidence.from_probability(float(value))

    @abstractmethod
    def read_text(self, text: str) -> Reading | None:
        """The choice that a person would take from this reply, or None if there is no clear one."""

    def read_undecided(self, text: str, alternatives: parsing.Alternatives) -> Evidence | None:
        """What a reply that makes no choice still says."""
        return None

    def read_logits(self, logits: Sequence[float], ceiling: float | None = None) -> Reading:
        """One for each label. That of a label which is only known to be under `ceiling` is -inf."""
        first, second = logits
        if ceiling is None:
            return Evidence(first - second)
        side = 1 if first > second else -1
        return Evidence(side * (max(logits) - ceiling), side)

    def candidate_labels(self, alternatives: parsing.Alternatives) -> parsing.Alternatives:
        return parsing.candidate_labels(alternatives, parsing.DECLINES)

    def read_alternatives(self, alternatives: parsing.Alternatives) -> Reading | None:
        listed = self.candidate_labels(alternatives)
        chances = [
            sum(math.exp(logprob) for word, logprob in listed if word in spellings)
            for spellings in self.labels
        ]
        if sum(chances) <= parsing.LEAST_LABEL_CHANCE:
            return None
        logits = [math.log(chance) if chance else -math.inf for chance in chances]
        if all(chances):
            return self.read_logits(logits)
        # An absent label is no likelier than the last one listed, nor than all that is unlisted.
        unlisted = max(1 - sum(math.exp(logprob) for _, logprob in listed), 1e-6)
        return self.read_logits(logits, min(math.log(unlisted), *(each for _, each in listed)))

    def contrasts(self, shown: Question, reading: Reading | None) -> list[Answer]:
        """What the reply says of two passages at a time, or of one against a threshold."""
        return contrasts(shown, reading)
