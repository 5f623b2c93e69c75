"""The usual listwise reranker, as in RankGPT (Sun et al. 2023, arXiv 2304.09542)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from prp_active.evidence import Answer, Question
from prp_active.strategies.base import GroupStrategy, Ranking, Search, Task


@dataclass(frozen=True, kw_only=True)
class SlidingWindow(GroupStrategy):
    """A window of `group_size` climbs the list in half steps, and takes each reply's order."""

    shuffles = False

    def default_budget(self, size: int, top_n: int) -> int:
        return 1 + math.ceil(max(0, size - self.most_shown) / (self.most_shown // 2))

    def start(self, task: Task) -> Search:
        # A smaller budget starts further up.
        calls = min(task.budget, self.default_budget(task.size, task.top_n))
        return _Climb(task.size, self.most_shown, calls)


class _Climb(Search):
    def __init__(self, size: int, width: int, calls: int) -> None:
        self._order = list(range(size))
        self._windows = [slice(at, at + width) for at in range(0, calls * (width // 2), width // 2)]

    def ask(self, limit: int) -> list[Question]:
        return [tuple(self._order[window]) for window in self._windows[-1:] if limit]

    def tell(self, answers: Sequence[Answer]) -> None:
        window = self._windows.pop()
        pairs = [a.shown[:: a.evidence.lean or 1] for a in answers if a.evidence]
        named = [item for pair in pairs for item in pair]
        self._order[window] = dict.fromkeys(named + self._order[window])

    def ranking(self) -> Ranking:
        return Ranking(self._order)
