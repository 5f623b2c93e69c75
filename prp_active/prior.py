"""What is believed about the candidates before any call."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rank_bm25 import BM25Plus

from prp_active.text import terms

Floats = NDArray[np.floating[Any]]
Indexes = NDArray[np.intp]
Scorer = Callable[[str, Sequence[str]], Iterable[float]]
PRIORS = ("first-stage", "bm25", "none")


class Prior(NamedTuple):
    """`order` is every index, best first; `strength[i]` is i's standardised score."""

    order: Indexes
    strength: Floats


def checked_scores(scores: Iterable[float | None] | None, count: int) -> Floats | None:
    """The scores as an array, or None where there are none or one is missing."""
    if scores is None:
        return None
    values = list(scores)
    if len(values) != count:
        raise ValueError(f"got {len(values)} scores for {count} texts; give one each, or none")
    for index, value in enumerate(values):
        if value is None:
            continue
        if not hasattr(value, "__float__"):
            raise TypeError(f"scores[{index}] is a {type(value).__name__}; give a number or None")
        if not math.isfinite(value):
            raise ValueError(f"scores[{index}] is {value}; give a finite number or None")
    return None if any(value is None for value in values) else np.array(values, dtype=float)


def build_prior(
    source: str | Scorer, query: str, texts: Sequence[str], scores: Floats | None, ordered: bool
) -> Prior:
    count = len(texts)
    if source == "none" or count < 2:
        return Prior(np.arange(count), np.zeros(count))
    if callable(source):
        scores = checked_scores(source(query, texts), count)
        if scores is None:
            raise ValueError("the prior's scorer must return a number for every text")
        return _from_scores(scores)
    if source == "bm25" or (not ordered and scores is None):
        return _from_scores(bm25(query, texts))
    if scores is not None and not ordered:
        return _from_scores(scores)
    if scores is None or scores.min() == scores.max():
        return Prior(np.arange(count), _by_rank(np.arange(count)))
    are_distances = bool((scores[1:] >= scores[:-1]).all())
    return _from_scores(-scores if are_distances else scores)


def bm25(query: str, texts: Sequence[str]) -> Floats:
    documents = [terms(text) for text in texts]
    if not any(documents):
        return np.zeros(len(texts))
    # Okapi's idf is zero or negative for common terms, which can invert a short list.
    return np.asarray(BM25Plus(documents, k1=0.9, b=0.4, delta=0).get_scores(terms(query)))


def _from_scores(scores: Floats) -> Prior:
    order = np.argsort(-scores, kind="stable")
    # Equal scores share a rank: a scorer that cannot tell passages apart says nothing.
    falling = -scores[order]
    ranks = (np.searchsorted(falling, -scores) + np.searchsorted(falling, -scores, "right") - 1) / 2
    # Half from the ranks, so that one wild score cannot flatten all the other gaps.
    return Prior(order, standardised(standardised(scores) + _by_rank(ranks)))


def _by_rank(ranks: Floats | Indexes) -> Floats:
    return standardised(-np.log(ranks + 2.0))


def standardised(values: Floats) -> Floats:
    if values.min() == values.max():
        return np.zeros(len(values))
    scaled = values / np.abs(values).max()
    return np.asarray((scaled - scaled.mean()) / scaled.std())
