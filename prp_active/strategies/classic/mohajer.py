"""Knockout tournaments feeding a heap (Mohajer et al. 2017, as used in arXiv 2605.14236)."""

from itertools import batched

from prp_active.strategies.classic.sorts import bubble, heapify, sift_down
from prp_active.strategies.comparisons import (
    ComparisonStrategy,
    Referee,
    Steps,
    by_strength,
    together,
)


class Mohajer(ComparisonStrategy):
    def run(self, referee: Referee, size: int, top_n: int) -> Steps[None]:
        groups: list[list[int | None]] = [[*range(start, size, top_n)] for start in range(top_n)]
        champions = yield from together(_knockout(referee, group) for group in groups)
        heap = [champion for champion in champions if champion is not None]
        yield from heapify(referee, heap)
        referee.placed.append(heap[0])
        while len(referee.placed) < top_n:
            slot, group = divmod(heap[0], top_n)
            # The bracket keeps its shape, so only the leaver's matches are played again.
            groups[group][slot] = None
            champion = yield from _knockout(referee, groups[group])
            heap[0] = heap.pop() if champion is None else champion
            yield from sift_down(referee, heap, 0)
            referee.placed.append(heap[0])


class MohajerBubble(Mohajer):
    """Then polishes the first 2k with k bubble passes."""

    def run(self, referee: Referee, size: int, top_n: int) -> Steps[None]:
        yield from super().run(referee, size, top_n)
        leaders = [*dict.fromkeys([*referee.placed, *by_strength(referee)])][: 2 * top_n]
        for pairs in bubble(referee, leaders, top_n):
            referee.placed = leaders[:top_n]
            yield pairs


def _knockout(referee: Referee, bracket: list[int | None]) -> Steps[int | None]:
    while len(bracket) > 1:
        matches = batched(bracket, 2, strict=False)
        bracket = yield from together(_match(referee, *players) for players in matches)
    return bracket[0]


def _match(referee: Referee, a: int | None, b: int | None = None) -> Steps[int | None]:
    if a is None or b is None:
        return b if a is None else a
    return a if (yield from referee.duel(a, b)) else b
