"""What a form is: one kind of question, with its prompt and the reading of its reply."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import ClassVar

from prp_active.evidence import Answer, Evidence, Question
from prp_active.judges import parsing
from prp_active.judges.forms.wording import Wording


@dataclass(frozen=True)
class Form(ABC):
    #: The template's field for each passage that it shows.
    slots: ClassVar[tuple[str, ...]]
    #: The two replies in full, for a model whose logits are read.
    replies: ClassVar[tuple[str, str]]
    #: The spellings of the token that tells each reply apart.
    labels: ClassVar[tuple[Collection[str], Collection[str]]]
    #: The method with which a function judge answers it.
    method: ClassVar[str]

    @abstractmethod
    def template(self, wording: Wording, caches_prefixes: bool = True) -> str | None:
        """With {query}, {criterion}, {task}, {reply} and its slots. None if it cannot be asked.

        What a query's calls share comes first, so that a model's prefix cache can hold it.
        """

    @abstractmethod
    def read_text(self, text: str) -> Evidence | None:
        """The choice that a person would take from this reply, or None if there is no clear one."""

    def read_undecided(self, text: str, alternatives: parsing.Alternatives) -> Evidence | None:
        """What a reply that makes no choice still says."""
        return None

    def read_alternatives(self, alternatives: parsing.Alternatives) -> Evidence | None:
        listed = parsing.candidate_labels(alternatives)
        first, second = (
            sum(math.exp(logprob) for word, logprob in listed if word in spellings)
            for spellings in self.labels
        )
        if first + second <= parsing.LEAST_LABEL_CHANCE:
            return None
        if first and second:
            return Evidence(math.log(first) - math.log(second))
        # The absent label is no likelier than the last one listed, nor than all that is unlisted.
        unlisted = max(1 - sum(math.exp(logprob) for _, logprob in listed), 1e-6)
        ceiling = min(math.log(unlisted), *(logprob for _, logprob in listed))
        side = 1 if first else -1
        return Evidence(side * (math.log(first + second) - ceiling), side)

    def contrasts(self, shown: Question, evidence: Evidence | None) -> list[Answer]:
        """What the reply says of two passages, or of one against the judge's threshold."""
        return [Answer(shown, evidence)]
