"""What passes between judges and strategies."""

import math
from itertools import pairwise
from typing import NamedTuple

# One candidate's index ("is it relevant?"), two ("which is better?"), or a group's.
type Question = tuple[int, ...]
#: As many labels as a server lists alternatives for.
LARGEST_GROUP = 20


class Evidence(NamedTuple):
    """The log-odds of the first label: "A", or "Yes".

    With `bound` +1 the true log-odds are at least `logit`, and with -1 at most.
    A bare verdict is a bound at zero.
    """

    logit: float
    bound: int = 0

    @classmethod
    def verdict(cls, first_wins: bool) -> Evidence:
        return cls(0.0, 1 if first_wins else -1)

    @classmethod
    def from_probability(cls, probability: float) -> Evidence:
        if probability in (0, 1):
            return cls.verdict(probability == 1)
        return cls(math.log(probability) - math.log1p(-probability))

    @property
    def is_verdict(self) -> bool:
        return bool(self.bound and not self.logit)

    @property
    def lean(self) -> int:
        """+1 for the first label, -1 for the second, 0 for a tie."""
        return self.bound or (self.logit > 0) - (self.logit < 0)

    @property
    def probability(self) -> float:
        if self.is_verdict:
            return float(self.bound > 0)
        return 0.5 + 0.5 * math.tanh(self.logit / 2)


#: "Neither", "both", or an even chance.
TIE = Evidence(0.0)


class Choices(NamedTuple):
    """A reply among more than two labels, which are numbered from 0."""

    #: Those that it named, best first.
    order: tuple[int, ...]
    #: How many of them are known to be above every label that it left out.
    leading: int
    #: One for each in `order`, where the reply was read from logits.
    logits: tuple[float, ...] = ()
    #: The highest logit that a label left out can have.
    ceiling: float | None = None

    @property
    def is_verdict(self) -> bool:
        return not self.logits


#: What a reply says.
type Reading = Evidence | Choices


class Answer(NamedTuple):
    """A contrast: two candidates, or one against the judge's threshold.

    `evidence` is None if the judge gave none.
    """

    #: A pair that was asked about alone is in the order shown.
    shown: Question
    evidence: Evidence | None
    #: The call's candidates as they were shown, if more than two. Its contrasts share their noise.
    group: Question = ()

    @property
    def is_rating(self) -> bool:
        return len(self.shown) == 1


def contrasts(shown: Question, reading: Reading | None) -> list[Answer]:
    """What one call says of its candidates. For a group of m, that is at most m - 1 contrasts."""
    if not isinstance(reading, Choices):
        if reading is None or len(shown) <= 2:
            return [Answer(shown, reading)]
        return [Answer(pair, reading, shown) for pair in pairwise(shown)]
    order, leading, logits, ceiling = reading
    gaps = [Evidence(above - below) for above, below in pairwise(logits)]
    gaps = gaps or [Evidence.verdict(True)] * (len(order) - 1)
    found = [*zip(pairwise(order), gaps, strict=True)]
    if leading:
        lead = Evidence(0.0 if ceiling is None else max(0.0, logits[leading - 1] - ceiling), 1)
        left_out = (slot for slot in range(len(shown)) if slot not in order)
        found += [((order[leading - 1], slot), lead) for slot in left_out]
    return [Answer((shown[above], shown[below]), gap, shown) for (above, below), gap in found]
