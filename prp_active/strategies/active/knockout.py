"""What keeps a lone answer from being lost, whatever the model makes of it.

Every candidate plays once. A clear winner plays on until it loses, and one that never does is
returned.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, cast

import numpy as np

from prp_active.evidence import TIE, Answer, Evidence, Question
from prp_active.model.belief import Belief
from prp_active.strategies.active.acquisition import Counts

# A win is clear if its margin is this near to the judge's widest, and sure from about 88%.
_CLEAR_SHARE, SURE_LOGIT = 0.8, 2.0
_SURE_BESIDE_SCORER = 5.0
_BIAS_ERROR = 0.7
_MOST_IN_ALL_PLAY_ALL = 4
_LEAST_ANSWERS_TO_TELL, _SATURATED_SHARE = 5, 0.7


class Contender(NamedTuple):
    """An unbeaten candidate with a clear win."""

    beaten: set[int]
    surely_beaten: set[int]


type Contenders = dict[int, Contender]


def first_matches(unread: list[int], order: list[int], asked: Counts) -> list[Question]:
    """By stride along the prior. Whoever that leaves over meets the best that it has not met."""
    pairs = [pair for pair in _by_stride(unread) if not asked[pair]]
    paired = {item for pair in pairs for item in pair}
    for item in unread:
        if item not in paired:
            partner = min((other for other in order if other != item), key=asked[item].__getitem__)
            pairs.append((item, partner))
    return pairs


def _by_stride(items: list[int]) -> list[Question]:
    half = len(items) // 2
    return [*zip(items[:half], items[half:], strict=False)]


def reversals(answers: Sequence[Answer], asked: Counts) -> list[Question]:
    """While every comparison has the same answer, only a reversal shows that the judge reads."""
    pairs = [answer for answer in answers if not answer.is_rating]
    given = {answer.evidence for answer in pairs}
    if len(given) != 1 or given == {TIE}:
        return []
    return [answer.shown for answer in pairs if asked[answer.shown] == 1]


def contenders(belief: Belief, sure_logit: float = SURE_LOGIT) -> Contenders:
    decided = [at for at, each in enumerate(belief.answers) if _is_decided(each)]
    if not decided:
        return {}
    first, second = np.array([belief.answers[at].shown for at in decided]).T
    margins = belief.margins()[decided]
    first_won, sizes = margins > 0, np.abs(margins)
    measured = np.where(np.isinf(sizes), 0, sizes)
    # A few answers pin the position bias down only roughly. So each slot has its own widest
    # margin, and an answer that was sure before the correction stays nearly so.
    widest = np.where(first_won, (measured * first_won).max(), (measured * ~first_won).max())
    said = np.abs([cast(Evidence, belief.answers[at].evidence).logit for at in decided])
    is_clear = (sizes >= _CLEAR_SHARE * widest) & (np.maximum(said, sizes) >= measured.max() / 3)
    sureness = said.clip(sizes, sizes + _BIAS_ERROR)
    winners, losers = np.where(first_won, [first, second], [second, first])
    unbeaten = {*winners[is_clear].tolist()} - {*losers.tolist()}
    found = {item: Contender(set(), set()) for item in sorted(unbeaten)}
    for winner, loser, logit in zip(winners.tolist(), losers.tolist(), sureness, strict=True):
        if winner in found:
            found[winner].beaten.add(loser)
            if logit >= sure_logit:
                found[winner].surely_beaten.add(loser)
    return found


def beside_scorer(belief: Belief) -> Contenders:
    """A scorer is about as good as a weak judge, so it takes a surer win to overrule one."""
    found = contenders(belief, _SURE_BESIDE_SCORER)
    return {item: each for item, each in found.items() if each.surely_beaten}


def _is_decided(answer: Answer) -> bool:
    return not answer.is_rating and answer.evidence != TIE


def are_verdicts(belief: Belief, unbeaten: Contenders) -> bool:
    """Probabilities that are all about as extreme say no more than who won."""
    answers = len(belief.answers)
    is_saturated = answers >= _LEAST_ANSWERS_TO_TELL and len(unbeaten) > _SATURATED_SHARE * answers
    return is_saturated or belief.verdict_share > 0.5


def next_matches(
    unbeaten: Contenders, order: list[int], asked: Counts, by_verdicts: bool
) -> list[Question]:
    """Contenders meet each other, and the last one meets those that the model's `order` prefers.

    A verdict may be luck, so there it meets two rivals in both directions, wherever they stand.
    """
    seeded = [item for item in order if item in unbeaten]
    if len(seeded) == 1:
        (last,) = seeded
        ahead = [0, *order[:3]] if by_verdicts else order[: order.index(last)]
        rivals = [item for item in dict.fromkeys(ahead) if item != last][:2]
        return [(last, item) for item in rivals if asked[last, item] <= by_verdicts]
    if len(seeded) <= _MOST_IN_ALL_PLAY_ALL:
        return [pair for pair in combinations(seeded, 2) if not asked[pair]]
    return [pair for pair in _by_stride(seeded[len(seeded) % 2 :]) if asked[pair] < 2]


def promoted(order: list[int], unbeaten: Contenders, top_n: int, by_verdicts: bool) -> list[int]:
    """`order`, with each contender in the top and above all that it surely beat.

    Among verdicts every win is sure. A sole sure winner with no narrow win comes first.
    """
    sure_wins = {
        item: each.beaten if by_verdicts else each.surely_beaten
        for item, each in unbeaten.items()
        if by_verdicts or each.surely_beaten
    }
    if len(sure_wins) > top_n:
        return order
    order = [*order]
    for item, beaten in sure_wins.items():
        place = min(map(order.index, [item, *beaten]))
        order.remove(item)
        order.insert(place, item)
        if len(sure_wins) == 1 and beaten == unbeaten[item].beaten:
            top_n = 1
    others = [item for item in order if item not in sure_wins]
    top = {*sure_wins, *others[: top_n - len(sure_wins)]}
    return sorted(order, key=lambda item: item not in top)
