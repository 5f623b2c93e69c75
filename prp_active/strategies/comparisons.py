"""What the sorts and tournaments of arXiv 2605.14236 share.

Each is written as a generator that yields the pairs it needs next and reads their winners from a
`Referee`. This module turns that into rounds, and ranks what an unfinished run leaves over.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from scipy.special import expit

from prp_active.errors import check_choice
from prp_active.evidence import Answer, Question
from prp_active.strategies.base import Ranking, Search, Strategy, Task

type Pair = tuple[int, int]
type Steps[T] = Generator[Iterable[Pair], None, T]
DIRECTIONS = ("random", "both")
_LARGEST_DEFAULT_BUDGET = 20_000
_FIT_STEPS = 60


class Referee:
    """Remembers every verdict, so a repeated comparison is free."""

    def __init__(self, task: Task, calls_a_pair: int) -> None:
        self.task = task
        self.calls_a_pair = calls_a_pair
        self.calls = 0
        #: The algorithm's result so far: the places that it has settled, from the top.
        self.placed: list[int] = []
        self.winners: defaultdict[Pair, list[int | None]] = defaultdict(list)

    def record(self, answer: Answer) -> None:
        first, second = answer.shown
        lean = answer.evidence.lean if answer.evidence else 0
        winner = {1: first, -1: second, 0: None}[lean]
        self.winners[min(first, second), max(first, second)].append(winner)
        self.calls += 1

    def missing(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """Each pair once for every call that it still needs."""
        met = set()
        for pair in pairs:
            key = min(pair), max(pair)
            if key not in met:
                met.add(key)
                yield from [key] * (self.calls_a_pair - len(self.winners.get(key, ())))

    def beats(self, challenger: int, holder: int) -> bool:
        """Where the two directions disagree, or no call succeeded, the prior decides."""
        leader, trailer = sorted((challenger, holder))
        upset = set(self.winners[leader, trailer]) - {None} == {trailer}
        return challenger == (trailer if upset else leader)

    def duel(self, challenger: int, holder: int) -> Steps[bool]:
        yield [(challenger, holder)]
        return self.beats(challenger, holder)


def together[T](runs: Iterable[Steps[T]]) -> Steps[list[T]]:
    """Advance independent runs in step, so that their comparisons share rounds."""
    active = dict(enumerate(runs))
    results = {}
    while active:
        needed = []
        for number, run in list(active.items()):
            try:
                needed.append(next(run))
            except StopIteration as end:
                results[number] = end.value
                del active[number]
        yield [*chain(*needed)]
    return [results[number] for number in sorted(results)]


@dataclass(frozen=True, kw_only=True)
class ComparisonStrategy(Strategy):
    """`direction="both"` pays two calls a comparison, one each way round."""

    direction: str = "random"

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, DIRECTIONS)

    def default_budget(self, size: int, top_n: int) -> int:
        return min(size * (size - 1), _LARGEST_DEFAULT_BUDGET)

    def start(self, task: Task) -> Search:
        referee = Referee(task, 2 if self.direction == "both" else 1)
        return _ComparisonSearch(referee, self.run(referee, task.size, task.top_n))

    @abstractmethod
    def run(self, referee: Referee, size: int, top_n: int) -> Steps[None]:
        """Compare candidates, and keep `referee.placed` up to date."""


class _ComparisonSearch(Search):
    def __init__(self, referee: Referee, steps: Steps[None]) -> None:
        self._referee = referee
        self._pending: Iterator[Pair] = iter(())
        self._steps = steps

    def ask(self, limit: int) -> list[Question]:
        while (first := next(self._pending, None)) is None:
            pairs = next(self._steps, None)
            if pairs is None:
                return []
            self._pending = self._referee.missing(pairs)
        self._pending = chain([first], self._pending)
        return list(islice(self._pending, limit))

    def tell(self, answers: Sequence[Answer]) -> None:
        for answer in answers:
            self._referee.record(answer)

    def ranking(self) -> Ranking:
        self.ask(0)  # Lets the algorithm act on its last answers.
        return Ranking([*dict.fromkeys([*self._referee.placed, *by_strength(self._referee)])])


def by_strength(referee: Referee) -> list[int]:
    """All candidates by a Bradley-Terry fit to the verdicts, shrunk towards the prior."""
    games = [
        (winner, sum(pair) - winner)
        for pair, winners in referee.winners.items()
        for winner in winners
        if winner is not None
    ]
    size = referee.task.size
    won, lost = np.array(games, dtype=np.intp).reshape(-1, 2).T
    expected = referee.task.strength
    # Half a unit a game bounds the curvature, so every step is an ascent.
    curvature = 1 + 0.5 * (np.bincount(won, minlength=size) + np.bincount(lost, minlength=size))
    strength = expected.copy()
    for _ in range(_FIT_STEPS):
        surprise = expit(strength[lost] - strength[won])
        pull = np.bincount(won, surprise, size) - np.bincount(lost, surprise, size)
        strength += (pull + expected - strength) / curvature
    return [int(item) for item in np.argsort(-strength, kind="stable")]
