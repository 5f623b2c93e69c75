"""What a strategy is: indexes and numbers in, questions and a ranking out. No text, no I/O."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from prp_active.evidence import Answer, Question
from prp_active.prior import Floats
from prp_active.profile import Profile


@dataclass(frozen=True)
class Task:
    """Distinct candidates, numbered in the prior's order, so 0 is its best."""

    strength: Floats
    #: How far each stands out among the first stage's leaders.
    lead: Floats
    top_n: int
    budget: int
    rng: np.random.Generator
    #: Whether the budget is the strategy's own, which it need not spend.
    is_budget_default: bool = False
    #: The similarity matrix of the first so many candidates.
    similarity: Callable[[int], Floats] = np.eye
    covariates: Mapping[str, Floats] = field(default_factory=dict)
    profile: Profile = field(default_factory=Profile)
    #: Whether a question may be about a single candidate.
    can_rate: bool = False
    #: Whether that measures what comparisons do, as it does not under a criterion.
    rates_worth: bool = True
    #: Whether the caller will drop hits by their absolute relevance.
    needs_relevance: bool = False

    @property
    def size(self) -> int:
        return len(self.strength)


@dataclass(frozen=True)
class Ranking:
    """`order` holds every candidate, best first. The mappings are by candidate, and optional."""

    order: Sequence[int]
    scores: Mapping[int, float] = field(default_factory=dict)
    top_probabilities: Mapping[int, float] = field(default_factory=dict)
    relevance: Mapping[int, float] = field(default_factory=dict)
    position_bias: float | None = None


class Search(ABC):
    """One query's state."""

    @abstractmethod
    def ask(self, limit: int) -> list[Question]:
        """The next round: at most `limit` questions, and none when it is done.

        A pair's order is ignored. It is shown in random direction the first time that it is
        asked, and reversed the second. Do not ask it a third time.
        """

    @abstractmethod
    def tell(self, answers: Sequence[Answer]) -> None:
        """The last round's answers, one for each question and in their order.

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

    @abstractmethod
    def default_budget(self, size: int, top_n: int) -> int: ...

    @abstractmethod
    def start(self, task: Task) -> Search: ...
