"""Reads passages, queries, qrels and runs, as people save them. Errors name the file and line."""

from __future__ import annotations

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, product, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

_ID_NAMES = ("id", "docid", "corpusid", "pid", "queryid", "qid")
_TEXT_NAMES = ("text", "contents", "content", "passage", "query")
_COLUMN_NAMES = {
    "query": ("queryid", "qid", "query", "topic", "topicid"),
    "doc": ("corpusid", "docid", "docno", "doc", "document", "documentid", "pid", "passageid"),
    "value": ("score", "relevance", "rel", "label", "grade", "judgment", "judgement"),
}
# Where query, document and value stand, by the number of columns.
_QRELS_LAYOUTS = {3: (0, 1, 2), 4: (0, 2, 3)}
_RUN_LAYOUTS = {6: (0, 2, 4), 5: (0, 2, 4)}
_MOST_TITLE_LINES = 3
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


class Line(NamedTuple):
    path: Path
    number: int
    text: str

    def error(self, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.number}: {cause}")


class Passage(NamedTuple):
    text: str
    id: str | None = None
    score: float | None = None


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that are not blank. The path "-" is standard input."""
    is_stdin = str(path) == "-"
    source = sys.stdin.fileno() if is_stdin else path
    with open(source, encoding="utf-8-sig", errors="surrogateescape", closefd=not is_stdin) as file:
        for number, text in enumerate(file, 1):
            line = Line(path, number, text.strip())
            if "\0" in text or (not text.isascii() and re.search("[\udc80-\udcff]", text)):
                raise line.error("this is not UTF-8 text; save the file as UTF-8")
            if line.text:
                yield line


def _name(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def json_record(line: Line) -> dict[str, Any]:
    """A line's JSON object, its keys in lower case and without punctuation."""
    try:
        record = json.loads(line.text)
    except json.JSONDecodeError as error:
        raise line.error(f"not JSON ({error.msg}); expected one object a line") from None
    if not isinstance(record, dict):
        raise line.error('expected one JSON object a line, such as {"text": "..."}')
    return {_name(key): value for key, value in record.items()}


def _id(value: object) -> str:
    """Spreadsheets and data frames write the id 12 as 12.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())


def _passage(line: Line, record: dict[str, Any]) -> Passage:
    text = next((record[name] for name in _TEXT_NAMES if name in record), None)
    if not isinstance(text, str):
        raise line.error('expected a "text" field that holds a string')
    key = next((record[name] for name in _ID_NAMES if record.get(name) is not None), None)
    score = record.get("score")
    return Passage(
        f"{record['title']} {text}".strip() if record.get("title") else text,
        None if key is None else _id(key),
        None if score is None else _number(line, str(score)),
    )


def _number(line: Line, text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise line.error(f"expected a number, found {text[:40]!r}")


def read_passages(path: Path) -> list[Passage]:
    """A passage a line, as plain text or JSON Lines."""
    lines = list(read_lines(path))
    has_objects = any(re.match(r'\{\s*"', line.text) for line in lines[:_MOST_TITLE_LINES])
    if has_objects or path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return [_passage(line, json_record(line)) for line in lines]
    return [Passage(line.text) for line in lines]


def read_texts(path: Path) -> Iterator[tuple[str, str]]:
    """The ids and texts of a corpus or of queries: JSON Lines, or a table."""
    lines = read_lines(path)
    is_json = path.suffix.lower() == ".jsonl"
    seen: dict[str, int] = {}
    for line, record in ((each, json_record(each)) for each in lines) if is_json else _rows(lines):
        text, key, _ = _passage(line, record)
        if not key:
            raise line.error('expected an "_id" field')
        if key not in seen:
            yield key, text
        if seen.setdefault(key, hash(text)) != hash(text):
            raise line.error(f"the id {key} stands on an earlier line, with another text")


def _rows(lines: Iterator[Line]) -> Iterator[tuple[Line, dict[str, Any]]]:
    """Columns go by a header if there is one; otherwise a line is an id and then its text."""
    opening = list(islice(lines, _MOST_TITLE_LINES + 1))
    names, separator = ["id", "text"], "\t" if any("\t" in line.text for line in opening) else " "
    for (at, line), mark in product(enumerate(opening), "\t;, "):
        headings = [*map(_name, line.text.split(mark))]
        is_header = mark != " " or len(headings) == 2
        if is_header and {*headings} & {*_ID_NAMES} and {*headings} & {*_TEXT_NAMES}:
            names, separator, opening = headings, mark, opening[at + 1 :]
            break
    for line in chain(opening, lines):
        if separator in (";", ","):
            cells = next(csv.reader([line.text], delimiter=separator))
        else:
            # Not csv: in MS MARCO's files a text may open a quote that it never closes.
            parts = line.text.split("\t") if separator == "\t" else line.text.split(maxsplit=1)
            cells = [
                cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell for cell in parts
            ]
        if len(cells) > len(names) or (len(cells) == 1 and re.search(r"[\s,;]", cells[0])):
            raise line.error(
                f"expected {len(names)} columns ({', '.join(names)}); found {len(cells)}"
            )
        if any(cells):
            yield line, dict(zip_longest(names, cells, fillvalue=""))


def read_qrels(path: Path) -> dict[str, dict[str, int]]:
    table = _read_table(path, _QRELS_LAYOUTS, "query-id, doc-id and a whole-number grade", True)
    return {
        query: {doc: int(grade) for doc, grade in docs.items()} for query, docs in table.items()
    }


def read_run(path: Path) -> dict[str, dict[str, float]]:
    """Each query's documents and scores, best first."""
    table = _read_table(path, _RUN_LAYOUTS, "query-id Q0 doc-id rank score tag", False)
    return {
        query: dict(sorted(docs.items(), key=lambda hit: -hit[1])) for query, docs in table.items()
    }


def _cells(line: Line) -> list[str]:
    """Split at white space, unless that leaves fewer columns than a spreadsheet's separator."""
    words = line.text.split()
    separator = max(";,|", key=line.text.count)
    if line.text.count(separator) >= max(2, len(words) - 1):
        words = next(csv.reader([line.text], delimiter=separator))
    return [cell for word in words if (cell := word.strip().strip('"'))]


def _named_columns(cells: Iterable[str]) -> tuple[int, ...] | None:
    names = [_name(cell) for cell in cells]
    found = [
        [at for at, name in enumerate(names) if name in known] for known in _COLUMN_NAMES.values()
    ]
    return tuple(places[0] for places in found) if all(found) else None


def _read_table(
    path: Path, layouts: Mapping[int, tuple[int, ...]], expected: str, is_whole: bool
) -> dict[str, dict[str, float]]:
    rows = ((line, cells) for line in read_lines(path) if (cells := _cells(line)))
    opening = list(islice(rows, _MOST_TITLE_LINES + 1))
    header = None
    for at, (line, cells) in enumerate(opening):
        # A heading may hold a space, as in "Query ID".
        headings = (
            cells if _named_columns(cells) and "\t" not in line.text else line.text.split("\t")
        )
        if columns := _named_columns(headings):
            header, layouts, opening = cells, {len(headings): columns}, opening[at + 1 :]
            break
    table: dict[str, dict[str, float]] = {}
    for line, cells in chain(opening, rows):
        if cells == header or line.text.startswith("#"):
            continue
        if len(cells) not in layouts:
            raise line.error(f"expected {expected}; found {len(cells)} columns")
        layouts = {len(cells): layouts[len(cells)]}
        query, doc, written = (cells[at] for at in layouts[len(cells)])
        value = _number(line, written)
        if is_whole and not value.is_integer():
            raise line.error(f"expected {expected}; found {written}")
        if table.setdefault(_id(query), {}).setdefault(_id(doc), value) != value:
            raise line.error(f"query {query} has document {doc} twice, with different values")
    if not table:
        raise ValueError(f"{path} has no rows; expected {expected}")
    return table
