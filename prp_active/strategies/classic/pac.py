"""Selection against anchors (Agarwal et al. 2022, as used in arXiv 2605.14236)."""

from dataclasses import dataclass

from prp_active.errors import check_count
from prp_active.strategies.classic.sorts import bubble
from prp_active.strategies.comparisons import ComparisonStrategy, Referee, Steps


@dataclass(frozen=True, kw_only=True)
class PAC(ComparisonStrategy):
    """Tests the prior's first `m` x k against anchors spaced along its order, and sorts the k."""

    m: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("m", self.m, 1)

    def run(self, referee: Referee, size: int, top_n: int) -> Steps[None]:
        pool = range(min(size, self.m * top_n))
        count = min(size, max(3, top_n // 2))
        anchors = [number * size // count for number in range(count)]
        yield [(item, anchor) for anchor in anchors for item in pool if item != anchor]
        winners = [
            [item for item in pool if item == anchor or referee.beats(item, anchor)]
            for anchor in anchors
        ]
        chosen: set[int] = set()
        for group in [*sorted(winners, key=len), pool]:
            chosen.update([item for item in group if item not in chosen][: top_n - len(chosen)])
        yield from bubble(referee, sorted(chosen), top_n)
