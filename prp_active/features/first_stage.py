"""What is believed about the candidates before any call."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from rank_bm25 import BM25Plus
from scipy.optimize import isotonic_regression

from prp_active.features.text import terms
from prp_active.model.arrays import Floats, Indexes, standardised
from prp_active.model.first_evidence import leads

type Scorer = Callable[[str, Sequence[str]], Iterable[float]]
PRIORS = ("first-stage", "bm25", "none")
# A list is nearly sorted if a sorted one explains this share of its scores' variance.
_NEARLY_SORTED = 0.95
# Scores that rise with their places this closely are distances, even with one far out of place.
_RISING_CORRELATION = 0.7
_MATCHED_QUERY_CHARACTERS = 20_000


class Prior(NamedTuple):
    #: Every index, best first.
    order: Indexes
    #: Each candidate's standardised score.
    strength: Floats
    #: The standard deviations by which each stands out among the first 20: how decisive that is.
    lead: Floats
    #: A scorer's scores. Where there are any the order is theirs, and the rest the first stage's.
    scored: Floats | None = None

    def with_scorer(self, scores: Iterable[float]) -> Prior:
        scored = checked_scorer_scores(scores, len(self.order))
        order = self.order[np.argsort(-scored[self.order], kind="stable")]
        return self._replace(order=order, scored=scored)


def checked_scores(scores: Iterable[float | None] | None, count: int) -> Floats | None:
    """The scores as an array, or None where there are none or one is missing or not finite."""
    if scores is None:
        return None
    values = list(scores)
    if len(values) != count:
        raise ValueError(f"got {len(values)} scores for {count} texts; give one each, or none")
    for index, value in enumerate(values):
        if value is not None and not hasattr(value, "__float__"):
            raise TypeError(f"scores[{index}] is a {type(value).__name__}; give a number or None")
    numbers = np.array(values, dtype=float)
    return numbers if np.isfinite(numbers).all() else None


def checked_scorer_scores(scores: Iterable[float], count: int) -> Floats:
    if (checked := checked_scores(scores, count)) is None:
        raise ValueError("the prior's scorer must return a finite number for every text")
    return checked


def build_prior(
    source: str, query: str, texts: Sequence[str], scores: Floats | None, ordered: bool
) -> Prior:
    count = len(texts)
    if source == "none" or count < 2:
        return Prior(np.arange(count), np.zeros(count), np.zeros(count))
    if source == "bm25" or (not ordered and scores is None):
        return _from_scores(bm25(query, texts))
    if scores is not None and not ordered:
        return _from_scores(scores)
    if scores is None or scores.min() == scores.max():
        return _from_scores(_by_rank(np.arange(count)))
    return _from_scores(_falling(standardised(scores)))


def _falling(scores: Floats) -> Floats:
    """Scores that fall along the list, if it is nearly sorted either way; higher is better."""
    for signed in (scores, -scores):
        fitted: Floats = isotonic_regression(signed, increasing=False).x
        if fitted.var() >= _NEARLY_SORTED:
            return fitted
    rise = np.corrcoef(_ranks(-scores), np.arange(len(scores)))[0, 1]
    return -scores if rise >= _RISING_CORRELATION else scores


def bm25(query: str, texts: Sequence[str]) -> Floats:
    documents = [terms(text) for text in texts]
    if not any(documents):
        return np.zeros(len(texts))
    # Okapi's idf is zero or negative for common terms, which can invert a short list.
    index = BM25Plus(documents, k1=0.9, b=0.4, delta=0)
    return np.asarray(index.get_scores(terms(query[-_MATCHED_QUERY_CHARACTERS:])))


def _from_scores(scores: Floats) -> Prior:
    order = np.argsort(-scores, kind="stable")
    scores = standardised(scores)
    # Half from the ranks, so that one wild score cannot flatten all the other gaps.
    return Prior(order, standardised(scores + _by_rank(_ranks(scores))), leads(scores))


def _ranks(scores: Floats) -> Floats:
    """From 0 for the highest. Equal scores share one: they do not tell passages apart."""
    # This is `scipy.stats.rankdata(-scores) - 1`, whose import would add half to the start-up time.
    rising = np.sort(-scores)
    return (np.searchsorted(rising, -scores) + np.searchsorted(rising, -scores, "right") - 1) / 2


def _by_rank(ranks: Floats | Indexes) -> Floats:
    return standardised(-np.log(ranks + 2.0))
