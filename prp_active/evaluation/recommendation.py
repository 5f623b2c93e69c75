"""Which setting to use: the cheapest that is not measurably worse than the best."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from prp_active.evaluation.rows import FIRST_STAGE, Row

_LEAST_QUERIES = 10
# A loss that a user would mind. An evaluation that cannot rule it out has not decided.
_TELLING_LOSS = 0.05
# A difference of this many standard errors is found four times in five, at the 5% level.
_DETECTABLE = 2.8


class Recommendation(NamedTuple):
    """What to use on one data set, by the first measure. `str` gives it in words."""

    #: The cheapest row that is not measurably worse than `best`.
    choice: Row
    best: Row
    #: False if there are too few queries to tell, or nothing to tell the rows apart by.
    is_decided: bool
    text: str

    def __str__(self) -> str:
        return self.text


def recommend(rows: Sequence[Row]) -> Recommendation:
    """`rows` share their queries and measure, and the first stage leads them."""
    by_cost = sorted(rows, key=lambda row: (_expense(row), -row.value.mean))
    best = max(by_cost, key=lambda row: row.value.mean)
    choice = next(row for row in by_cost if not best.against(row).is_significant)
    queries, gains = len(best.per_query), best.gains_over(choice)
    loss = best.against(choice)
    findings = [_standing(choice, best)]
    if choice is not rows[0]:
        gain = choice.against(rows[0]).gain
        spread = f"{gain.low:+.3f} to {gain.high:+.3f}"
        findings.insert(0, f"It gains {gain.mean:+.3f} on the first stage ({spread}).")

    def undecided(reason: str) -> Recommendation:
        return Recommendation(choice, best, False, reason)

    if not any(best.gains_over(row).any() for row in rows):
        return undecided(
            f"No recommendation: all rows have the same {best.measure} on every query. Check that "
            "the labels tell passages apart, and that the lists are longer than one."
        )
    if queries < _LEAST_QUERIES:
        return undecided(
            f"Too few queries to tell: there are {queries}, and 50 are a good start. "
            f"So far {best.name} leads."
        )
    if loss.gain.high > _TELLING_LOSS:
        needed = (_DETECTABLE * float(gains.std(ddof=1)) / max(loss.gain.mean, _TELLING_LOSS)) ** 2
        return undecided(
            f"Too few queries to tell: about {10 * math.ceil(max(needed, 1.5 * queries) / 10)} "
            f"would settle it, and there are {queries}. For now, {_action(choice)}. "
            + " ".join(findings)
        )
    text = " ".join([f"Recommendation: {_action(choice)}.", *findings])
    return Recommendation(choice, best, True, text)


def _expense(row: Row) -> tuple[float, ...]:
    """A finished run's cost is unknown, so it is chosen only where nothing else will do."""
    cost = row.cost
    return row.kind == "finished run", cost.money or 0, cost.tokens, cost.calls, cost.seconds


def _action(row: Row) -> str:
    if row.kind == "first stage":
        return "do not rerank"
    if row.kind == "finished run":
        return f"use what made {row.name}, whose cost is not known here"
    if row.kind == "scorer":
        return f"use {row.name}, with no judge"
    cost = row.cost
    spent = "1 call" if round(cost.calls) == 1 else f"{cost.calls:,.0f} calls"
    spent += f" and {cost.tokens:,.0f} tokens" if cost.tokens else ""
    money = f"; at your prices, 1,000 queries cost {1000 * cost.money:,.2f}" if cost.money else ""
    prior = "" if row.baseline == FIRST_STAGE else ", with its prior"
    return f"use {row.name}{prior} ({spent} a query{money})"


def _standing(choice: Row, best: Row) -> str:
    if choice is best:
        rivals = (
            "" if best.kind == "first stage" else ", and all that cost less are measurably worse"
        )
        return f"It has the best {best.measure}, {best.value.mean:.3f}{rivals}."
    loss = best.against(choice)
    return (
        f"The best row, {best.name}, is {loss.gain.mean:.3f} higher in {best.measure}, which could "
        f"be chance (p = {loss.p_value:.2f}), though it could be as much as {loss.gain.high:.3f}."
    )
