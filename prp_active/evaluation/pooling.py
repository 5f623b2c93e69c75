"""Which passages are worth a grade, and what stands in for the grades that were not bought."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from prp_active.evaluation.data import Qrels

_IMPUTATIONS = 20


def pool(leaders: Sequence[Sequence[str]]) -> list[str]:
    """The passages among any contender's leaders for one query, the most telling first.

    A passage tells as much as its grade can move the gap between some two contenders: the range of
    its DCG discounts. Unlike their variance, that does not change with the number of contenders
    that rank alike, so a family of similar settings draws no more grades than a lone rival.
    """
    discounts = [{doc: 1 / math.log2(at + 2) for at, doc in enumerate(docs)} for docs in leaders]

    def priority(doc: str) -> tuple[float, float, bytes]:
        own = [each.get(doc, 0.0) for each in discounts]
        # Ties go by a hash, since the order of contenders or of ids could favour one.
        return min(own) - max(own), -max(own), hashlib.sha256(ascii(doc).encode()).digest()

    return sorted({doc for docs in leaders for doc in docs}, key=priority)


def imputations(grades: Qrels, pools: Mapping[str, Sequence[str]]) -> Iterator[Qrels]:
    """Whole qrels, over which a measure is to be averaged.

    Each ungraded passage takes its query's grades in their proportions, whoever ranked it. Calling
    it irrelevant would punish the contender that is least like the others.
    """
    rng, middles = np.random.default_rng(0), (np.arange(_IMPUTATIONS) + 0.5) / _IMPUTATIONS
    drawn: dict[str, dict[str, list[int]]] = {query: {} for query in grades}
    for query, known in grades.items():
        for doc in sorted({*pools[query]} - known.keys()):
            quantiles = np.quantile([*known.values()], middles, method="inverted_cdf")
            drawn[query][doc] = rng.permutation(quantiles).astype(int).tolist()
    for turn in range(_IMPUTATIONS if any(drawn.values()) else 1):
        yield {
            query: known | {doc: values[turn] for doc, values in drawn[query].items()}
            for query, known in grades.items()
        }
