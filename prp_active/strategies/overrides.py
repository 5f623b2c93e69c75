"""Where the answers speak for themselves, and the posterior's order gives way to them."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from prp_active.evidence import Answer, Evidence
from prp_active.strategies.belief import Belief

Win = tuple[int, int]
_CONFIDENT_LOGIT = 1.3  # About 80%.
_LEAST_LOOPS = 12
_LEAST_IDENTICAL = 10


def says_nothing(answers: Sequence[Answer]) -> bool:
    """Whether the judge gives one answer whatever it is shown, too often for that to be chance."""
    given = {answer.evidence for answer in answers}
    if len(given) != 1 or any(len(answer.shown) == 1 for answer in answers):
        return False
    has_reversal = len({frozenset(answer.shown) for answer in answers}) < len(answers)
    return has_reversal or len(answers) >= _LEAST_IDENTICAL or given == {Evidence(0.0)}


def firm_wins(belief: Belief) -> set[Win]:
    """The (winner, loser) pairs that the final order must respect.

    A confident win is firm once it has held in both directions. All are firm where the judge has
    had many chances to contradict itself and has taken none.
    """
    by_pair: defaultdict[Win, list[Answer]] = defaultdict(list)
    for answer in belief.answers:
        if len(answer.shown) == 2:
            by_pair[min(answer.shown), max(answer.shown)].append(answer)
    confident, confirmed, is_torn = set(), set(), False
    for pair, answers in by_pair.items():
        margins = [_margin(belief, each) * (1 if each.shown == pair else -1) for each in answers]
        margin = sum(margins) / len(margins)
        is_torn |= min(margins) <= -_CONFIDENT_LOGIT and max(margins) >= _CONFIDENT_LOGIT
        if abs(margin) >= _CONFIDENT_LOGIT:
            win = pair if margin > 0 else (pair[1], pair[0])
            confident.add(win)
            if len(answers) == 2:
                confirmed.add(win)
    players = sorted({item for win in confident for item in win})
    if is_torn or len(respecting(players, confident)) < len(players):
        return set()
    loops = len(confident) + len(confirmed) - len(players) + 1
    return confident if loops >= min(_LEAST_LOOPS, belief.size - 1) else confirmed


def _margin(belief: Belief, answer: Answer) -> float:
    assert answer.evidence
    if answer.evidence.bound:
        return answer.evidence.lean * 2 * _CONFIDENT_LOGIT
    return belief.margin(answer)


def respecting(order: Sequence[int], wins: set[Win]) -> list[int]:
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


def implied(order: Sequence[int], wins: set[Win]) -> NDArray[np.bool_]:
    """`[a, b]` says whether a chain of wins leads from a down to b. `order` respects the wins."""
    leads = np.zeros((len(order), len(order)), dtype=bool)
    place = {item: at for at, item in enumerate(order)}
    for winner, loser in sorted(wins, key=lambda win: -place[win[0]]):
        leads[winner] |= leads[loser]
        leads[winner, loser] = True
    return leads
