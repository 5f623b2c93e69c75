"""Queries with their retrieved passages and no labels: from a log, or from a retriever."""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from prp_active import files
from prp_active.engine.candidates import check_query
from prp_active.errors import check_count
from prp_active.evaluation.data import Dataset, Topic
from prp_active.files.lines import json_fields, parse_id, raw_lines
from prp_active.files.records import json_records
from prp_active.files.tables import peek
from prp_active.files.texts import Passage, passage_of

# In lower case and without punctuation, as `files.json_record` gives them.
_QUERY_NAMES = "query", "question", "userinput", "input"
_QUERY_ID_NAMES = "queryid", "qid", "id"
_LIST_NAMES = (
    "passages", "documents", "docs", "contexts", "retrievedcontexts", "retrievalcontext",
    "context", "chunks", "candidates", "hits", "results",
)  # fmt: skip
_EXAMPLE = '{"query": "...", "passages": ["...", "..."]}'


def load_log(
    path: str | os.PathLike[str], *, depth: int = 100, limit: int | None = None
) -> Dataset:
    """JSON Lines of {"query", "passages"}, the passages in the retriever's order.

    A passage is a string, or an object with "text" and perhaps "id" and "score". A query that is
    logged again counts once. Raises `ValueError`, naming the line, for anything else.
    """
    path = Path(path)
    return _dataset(path.stem, "retriever", _logged_topics(path, depth), depth, limit)


def from_retriever(
    retriever: Any,
    queries: Iterable[str],
    *,
    name: str = "queries",
    depth: int = 100,
    limit: int | None = None,
) -> Dataset:
    """Runs a LlamaIndex or LangChain retriever on each query, and keeps what it finds.

    Passages are named by a hash of their text, so that grades outlive a rebuilt index. Raises
    `TypeError` for any other retriever, and `ValueError` if it finds nothing at all.
    """
    if isinstance(queries, str):
        raise TypeError("queries must be a list of strings, not one string")
    if not hasattr(retriever, "retrieve") and not hasattr(retriever, "invoke"):
        raise TypeError(
            f"a {type(retriever).__name__} is no LlamaIndex or LangChain retriever; "
            "an index or a vector store gives one with as_retriever()"
        )
    topics = (
        _topic(None, query, _retrieve(retriever, query)[:depth]) for query in dict.fromkeys(queries)
    )
    return _dataset(name, type(retriever).__name__, topics, depth, limit)


def _retrieve(retriever: Any, query: str) -> list[Passage]:
    check_query(query)
    if hasattr(retriever, "invoke"):
        return [Passage(document.page_content) for document in retriever.invoke(query)]
    from llama_index.core.schema import MetadataMode

    return [
        Passage(found.node.get_content(MetadataMode.LLM), score=found.score)
        for found in retriever.retrieve(query)
    ]


def _dataset(
    name: str, first_stage: str, topics: Iterator[Topic], depth: int, limit: int | None
) -> Dataset:
    check_count("depth", depth, 1)
    if limit is not None:
        check_count("limit", limit, 1)
    kept = [*islice(topics, limit)]
    if not any(topic.texts for topic in kept):
        raise ValueError(f"{name} has no query with passages, so there is nothing to rerank")
    return Dataset(name, first_stage, kept, {})


def _logged_topics(path: Path, depth: int) -> Iterator[Topic]:
    queries: dict[str, str] = {}
    seen: set[str] = set()
    opening, lines = peek(raw_lines(path))
    for line, record in json_records(opening, lines):
        query, found = _first(record, _QUERY_NAMES, str), _first(record, _LIST_NAMES, list)
        if not (query and query.strip()):
            raise line.error(f'expected a "query" that holds text, as in {_EXAMPLE}')
        if found is None:
            raise line.error(f'expected a list of "passages", as in {_EXAMPLE}')
        passages = [_passage(line, each) for each in found[:depth]]
        key = _first(record, _QUERY_ID_NAMES, str | int | float)
        topic = _topic(None if key is None else parse_id(key), query, passages)
        if queries.setdefault(topic.id, query) != query:
            raise line.error(f"the id {topic.id} stands on an earlier line, with another query")
        if query not in seen:  # A repeat is no new evidence, and would make the tests too sure.
            seen.add(query)
            yield topic


def _first(record: Mapping[str, Any], names: Iterable[str], kind: Any) -> Any:
    return next((record[name] for name in names if isinstance(record.get(name), kind)), None)


def _passage(line: files.Line, value: object) -> Passage:
    if isinstance(value, str):
        return Passage(value)
    if not isinstance(value, dict):
        raise line.error('expected each passage as a string, or as an object with a "text"')
    return passage_of(line, json_fields(line, value))


def _topic(key: str | None, query: str, passages: Iterable[Passage]) -> Topic:
    by_id: dict[str, Passage] = {}
    for passage in passages:
        doc = _word(passage.id) if passage.id else _hashed("p", passage.text)
        if by_id.setdefault(doc, passage).text != passage.text:  # Chunks with their file's id.
            by_id.setdefault(_hashed(doc, passage.text), passage)
    texts = [passage.text for passage in by_id.values()]
    scores = [math.nan if each.score is None else each.score for each in by_id.values()]
    return Topic(_word(key) if key else _hashed("q", query), query, [*by_id], texts, scores)


def _word(key: str) -> str:
    """The columns of runs and qrels are parted by white space."""
    return re.sub(r"\s", "_", key)


def _hashed(prefix: str, text: str) -> str:
    return f"{prefix}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"
