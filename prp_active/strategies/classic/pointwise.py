"""Asks of each passage alone whether it is relevant, and sorts by the answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from prp_active.evidence import Answer, Evidence, Question
from prp_active.strategies.base import Ranking, Search, Strategy, Task


@dataclass(frozen=True)
class Pointwise(Strategy):
    """One call a candidate, in one round. Equal answers keep the prior's order."""

    question_size = 1

    @property
    def rates_passages(self) -> bool:
        return True

    def default_budget(self, size: int, top_n: int) -> int:
        return size

    def start(self, task: Task) -> Search:
        return _RateAll(task.size)


class _RateAll(Search):
    def __init__(self, size: int) -> None:
        self._size, self._asked = size, 0
        self._ratings: dict[int, Evidence] = {}

    def ask(self, limit: int) -> list[Question]:
        start, self._asked = self._asked, min(self._size, self._asked + limit)
        return [(item,) for item in range(start, self._asked)]

    def tell(self, answers: Sequence[Answer]) -> None:
        self._ratings |= {one.shown[0]: one.evidence for one in answers if one.evidence}

    def ranking(self) -> Ranking:
        rated = self._ratings
        # A lost call says nothing against its passage. Those past the budget come last.
        asked = sorted(
            range(self._asked),
            key=lambda at: (-rated[at].probability, -rated[at].logit) if at in rated else (-0.5, 0),
        )
        chances = {item: rating.probability for item, rating in rated.items()}
        relevance = dict.fromkeys(range(self._size), 0.0) | dict.fromkeys(asked, 0.5) | chances
        return Ranking([*asked, *range(self._asked, self._size)], relevance=relevance)
