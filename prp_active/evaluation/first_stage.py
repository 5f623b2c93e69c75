"""BM25 built on the spot, with Lucene's formula and Anserini's k1 and b.

The queries are known beforehand, so there is no index: the corpus is read once, its counts of the
queries' terms go to a temporary file, and memory does not grow with it.
"""

import heapq
import logging
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

import numpy as np
from scipy import sparse

from prp_active.errors import needs_extra
from prp_active.features.text import terms
from prp_active.model.arrays import Floats

# Each query's documents and their scores, best first.
type Run = dict[str, dict[str, float]]

_K1, _B = 0.9, 0.4
_BATCH = 1000
_NOTICE_EVERY = 250_000
_log = logging.getLogger(__name__)


def search_corpus(queries: Mapping[str, str], corpus: Iterable[tuple[str, str]], depth: int) -> Run:
    """Each query's best `depth` documents, of those that share a term with it."""
    # Heaps of (score, minus the place in the corpus, id): of equals, the earlier stays.
    best: list[list[tuple[float, int, str]]] = [[] for _ in queries]
    floors, start = np.zeros(len(queries)), 0
    for ids, scores in _scored_batches(queries.values(), corpus):
        hits = scores.tocoo()
        enter = hits.data > floors[hits.row]
        entering = (part[enter].tolist() for part in (hits.row, hits.col, hits.data))
        for query, doc, score in zip(*entering, strict=True):
            push = heapq.heappush if len(best[query]) < depth else heapq.heappushpop
            push(best[query], (score, -(start + doc), ids[doc]))
        floors = np.array([heap[0][0] if len(heap) == depth else 0.0 for heap in best])
        start += len(ids)
    return {
        key: {doc: score for score, _, doc in sorted(heap, reverse=True)}
        for key, heap in zip(queries, best, strict=True)
    }


def rank_pools(
    queries: Mapping[str, str], pools: Mapping[str, Iterable[str]], texts: Mapping[str, str]
) -> Run:
    """Ranks each query's own pool. The idf comes from all pools, not the whole collection."""
    run = {key: dict.fromkeys(pool, 0.0) for key, pool in pools.items()}
    for ids, scores in _scored_batches([queries[key] for key in run], texts.items()):
        for hits, row in zip(run.values(), scores.toarray(), strict=True):
            hits.update({doc: float(row[at]) for at, doc in enumerate(ids) if doc in hits})
    return {key: best_first(hits) for key, hits in run.items()}


def best_first(hits: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(hits.items(), key=lambda hit: -hit[1]))


def _analyser() -> Callable[[str], list[str]]:
    """English stop words and stems, which leave other scripts as they are."""
    with needs_extra("eval"):
        import Stemmer
        from bm25s.stopwords import STOPWORDS_EN
    stemmer, dropped = Stemmer.Stemmer("porter"), {*STOPWORDS_EN, *"abcdefghijklmnopqrstuvwxyz"}
    return lambda text: stemmer.stemWords([term for term in terms(text) if term not in dropped])


def _counts(texts: list[list[str]], columns: Mapping[str, int]) -> sparse.csr_array:
    """How often each text has each of the terms in `columns`."""
    found = [[columns[term] for term in text if term in columns] for text in texts]
    rows = np.repeat(np.arange(len(found), dtype=np.int32), [*map(len, found)])
    places = np.array([column for each in found for column in each], dtype=np.int32)
    ones = np.ones(len(rows), dtype=np.float32)
    return sparse.csr_array((ones, (rows, places)), shape=(len(texts), len(columns)))


def _scored_batches(
    queries: Iterable[str], corpus: Iterable[tuple[str, str]]
) -> Iterator[tuple[list[str], sparse.csr_array]]:
    """The ids of each batch of documents, and their scores with a row for each query."""
    analyse, documents = _analyser(), iter(corpus)
    asked = [*map(analyse, queries)]
    columns = {term: at for at, term in enumerate(sorted({t for each in asked for t in each}))}
    document_frequency, size, total_length = np.zeros(len(columns)), 0, 0.0
    with tempfile.TemporaryFile() as spool:
        while batch := dict(islice(documents, _BATCH)):
            analysed = [*map(analyse, batch.values())]
            counts, lengths = _counts(analysed, columns), np.array([*map(len, analysed)], float)
            pickle.dump(([*batch], counts, lengths), spool)
            document_frequency += np.bincount(counts.indices, minlength=len(columns))
            size, total_length = size + len(batch), total_length + lengths.sum()
            if size % _NOTICE_EVERY == 0:
                _log.warning("BM25 has read %s documents; a run file would skip this", f"{size:,}")
        if not total_length:
            raise ValueError("the corpus is empty, or has no words for BM25 to index")
        idf = np.log1p((size - document_frequency + 0.5) / (document_frequency + 0.5))
        weights = sparse.csr_array(_counts(asked, columns) * idf)
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            ids, counts, lengths = pickle.load(spool)
            yield ids, weights @ _saturated(counts, lengths * size / total_length).T


def _saturated(counts: sparse.csr_array, relative_lengths: Floats) -> sparse.csr_array:
    norms = np.repeat(_K1 * (1 - _B + _B * relative_lengths), np.diff(counts.indptr))
    saturated = counts.data / (counts.data + norms)
    return sparse.csr_array((saturated, counts.indices, counts.indptr), shape=counts.shape)
