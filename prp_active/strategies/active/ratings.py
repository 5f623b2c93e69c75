"""Which leaders are asked "is it relevant?", and what that says of the others."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from prp_active.evidence import Evidence, Question
from prp_active.model.belief import Belief
from prp_active.strategies.base import Task

type Ratings = Mapping[int, Evidence]
_SHARE_OF_CALLS = 0.1
_SUREST_LOGIT = 5.0


def count(calls: int, top_n: int, is_ample: bool) -> int:
    """How many hits to rate. Given the calls, the first and the last bound those between."""
    return min(top_n, max(round(_SHARE_OF_CALLS * calls), 2 * is_ample))


def wanted(task: Task, count: int, order: list[int], ratings: Ratings) -> list[Question]:
    """The passages to rate, if `order` were final."""
    leaders = order[: task.top_n]
    if task.needs_relevance and not task.rates_worth:
        # A criterion's order says nothing of relevance, so a "no" lets the next passage in.
        leaders = [item for item in order if item not in ratings or ratings[item].lean >= 0]
        leaders = leaders[: task.top_n]
    elif not task.needs_relevance:
        count = min(count, len(leaders))
        # Relevance falls fastest at the top, so the rated places are closest there.
        places = np.geomspace(1, len(leaders), count).astype(int) - 1
        leaders = [leaders[at] for at in np.maximum(places, np.arange(count))]
    return [(item,) for item in leaders]


def relevance(task: Task, belief: Belief, ratings: Ratings) -> dict[int, float]:
    """A rated passage's own chance; for another, that of the rated ones nearest to it in worth."""
    if not ratings:
        return {}
    rated = {item: evidence.probability for item, evidence in ratings.items()}
    if not task.rates_worth:
        usual = 0.0 if task.needs_relevance else float(np.mean([*rated.values()]))
        return dict.fromkeys(range(task.size), usual) | rated
    logits = special.logit([*rated.values()]).clip(-_SUREST_LOGIT, _SUREST_LOGIT)
    worths = belief.worths()
    known = worths[[*rated]]
    by_worth = np.argsort(known)
    inferred = np.interp(worths, known[by_worth], logits[by_worth])
    inferred += belief.scale * (worths - worths.clip(known.min(), known.max()))
    chances = special.expit(inferred).tolist()
    # Past the depth that was read, nothing is likelier than the least likely within it.
    chances += [min(chances)] * (task.size - belief.size)
    return dict(enumerate(chances)) | rated
