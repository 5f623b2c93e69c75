"""Where the answers speak for themselves, and the posterior's order gives way to them."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from prp_active.evidence import TIE, Answer
from prp_active.model.belief import Belief

type Win = tuple[int, int]
_CONFIDENT_LOGIT = 1.3  # About 80%.
_VERDICT_LOGIT = 2 * _CONFIDENT_LOGIT
LEAST_LOOPS = 12


def says_nothing(answers: Sequence[Answer]) -> bool:
    """Whether the judge gives one answer whatever it is shown, even a pair in reverse."""
    pairs = [answer for answer in answers if not answer.is_rating]
    given = {answer.evidence for answer in pairs}
    ratings = {answer.evidence for answer in answers if answer.is_rating}
    if given == {TIE}:
        return len(ratings) < 2
    has_reversal = len({frozenset(answer.shown) for answer in pairs}) < len(pairs)
    return len(given) == 1 and has_reversal


def firm_wins(belief: Belief, least_loops: int = LEAST_LOOPS) -> set[Win]:
    """The (winner, loser) pairs that the final order must respect.

    A confident win is firm once it has held in both directions. All are firm where the judge has
    had many chances to contradict itself and has taken none.
    """
    by_pair: defaultdict[Win, list[float]] = defaultdict(list)
    capped = np.nan_to_num(belief.margins(), posinf=_VERDICT_LOGIT, neginf=-_VERDICT_LOGIT)
    for answer, margin in zip(belief.answers, capped.tolist(), strict=True):
        if not answer.is_rating:
            shown = answer.shown
            by_pair[min(shown), max(shown)].append(margin if shown[0] < shown[1] else -margin)
    confident, confirmed, is_torn = set(), set(), False
    for pair, margins in by_pair.items():
        margin = sum(margins) / len(margins)
        is_torn |= min(margins) <= -_CONFIDENT_LOGIT and max(margins) >= _CONFIDENT_LOGIT
        if abs(margin) >= _CONFIDENT_LOGIT:
            win = pair if margin > 0 else (pair[1], pair[0])
            confident.add(win)
            if len(margins) > 1:
                confirmed.add(win)
    players = sorted({item for win in confident for item in win})
    if is_torn or len(topological_order(players, confident)) < len(players):
        return set()
    loops = len(confident) + len(confirmed) - len(players) + 1
    return confident if loops >= min(least_loops, belief.size - 1) else confirmed


def topological_order(order: Sequence[int], wins: set[Win]) -> list[int]:
    """`order`, with each loser held back until its winners are placed. A cycle is left out."""
    place = {item: at for at, item in enumerate(order)}
    losers: defaultdict[int, list[int]] = defaultdict(list)
    defeats = dict.fromkeys(order, 0)
    for winner, loser in wins:
        losers[winner].append(loser)
        defeats[loser] += 1
    free = [at for at, item in enumerate(order) if not defeats[item]]
    placed = []
    while free:
        placed.append(order[heapq.heappop(free)])
        for loser in losers[placed[-1]]:
            defeats[loser] -= 1
            if not defeats[loser]:
                heapq.heappush(free, place[loser])
    return placed


def transitive_closure(order: Sequence[int], wins: set[Win]) -> NDArray[np.bool_]:
    """`[a, b]` says whether a chain of wins leads from a down to b. `order` respects the wins."""
    leads = np.zeros((len(order), len(order)), dtype=bool)
    place = {item: at for at, item in enumerate(order)}
    for winner, loser in sorted(wins, key=lambda win: -place[win[0]]):
        leads[winner] |= leads[loser]
        leads[winner, loser] = True
    return leads
