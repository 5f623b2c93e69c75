"""What a strategy is: indexes and numbers in, questions and a ranking out. No text, no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from prp_active.errors import check_count
from prp_active.evidence import LARGEST_GROUP, Answer, Question
from prp_active.model.task import Task
from prp_active.result import Attribution

__all__ = ["GroupStrategy", "Ranking", "Search", "Strategy", "Task"]


@dataclass(frozen=True)
class Ranking:
    """`order` holds every candidate, best first. The mappings are by candidate, and optional."""

    order: Sequence[int]
    scores: Mapping[int, float] = field(default_factory=dict)
    top_probabilities: Mapping[int, float] = field(default_factory=dict)
    relevance: Mapping[int, float] = field(default_factory=dict)
    position_bias: float | None = None
    attributions: Mapping[int, Attribution] = field(default_factory=dict)


class Search(ABC):
    """One query's state."""

    @abstractmethod
    def ask(self, limit: int) -> list[Question]:
        """The next round: at most `limit` questions, and none when it is done.

        A pair's order is ignored. It is shown in random direction the first time that it is
        asked, and reversed the second. Do not ask it a third time. A group is shuffled likewise.
        """

    @abstractmethod
    def tell(self, answers: Sequence[Answer]) -> None:
        """The last round's answers, in its questions' order: one each, or a group's contrasts.

        With `Strategy.takes_late_answers`, those that were missed earlier may follow.
        """

    @property
    def is_spent(self) -> bool:
        """Whether it has made all the calls that it allows itself, within a default budget."""
        return False

    @abstractmethod
    def ranking(self) -> Ranking:
        """The best order so far."""


class Strategy(ABC):
    """Options only, so that one strategy serves many queries at once."""

    @property
    def rates_passages(self) -> bool:
        """Whether it can estimate a passage's absolute relevance."""
        return False

    #: Whether a round may end without its slowest answers, which are then told later.
    takes_late_answers = False
    #: The judge must be able to answer questions about this many candidates.
    question_size = 2
    #: Whether a question's candidates are shown in a random order, and not as they were named.
    shuffles = True

    @abstractmethod
    def default_budget(self, size: int, top_n: int) -> int: ...

    @abstractmethod
    def start(self, task: Task) -> Search: ...


@dataclass(frozen=True, kw_only=True)
class GroupStrategy(Strategy):
    """Without a `group_size`, each query's follows from the judge and the passages' length."""

    group_size: int | None = None
    question_size = 3

    def __post_init__(self) -> None:
        if self.group_size is not None:
            check_count("group_size", self.group_size, self.question_size)
            if self.group_size > LARGEST_GROUP:
                raise ValueError(f"group_size must be {LARGEST_GROUP} or less")

    @property
    def most_shown(self) -> int:
        return self.group_size or LARGEST_GROUP
