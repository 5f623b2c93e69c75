"""Evaluation sets: queries with their first-stage candidates, and qrels kept apart from them."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from prp_active import files
from prp_active.errors import check_count, needs_extra
from prp_active.evaluation.first_stage import Run, rank_pools, search_corpus

Qrels = dict[str, dict[str, int]]
_BEIR_WITH_SPLITS = ("scifact", "nfcorpus", "fiqa", "dbpedia-entity", "fever", "hotpotqa", "quora")
_BEIR_WHOLE = ("trec-covid", "arguana", "scidocs", "nq", "climate-fever")
SHORT_NAMES = {
    "dl19": "msmarco-passage/trec-dl-2019/judged",
    "dl20": "msmarco-passage/trec-dl-2020/judged",
    "touche": "beir/webis-touche2020/v2",
    **{name: f"beir/{name}/test" for name in _BEIR_WITH_SPLITS},
    **{name: f"beir/{name}" for name in _BEIR_WHOLE},
}
# In these a query is also a document, which BEIR's own evaluator does not let it retrieve.
_QUERIES_IN_CORPUS = ("arguana", "quora")


@dataclass(frozen=True)
class Topic:
    """All that the reranker sees of one query."""

    id: str
    query: str
    doc_ids: list[str]
    texts: list[str]
    scores: list[float]


@dataclass(frozen=True)
class Dataset:
    name: str
    #: Where the candidates came from.
    first_stage: str
    topics: list[Topic]
    qrels: Qrels

    @property
    def label(self) -> str:
        return f"{self.name}.{self.first_stage.partition(' (')[0].removesuffix('.run')}"


@dataclass(frozen=True)
class _Source:
    queries: dict[str, str]
    qrels: Qrels
    corpus: Callable[[], Iterable[tuple[str, str]]]
    look_up: Callable[[Collection[str]], dict[str, str]]
    #: Unranked candidates by query, where the data set supplies them.
    pools: Callable[[], Mapping[str, list[str]]] | None = None


def load_dataset(
    name: str | os.PathLike[str],
    run: str | os.PathLike[str] | None = None,
    *,
    depth: int = 100,
    limit: int | None = None,
) -> Dataset:
    """A BEIR-layout folder, a short name or an ir_datasets id, cut to its first `limit` queries."""
    check_count("depth", depth, 1)
    if limit is not None:
        check_count("limit", limit, 1)
    folder = Path(name)
    source = _from_folder(folder) if folder.is_dir() else _from_ir_datasets(str(name))
    label = folder.resolve().name if folder.is_dir() else str(name)
    if absent := source.qrels.keys() - source.queries.keys():
        raise ValueError(f"{name}: query {min(absent)} has qrels but is not among the queries")
    judged = [key for key in source.queries if key in source.qrels][:limit]
    queries = {key: source.queries[key] for key in judged}
    ranked, first_stage = _first_stage(source, queries, run, depth + 1)
    hides_self = any(kind in label for kind in _QUERIES_IN_CORPUS)
    hits = {
        key: [doc for doc in ranked.get(key, {}) if not (hides_self and doc == key)][:depth]
        for key in queries
    }
    wanted = {doc for docs in hits.values() for doc in docs}
    texts = source.look_up(wanted)
    if absent := wanted - texts.keys():
        raise ValueError(f"{run}: document {min(absent)} is not in the corpus of {name}")
    topics = [
        Topic(key, queries[key], docs, [texts[d] for d in docs], [ranked[key][d] for d in docs])
        for key, docs in hits.items()
    ]
    return Dataset(label, first_stage, topics, {key: source.qrels[key] for key in queries})


def _first_stage(
    source: _Source, queries: dict[str, str], run: str | os.PathLike[str] | None, depth: int
) -> tuple[Run, str]:
    if run is not None:
        ranked = files.read_run(Path(run))
        if ranked.keys().isdisjoint(queries):
            raise ValueError(f"{run} has none of the judged queries; is it for this data set?")
        return ranked, Path(run).name
    if source.pools is None:
        return search_corpus(queries, source.corpus(), depth), "BM25 (bm25s)"
    pools = {key: docs for key, docs in source.pools().items() if key in queries}
    texts = source.look_up({doc for docs in pools.values() for doc in docs})
    return rank_pools(queries, pools, texts), "approximate BM25 (of the supplied candidates only)"


def _find(folder: Path, *names: str) -> Path:
    present = {path.relative_to(folder).as_posix().lower(): path for path in _two_levels(folder)}
    for name in names:
        if name in present:
            return present[name]
    raise ValueError(f"{folder} is not in BEIR's layout: it has no {' or '.join(names)}")


def _two_levels(folder: Path) -> Iterator[Path]:
    yield from folder.glob("*")
    yield from folder.glob("*/*")


def _from_folder(folder: Path) -> _Source:
    corpus = partial(files.read_texts, _find(folder, "corpus.jsonl", "corpus.tsv"))
    return _Source(
        queries=dict(files.read_texts(_find(folder, "queries.jsonl", "queries.tsv"))),
        qrels=files.read_qrels(_find(folder, "qrels/test.tsv", "qrels.tsv", "qrels.txt")),
        corpus=corpus,
        look_up=lambda wanted: {key: text for key, text in corpus() if key in wanted},
    )


def _from_ir_datasets(name: str) -> _Source:
    with needs_extra("eval"):
        import ir_datasets
    try:
        dataset: Any = ir_datasets.load(SHORT_NAMES.get(name, name))
    except KeyError:
        raise ValueError(
            f"{name!r} is no folder, ir_datasets id or short name ({', '.join(SHORT_NAMES)})"
        ) from None
    if not (dataset.has_queries() and dataset.has_qrels() and dataset.has_docs()):
        raise ValueError(f"{name} lacks queries, qrels or documents; name a split, such as /test")

    def pools() -> dict[str, list[str]]:
        by_query = defaultdict(list)
        for hit in dataset.scoreddocs_iter():
            by_query[hit.query_id].append(hit.doc_id)
        return by_query

    return _Source(
        queries={query.query_id: query.default_text() for query in dataset.queries_iter()},
        qrels=dataset.qrels_dict(),
        corpus=lambda: ((doc.doc_id, doc.default_text()) for doc in dataset.docs_iter()),
        look_up=lambda wanted: {
            doc.doc_id: doc.default_text() for doc in dataset.docs_store().get_many_iter(wanted)
        },
        pools=pools if dataset.has_scoreddocs() else None,
    )
