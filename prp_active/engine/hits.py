"""The top of an order as hits, with scores that fall with rank."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from scipy.optimize import isotonic_regression

from prp_active.engine.candidates import Items
from prp_active.result import Hit
from prp_active.strategies.base import Ranking

# A trace of the rank keeps equal scores apart, for callers that sort by score.
_RANK_SHARE = 0.001


def best_hits(
    texts: Sequence[str],
    order: list[int],
    items: Items,
    ranking: Ranking,
    top_n: int,
    least_relevance: float,
    prior_order: list[int],
) -> list[Hit]:
    item_of = {index: item for item, copies in enumerate(items.copies) for index in copies}
    relevance = {index: ranking.relevance.get(item) for index, item in item_of.items()}
    relevance |= dict.fromkeys(items.blank, 0.0 if ranking.relevance else None)
    kept = (
        (index, (len(order) - rank) / (len(order) + 1))
        for rank, index in enumerate(order)
        if (chance := relevance.get(index)) is None or chance >= least_relevance
    )
    by_rank = dict(islice(kept, top_n))
    prior_rank = {index: rank for rank, index in enumerate(prior_order)}
    estimates = ranking.relevance or ranking.scores
    known = {items.indexes[item]: estimate for item, estimate in estimates.items()}
    scores = (
        _falling([*by_rank], known, set(items.unreadable))
        if known or not item_of
        else by_rank.values()
    )
    return [
        Hit(
            index,
            texts[index],
            (1 - _RANK_SHARE) * score + _RANK_SHARE * by_rank[index],
            ranking.top_probabilities.get(item_of.get(index, -1)),
            relevance.get(index),
            prior_rank[index],
            ranking.attributions.get(item_of.get(index, -1)),
        )
        for index, score in zip(by_rank, scores, strict=True)
    ]


def _falling(indexes: list[int], known: dict[int, float], unreadable: set[int]) -> list[float]:
    """The falling scores nearest to the known ones.

    An unreadable passage takes its neighbours' score. A copy or a blank adds nothing, and gets 0.
    """
    places = [at for at, index in enumerate(indexes) if index in known]
    scores = np.full(len(indexes), 0.5)
    if places:
        fitted = isotonic_regression([known[indexes[at]] for at in places], increasing=False).x
        scores = np.interp(range(len(indexes)), places, fitted)
    scores *= [index in known or index in unreadable for index in indexes]
    return list(np.minimum.accumulate(scores).tolist())
