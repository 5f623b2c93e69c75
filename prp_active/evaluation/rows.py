"""A contender's rankings and cost, its figures on one measure, and the test between two such."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, NamedTuple

import numpy as np

from prp_active.evaluation.metrics import Interval, Rankings, interval, paired_p_value
from prp_active.model.arrays import Floats
from prp_active.result import Result

FIRST_STAGE = "first stage"
#: A scorer is a prior or a cross-encoder, which asks the judge nothing.
type Kind = Literal["first stage", "scorer", "judge", "finished run"]
_SIGNIFICANCE = 0.05


class Cost(NamedTuple):
    """Means for a query. `seconds` is wall time divided by queries, which run concurrently."""

    calls: float = 0.0
    cached: float = 0.0
    failed: float = 0.0
    rounds: float = 0.0
    tokens: float = 0.0
    seconds: float = 0.0
    money: float | None = None

    @classmethod
    def of(
        cls, results: Sequence[Result], seconds: float, price: tuple[float, float] | None
    ) -> Cost:
        return cls(
            calls=fmean(result.calls for result in results),
            cached=fmean(result.cached for result in results),
            failed=fmean(sum(result.failures.values()) for result in results),
            rounds=fmean(result.rounds for result in results),
            tokens=fmean(result.tokens for result in results),
            seconds=seconds / len(results),
            money=None
            if price is None
            else fmean(
                (result.prompt_tokens * price[0] + result.completion_tokens * price[1]) / 1e6
                for result in results
            ),
        )


class Outcome(NamedTuple):
    label: str
    budget: int | None
    kind: Kind
    #: One for each seed, by the name of its file.
    runs: Mapping[str, Rankings]
    cost: Cost
    baseline: str = FIRST_STAGE
    #: Why its figures may not do it justice.
    notes: Sequence[str] = ()


def row_name(label: str, budget: int | None) -> str:
    return f"{label}, budget {budget}" if budget else label


class Difference(NamedTuple):
    """One row's values less another's, query by query, with a two-sided paired t-test."""

    gain: Interval
    p_value: float

    @classmethod
    def of(cls, gains: Floats) -> Difference:
        return cls(interval(gains), paired_p_value(gains))

    @property
    def is_significant(self) -> bool:
        return self.p_value < _SIGNIFICANCE

    def flat(self) -> dict[str, float]:
        return dict(
            zip(("gain", "gain_low", "gain_high"), self.gain, strict=True), p_value=self.p_value
        )


@dataclass(frozen=True)
class Row:
    """One contender's figures on one data set and one measure."""

    dataset: str
    first_stage: str
    strategy: str
    budget: int | None
    measure: str
    value: Interval
    #: Over the row that `baseline` names, query by query.
    gain: Interval
    p_value: float
    cost: Cost
    #: Each query's value, averaged over the seeds.
    per_query: dict[str, float] = field(repr=False)
    kind: Kind = "judge"
    #: The first stage, or the prior alone for a setting that starts from a prior.
    baseline: str = FIRST_STAGE
    #: "qrels", or "model-labelled".
    labels: str = "qrels"

    @property
    def name(self) -> str:
        return row_name(self.strategy, self.budget)

    def gains_over(self, other: Row) -> Floats:
        if self.measure != other.measure or self.per_query.keys() != other.per_query.keys():
            raise ValueError("a paired test needs two rows with the same queries and measure")
        return np.array([value - other.per_query[key] for key, value in self.per_query.items()])

    def against(self, other: Row) -> Difference:
        """This row's gain over another. Raises `ValueError` unless their queries are the same."""
        return Difference.of(self.gains_over(other))

    def flat(self) -> dict[str, Any]:
        names = ("dataset", "first_stage", "strategy", "budget", "measure")
        is_cost_known = self.kind != "finished run"
        return {
            **{name: getattr(self, name) for name in names},
            "queries": len(self.per_query),
            **dict(zip(("value", "low", "high"), self.value, strict=True)),
            **Difference(self.gain, self.p_value).flat(),
            **(self.cost._asdict() if is_cost_known else dict.fromkeys(Cost._fields)),
        }
