"""Qrels and runs: tables of a query, a document and numbers."""

import logging
import math
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from prp_active.files import tables
from prp_active.files.lines import Line, parse_id, parse_number, raw_lines
from prp_active.files.tables import Header

_log = logging.getLogger(__name__)
_QUERY_NAMES = ("queryid", "qid", "topicid", "questionid", "query", "topic")
_DOC_NAMES = ("corpusid", "passageid", "docid", "docno", "documentid", "pid", "doc", "document")
_RANK_OR_SCORE = "rank or score"

# A document's numbers, by what they mean.
type _Values = dict[str, float]


class _Layout(NamedTuple):
    """The columns in which things stand."""

    query: int
    doc: int
    values: Mapping[str, int]


class _Format(NamedTuple):
    expected: str
    #: The headings that each number may have. Of several that are present, the first is used.
    names: Mapping[str, tuple[str, ...]]
    #: For a file with no header, by the number of columns.
    layouts: Mapping[int, _Layout]


_QRELS = _Format(
    "query-id, doc-id and a whole-number grade",
    {"grade": ("relevance", "rel", "label", "grade", "judgment", "judgement", "score")},
    {3: _Layout(0, 1, {"grade": 2}), 4: _Layout(0, 2, {"grade": 3})},
)
_RUN = _Format(
    "query-id Q0 doc-id rank score tag, or query-id doc-id rank",
    {"rank": ("rank", "position"), "score": ("score", "similarity"), "distance": ("distance",)},
    {
        3: _Layout(0, 1, {_RANK_OR_SCORE: 2}),  # MS MARCO's.
        4: _Layout(0, 1, {"rank": 2, "score": 3}),  # ColBERT's.
        **dict.fromkeys((5, 6), _Layout(0, 2, {"rank": 3, "score": 4})),
    },
)


def read_qrels(path: Path) -> dict[str, dict[str, int]]:
    """Each query's documents and grades."""
    return {
        query: {doc: int(values["grade"]) for doc, values in docs.items()}
        for query, docs in _read_table(path, _QRELS).items()
    }


def read_run(path: Path) -> dict[str, dict[str, float]]:
    """Each query's documents, best first by the rank column, with scores that never rise.

    Distances are negated. Where scores are absent or at odds with the ranks, they follow the ranks.
    """
    table = _read_table(path, _RUN)
    _name_third_column(path, table)
    run, at_odds = {}, []
    for query, docs in table.items():
        order = sorted(docs, key=lambda doc: (docs[doc].get("rank", 0), -_score(docs[doc])))
        scores = [_score(docs[doc]) for doc in order]
        if scores[0] < scores[-1]:
            scores = [-score for score in scores]
        if rises := any(one < following for one, following in pairwise(scores)):
            at_odds.append(query)
        if rises or docs[order[0]].keys() == {"rank"}:
            # What the reranker takes a list with no scores to be worth.
            scores = [-math.log(place + 2) for place in range(len(order))]
        run[query] = dict(zip(order, scores, strict=True))
    if at_odds:
        message = "%s: ranks and scores disagree in %d queries, such as %s; the ranks are used"
        _log.warning(message, path, len(at_odds), at_odds[0])
    return run


def _score(values: _Values) -> float:
    return values["score"] if "score" in values else -values.get("distance", 0.0)


def _name_third_column(path: Path, table: dict[str, dict[str, _Values]]) -> None:
    """Of three columns with no header, the last is a rank if it counts, and a score if not."""
    lists = [
        [values[_RANK_OR_SCORE] for values in docs.values() if _RANK_OR_SCORE in values]
        for docs in table.values()
    ]
    if not lists[0]:
        return
    are_whole = all(number.is_integer() and number >= 0 for each in lists for number in each)
    are_ranks = min(map(min, lists)) <= 1 and all(len({*each}) == len(each) for each in lists)
    if are_whole and not are_ranks:
        raise ValueError(
            f"{path}: the third column has whole numbers that do not count from 1; "
            'add the header "qid docid rank" or "qid docid score"'
        )
    if are_whole and all(each == sorted(each, reverse=True) != sorted(each) for each in lists):
        message = '%s: the third column is read as ranks; for scores, add the header "%s"'
        _log.warning(message, path, "qid docid score")
    for docs in table.values():
        for values in docs.values():
            values["rank" if are_whole else "score"] = values.pop(_RANK_OR_SCORE)


def _named_layout(header: Header, kind: _Format) -> _Layout | None:
    def column(names: tuple[str, ...]) -> int | None:
        return next((header.names.index(name) for name in names if name in header.names), None)

    query, doc = column(_QUERY_NAMES), column(_DOC_NAMES)
    values = {key: at for key, names in kind.names.items() if (at := column(names)) is not None}
    return None if query is None or doc is None or not values else _Layout(query, doc, values)


def _read_table(path: Path, kind: _Format) -> dict[str, dict[str, _Values]]:
    table: dict[str, dict[str, _Values]] = {}
    for line, query, doc, values in _rows(path, kind):
        if not values.get("grade", 0.0).is_integer():
            raise line.error(f"expected {kind.expected}; found {values['grade']}")
        if table.setdefault(query, {}).setdefault(doc, values) != values:
            raise line.error(f"query {query} has document {doc} twice, with different values")
    if not table:
        raise ValueError(f"{path} has no rows; expected {kind.expected}")
    return table


def _rows(path: Path, kind: _Format) -> Iterator[tuple[Line, str, str, _Values]]:
    opening, lines = tables.peek(raw_lines(path))
    header = tables.find_header(opening, lambda header: bool(_named_layout(header, kind)))
    layouts, expected = kind.layouts, kind.expected
    if header and (named := _named_layout(header, kind)):
        least = max(named.query, named.doc, *named.values.values()) + 1
        layouts = dict.fromkeys(range(least, len(header.names) + 1), named)
        expected = f"the header's {len(header.names)} columns"
    may_be_titles = [] if header else opening[:-1]
    for line in lines:
        if header and (line.number < header.line.number or line.text == header.line.text):
            continue
        if tables.is_blank(line) or line.text.lstrip().startswith("#"):
            continue
        try:
            width, query, doc, values = _row(line, layouts, expected, is_headed=header is not None)
        except ValueError as error:
            # Above the first row, a line that opens with a word is a title. Ids have digits.
            if line not in may_be_titles or re.match(r"\s*[^\s,;|]*\d", line.text):
                raise
            _log.warning("%s; it is skipped as a title", error)
            continue
        may_be_titles = []
        if not header:
            layouts = {width: layouts[width]}
        yield line, query, doc, values


def _row(
    line: Line, layouts: Mapping[int, _Layout], expected: str, is_headed: bool
) -> tuple[int, str, str, _Values]:
    """Split at the first separator that gives a row. An id may hold any of the others."""
    fault, widest = None, 1
    for separator in tables.SEPARATORS:
        if separator != " " and separator not in line.text:
            continue
        cells = tables.split(line.text, separator)
        while cells and not cells[-1]:
            cells.pop()
        cells = cells if is_headed else [*filter(None, cells)]
        widest = max(widest, len(cells))
        if not (layout := layouts.get(len(cells))):
            continue
        try:
            query, doc = parse_id(cells[layout.query]), parse_id(cells[layout.doc])
            if not (query and doc):
                raise line.error("the query's or the document's id is empty")
            values = {
                key: parse_number(line, cells[at], separator) for key, at in layout.values.items()
            }
        except ValueError as error:
            fault = fault or error
        else:
            return len(cells), query, doc, values
    raise fault or line.error(f"expected {expected}; found {widest} column{'s' * (widest > 1)}")
