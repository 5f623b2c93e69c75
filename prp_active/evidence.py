"""What passes between judges and strategies."""

from __future__ import annotations

import math
from typing import NamedTuple

# Two candidates' indexes ("which is better?"), or one ("is it relevant?").
Question = tuple[int, ...]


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


class Answer(NamedTuple):
    """A contrast: two candidates in the order shown, or one against the judge's threshold.

    `evidence` is None if the judge gave none.
    """

    shown: Question
    evidence: Evidence | None

    @property
    def is_rating(self) -> bool:
        return len(self.shown) == 1
