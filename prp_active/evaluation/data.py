"""Evaluation sets: queries with their first-stage candidates, and qrels kept apart from them."""

import logging
import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from prp_active import files
from prp_active.errors import check_count, needs_extra
from prp_active.evaluation.first_stage import Run, best_first, rank_pools, search_corpus

type Qrels = dict[str, dict[str, int]]
_BEIR_WITH_SPLITS = ("scifact", "nfcorpus", "fiqa", "dbpedia-entity", "fever", "hotpotqa", "quora")
_BEIR_WHOLE = ("trec-covid", "arguana", "scidocs", "nq", "climate-fever")
SHORT_NAMES = {
    "dl19": "msmarco-passage/trec-dl-2019/judged",
    "dl20": "msmarco-passage/trec-dl-2020/judged",
    "touche": "beir/webis-touche2020/v2",
    **{name: f"beir/{name}/test" for name in _BEIR_WITH_SPLITS},
    **{name: f"beir/{name}" for name in _BEIR_WHOLE},
}
_TEXT_SUFFIXES = (".jsonl", ".tsv", ".csv", ".json")
_QRELS_SUFFIXES = (".tsv", ".txt", ".csv")
_log = logging.getLogger(__name__)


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
        stage = self.first_stage.partition(" (")[0].removesuffix(".gz").removesuffix(".run")
        return f"{self.name}.{stage}"


@dataclass(frozen=True)
class _Source:
    queries: dict[str, str]
    qrels: Qrels
    corpus: Callable[[], Iterable[tuple[str, str]]]
    look_up: Callable[[Collection[str]], dict[str, str]]
    #: The candidates of the queries named, where the data set supplies them.
    supplied: Callable[[Collection[str]], Run] | None = None


def load_dataset(
    name: str | os.PathLike[str],
    run: str | os.PathLike[str] | None = None,
    *,
    depth: int = 100,
    limit: int | None = None,
) -> Dataset:
    """A BEIR-layout folder, a short name or an ir_datasets id, cut to its first `limit` queries.

    The candidates are the top `depth` of the `run` file, or else of BM25. Raises `OSError`, or a
    `ValueError` for a file that cannot be read or that does not belong with the others.
    """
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
    if blank := [key for key, query in queries.items() if not query.strip()]:
        raise ValueError(f"{name}: query {blank[0]} has no text")
    # One more than `depth`, in case the query itself is among them.
    ranked, first_stage = _first_stage(source, queries, run, depth + 1)
    hits = {key: [*ranked.get(key, {})][: depth + 1] for key in queries}
    texts = source.look_up({doc for docs in hits.values() for doc in docs})
    for key, docs in hits.items():
        if source.qrels[key].get(key, 0) <= 0 and _is_query(queries[key], texts.get(key, "")):
            docs = [doc for doc in docs if doc != key]
        hits[key] = docs[:depth]
    _check_candidates(hits, texts, first_stage if run is None else str(run), str(name))
    _check_qrels(source, hits, first_stage, str(name))
    topics = [
        Topic(key, queries[key], docs, [texts[d] for d in docs], [ranked[key][d] for d in docs])
        for key, docs in hits.items()
    ]
    return Dataset(label, first_stage, topics, {key: source.qrels[key] for key in queries})


def _is_query(query: str, document: str) -> bool:
    """Whether the document is the query's own text, perhaps under a title, as in ArguAna."""
    query, document = " ".join(query.split()), " ".join(document.split())
    return query in document and len(document) < 2 * len(query)


def _check_candidates(
    hits: dict[str, list[str]], texts: dict[str, str], first_stage: str, name: str
) -> None:
    wanted = {doc for docs in hits.values() for doc in docs}
    if not wanted:
        raise ValueError(f"{first_stage} finds nothing for any query of {name}; give another run")
    if absent := wanted - texts.keys():
        raise ValueError(
            f"{first_stage}: document {min(absent)} is not in the corpus of {name}, which lacks "
            f"{len(absent)} of the {len(wanted)} retrieved; is the run for another corpus?"
        )
    if empty := [key for key, docs in hits.items() if not docs]:
        message = "%s has nothing for %d of the %d queries of %s, such as %s; they score 0"
        _log.warning(message, first_stage, len(empty), len(hits), name, empty[0])


def _check_qrels(source: _Source, hits: dict[str, list[str]], first_stage: str, name: str) -> None:
    """Says why, if every measure is bound to be 0."""
    if any(source.qrels[key].get(doc, 0) > 0 for key, docs in hits.items() for doc in docs):
        return
    relevant = {doc for docs in source.qrels.values() for doc, grade in docs.items() if grade > 0}
    if not relevant:
        raise ValueError(f"{name}: the qrels have no grade above 0, so nothing is relevant")
    if not source.look_up(relevant):
        example = next(doc for docs in hits.values() for doc in docs)
        raise ValueError(
            f"{name}: none of the qrels' relevant documents is in the corpus; the qrels have ids "
            f"such as {min(relevant)!r}, and the corpus such as {example!r}"
        )
    message = "%s retrieves nothing that is relevant in %s; is it for another corpus?"
    _log.warning(message, first_stage, name)


def _first_stage(
    source: _Source, queries: dict[str, str], run: str | os.PathLike[str] | None, depth: int
) -> tuple[Run, str]:
    if run is not None:
        ranked = files.read_run(Path(run))
        if ranked.keys().isdisjoint(queries):
            raise ValueError(
                f"{run} has none of the judged queries: it has ids such as {min(ranked)!r}, and "
                f"they such as {min(queries)!r}; is it for this data set?"
            )
        if ranked == source.qrels:
            raise ValueError(f"{run} holds this data set's qrels; give a retriever's run")
        return ranked, Path(run).name
    if source.supplied is None:
        return search_corpus(queries, source.corpus(), depth), "BM25 (built here)"
    pools = source.supplied(queries)
    # DL21 to DL23 come ranked. In DL19 and DL20 every score is 0, and the order is shuffled.
    if any(len({*hits.values()}) > 1 for hits in pools.values()):
        return {key: best_first(hits) for key, hits in pools.items()}, "supplied ranking"
    texts = source.look_up({doc for docs in pools.values() for doc in docs})
    return rank_pools(queries, pools, texts), "approximate BM25 (of the supplied candidates only)"


def _find(folder: Path, stems: tuple[str, ...], suffixes: tuple[str, ...]) -> Path:
    paths = sorted([*folder.glob("*"), *folder.glob("*/*")])
    present = {path.relative_to(folder).as_posix().lower(): path for path in paths}
    for name in map("".join, product(stems, suffixes, ("", ".gz"))):
        if name in present:
            return present[name]
    raise ValueError(
        f"{folder} is not in BEIR's layout: it has no {stems[0]}{suffixes[0]} "
        f"(or {', '.join(suffixes[1:])})"
    )


def _from_folder(folder: Path) -> _Source:
    corpus = partial(files.read_texts, _find(folder, ("corpus", "collection"), _TEXT_SUFFIXES))
    return _Source(
        queries=files.read_queries(_find(folder, ("queries",), _TEXT_SUFFIXES)),
        qrels=files.read_qrels(_find(folder, ("qrels/test", "qrels"), _QRELS_SUFFIXES)),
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

    def supplied(queries: Collection[str]) -> Run:
        run: Run = {}
        for hit in dataset.scoreddocs_iter():
            if hit.query_id in queries:
                run.setdefault(hit.query_id, {})[hit.doc_id] = hit.score
        return run

    return _Source(
        queries={query.query_id: query.default_text() for query in dataset.queries_iter()},
        qrels=dataset.qrels_dict(),
        corpus=lambda: ((doc.doc_id, doc.default_text()) for doc in dataset.docs_iter()),
        look_up=lambda wanted: {
            doc.doc_id: doc.default_text() for doc in dataset.docs_store().get_many_iter(wanted)
        },
        supplied=supplied if dataset.has_scoreddocs() else None,
    )
