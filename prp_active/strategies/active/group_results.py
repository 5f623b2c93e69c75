"""What groups' answers say for themselves: who is unbeaten, and whether the judge reads at all."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from prp_active.evidence import TIE, Answer, Question
from prp_active.model.groups import GroupBelief
from prp_active.strategies.active.knockout import SURE_LOGIT, Contender, Contenders

# A judge is taken not to read once its habit would be this unlikely by chance.
_LONGEST_COINCIDENCE = 0.005


class Outcome(NamedTuple):
    winner: int
    beaten: set[int]
    #: Its lead over the next, less their slots' biases. A ranked list's is infinite.
    margin: float


def _calls(answers: Iterable[Answer]) -> list[tuple[Question, list[Answer]]]:
    compared = (answer for answer in answers if not answer.is_rating)
    return [(call, [*each]) for call, each in groupby(compared, lambda a: a.group or a.shown)]


def outcomes(belief: GroupBelief) -> list[Outcome]:
    found, margins = [], dict(zip(belief.answers, belief.margins().tolist(), strict=True))
    for _, contrasts in _calls(belief.answers):
        if all(answer.evidence == TIE for answer in contrasts):
            continue
        # Contrasts come best first, so one pass gives each candidate its distance from the first.
        values = {contrasts[0].shown[0]: 0.0}
        for answer in contrasts:
            above, below = answer.shown
            gap = max(-2 * SURE_LOGIT, margins[answer])
            values[below] = values[above] - gap
        winner, second, *_ = sorted(values, key=lambda item: -values[item])
        found.append(Outcome(winner, values.keys() - {winner}, values[winner] - values[second]))
    return found


def contenders(results: Sequence[Outcome]) -> Contenders:
    """The winners that nothing has beaten, where a win was sure or among the judge's widest."""
    losers = {item for result in results for item in result.beaten}
    widest = max((result.margin for result in results if result.margin < math.inf), default=0)
    found: Contenders = {}
    for winner, _, margin in results:
        if winner not in losers and margin >= min(SURE_LOGIT, 0.8 * widest):
            found[winner] = Contender(set(), set())
    for winner, beaten, margin in results:
        if winner in found:
            found[winner].beaten.update(beaten)
            found[winner].surely_beaten.update(beaten if margin >= SURE_LOGIT else ())
    return found


def says_nothing(answers: Sequence[Answer]) -> bool:
    """Whether the judge's choice follows the slots, whatever is in them."""
    calls = _calls(answers)
    if all(answer.evidence == TIE for _, contrasts in calls for answer in contrasts):
        return bool(calls) and len({answer.evidence for answer in answers if answer.is_rating}) < 2
    orders = [(len(call), _slot_order(call, contrasts)) for call, contrasts in calls]
    is_echo = all(order == [*range(len(order))] for _, order in orders)
    if not is_echo and len({tuple(order[:3]) for _, order in orders}) > 1:
        return False
    shown = {frozenset(call) for call, _ in calls}
    ways = math.prod(math.perm(size, len(order)) for size, order in orders[not is_echo :])
    return len(shown) < len(calls) or ways > 1 / _LONGEST_COINCIDENCE


def _slot_order(call: Question, contrasts: list[Answer]) -> list[int]:
    """The slots that beat another, best first."""
    winners = (a.shown[bool(a.evidence and a.evidence.lean < 0)] for a in contrasts)
    return [*dict.fromkeys(map(call.index, winners))]
