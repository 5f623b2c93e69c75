"""The baselines: top-k bubble sort, heap sort, quick sort, and all pairs."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from prp_active.strategies.comparisons import ComparisonStrategy, Pair, Referee, Steps, together


def bubble(referee: Referee, items: list[int], passes: int) -> Steps[None]:
    """Carry the best of `items` to the front in place, one a pass.

    A pass can follow two places behind the one before, so they run together: as many at a time
    as the budget is sure to finish.
    """

    def one_pass(top: int, delay: int) -> Steps[None]:
        yield from [[]] * delay
        for at in range(len(items) - 1, top, -1):
            if (yield from referee.duel(items[at], items[at - 1])):
                items[at], items[at - 1] = items[at - 1], items[at]

    done, passes = 0, min(passes, len(items) - 1)
    while done < passes:
        affordable = (referee.task.budget - referee.calls) // (len(items) * referee.calls_a_pair)
        wave = range(done, min(passes, done + max(1, affordable)))
        yield from together(one_pass(top, 2 * (top - done)) for top in wave)
        done = wave.stop
        referee.placed = items[:done]
    referee.placed = items[: passes + (passes == len(items) - 1)]


def sift_down(referee: Referee, heap: list[int], at: int) -> Steps[None]:
    while (child := 2 * at + 1) < len(heap):
        if child + 1 < len(heap) and (yield from referee.duel(heap[child + 1], heap[child])):
            child += 1
        if not (yield from referee.duel(heap[child], heap[at])):
            return
        heap[at], heap[child], at = heap[child], heap[at], child


def heapify(referee: Referee, heap: list[int]) -> Steps[None]:
    for depth in reversed(range(len(heap).bit_length() - 1)):
        level = range(2**depth - 1, 2 ** (depth + 1) - 1)
        yield from together(sift_down(referee, heap, at) for at in level)


class BubbleSort(ComparisonStrategy):
    def run(self, referee: Referee, size: int, top_n: int) -> Steps[None]:
        yield from bubble(referee, list(range(size)), top_n)


class HeapSort(ComparisonStrategy):
    def run(self, referee: Referee, size: int, top_n: int) -> Steps[None]:
        heap = list(range(size))
        yield from heapify(referee, heap)
        referee.placed.append(heap[0])
        while len(referee.placed) < top_n:
            heap[0] = heap.pop()
            yield from sift_down(referee, heap, 0)
            referee.placed.append(heap[0])


class QuickSort(ComparisonStrategy):
    """Splits only the parts that reach into the top, all of them in one round."""

    def run(self, referee: Referee, size: int, top_n: int) -> Steps[None]:
        parts = [list(range(size))]
        while any(len(part) > 1 for part in parts):
            parts = [*chain(*(yield from together(_split(referee, part) for part in parts)))]
            while sum(map(len, parts[:-1])) >= top_n:
                parts.pop()
            settled = next((at for at, part in enumerate(parts) if len(part) > 1), len(parts))
            referee.placed = [*chain(*parts[:settled])]


def _split(referee: Referee, part: list[int]) -> Steps[list[list[int]]]:
    pivot = part[min(len(part) // 2, referee.task.top_n)]
    others = [item for item in part if item != pivot]
    yield [(item, pivot) for item in others]
    above = [item for item in others if referee.beats(item, pivot)]
    below = [item for item in others if not referee.beats(item, pivot)]
    return [side for side in (above, [pivot], below) if side]


class AllPairs(ComparisonStrategy):
    """Counts wins. The prior's leaders meet first, in case the budget ends early."""

    def run(self, referee: Referee, size: int, top_n: int) -> Steps[None]:
        pairs: Iterator[Pair] = ((a, b) for b in range(size) for a in range(b))
        yield pairs
        wins = Counter(chain(*referee.winners.values()))
        referee.placed = sorted(range(size), key=lambda item: -wins[item])
