"""The BM25 runs of the sets that have no published one.

These recipes are frozen, and apart from the product's BM25, so that the candidates never change.
"""

import re
from collections.abc import Callable, Iterable, Mapping

import bm25s
import numpy as np
import Stemmer
from bm25s.stopwords import STOPWORDS_EN

from eval.benchmarks.layout import Corpus, Qrels, Run, Tree, beir_set, run_file, without_ties

DEPTH = 100
Analyzer = Callable[[str], list[str]]
_STEMMER, _STOPWORDS = Stemmer.Stemmer("porter"), frozenset(STOPWORDS_EN)


def english(text: str, token: str = r"\w\w+") -> list[str]:
    words = re.findall(token, text.lower())
    return list(_STEMMER.stemWords([word for word in words if word not in _STOPWORDS]))


def like_lucene(text: str) -> list[str]:
    """Keeps single characters and decimals, and drops possessives, as Anserini does."""
    return english(re.sub(r"['\u2019]s\b", "", text), r"\d+(?:[.,]\d+)+|\w+")


def _scorer(corpus: Corpus, analyze: Analyzer) -> Callable[[str], np.ndarray]:
    index = bm25s.BM25(k1=0.9, b=0.4)
    index.index(
        [analyze(f"{doc.title} {doc.text}") for doc in corpus.values()], show_progress=False
    )
    return lambda query: index.get_scores_from_ids(index.get_tokens_ids(analyze(query)))


def whole_set(corpus: Corpus, queries: Mapping[str, str], qrels: Qrels) -> dict[str, Tree]:
    """The whole corpus, and up to 100 documents that match each query, as in published runs."""
    ids, score = list(corpus), _scorer(corpus, like_lucene)
    run: Run = {}
    for key, query in queries.items():
        scores = score(query)
        best = np.lexsort((ids, -scores))[:DEPTH]
        run[key] = {ids[at]: float(scores[at]) for at in best if scores[at] > 0}
    return beir_set(corpus, queries, qrels) | {"bm25.run": run_file(run, "bm25", 6)}


def candidate_set(
    corpus: Corpus,
    queries: Mapping[str, str],
    qrels: Qrels,
    *,
    analyze: Analyzer = english,
    pools: Mapping[str, Iterable[str]] | None = None,
    depth: int | None = DEPTH,
) -> dict[str, Tree]:
    """The best of each query's pool, matching or not, and the documents that the set then needs."""
    ids, score = list(corpus), _scorer(corpus, analyze)
    place = {doc: at for at, doc in enumerate(ids)}
    # A source's order can give the answer away, so it must not break ties.
    tie_break = np.random.default_rng(0).permutation(len(ids))
    run: Run = {}
    for key, query in queries.items():
        scores = score(query)
        pool = np.array([place[doc] for doc in pools[key]]) if pools else np.arange(len(ids))
        best = pool[np.lexsort((tie_break[pool], -scores[pool]))][:depth]
        run[key] = {ids[at]: float(scores[at]) for at in best}
    needed = {doc for hits in run.values() for doc in hits}
    needed |= {doc for docs in qrels.values() for doc, grade in docs.items() if grade > 0}
    kept = {doc: corpus[doc] for doc in sorted(needed & corpus.keys())}
    return beir_set(kept, queries, qrels) | {"bm25.run": run_file(without_ties(run), "bm25")}
