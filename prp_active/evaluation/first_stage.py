"""BM25 built on the spot, with Anserini's k1 and b."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from prp_active.errors import needs_extra
from prp_active.model.arrays import Floats

# Each query's documents and their scores, best first.
Run = dict[str, dict[str, float]]


class _Index:
    def __init__(self, texts: list[str]) -> None:
        with needs_extra("eval"):
            import bm25s
            import Stemmer
        self._tokenize = partial(
            bm25s.tokenize, stopwords="en", stemmer=Stemmer.Stemmer("porter"), show_progress=False
        )
        corpus = self._tokenize(texts)
        if not any(corpus.ids):
            raise ValueError("the corpus has no words for BM25 to index; give a run file")
        self._size = len(texts)
        self._bm25 = bm25s.BM25(k1=0.9, b=0.4)
        self._bm25.index(corpus, show_progress=False)

    def scores(self, query: str) -> Floats:
        words = self._tokenize([query], return_ids=False)[0]
        return np.asarray(self._bm25.get_scores(words)) if words else np.zeros(self._size)


def search_corpus(queries: Mapping[str, str], corpus: Iterable[tuple[str, str]], depth: int) -> Run:
    documents = dict(corpus)
    ids, index = list(documents), _Index(list(documents.values()))
    run = {}
    for key, query in queries.items():
        scores = index.scores(query)
        matching = np.flatnonzero(scores > 0)
        best = matching[np.argsort(-scores[matching], kind="stable")[:depth]]
        run[key] = {ids[at]: float(scores[at]) for at in best}
    return run


def rank_pools(
    queries: Mapping[str, str], pools: Mapping[str, list[str]], texts: Mapping[str, str]
) -> Run:
    """Ranks each query's own pool. The idf comes from all pools, not the whole collection."""
    index, place = _Index(list(texts.values())), {doc: at for at, doc in enumerate(texts)}
    run = {}
    for key, pool in pools.items():
        scores = index.scores(queries[key])
        hits = [(doc, float(scores[place[doc]])) for doc in pool]
        run[key] = dict(sorted(hits, key=lambda hit: -hit[1]))
    return run
