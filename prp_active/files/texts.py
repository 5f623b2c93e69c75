"""Passages to rerank, a corpus, and queries."""

import logging
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from prp_active.files import records, tables
from prp_active.files.lines import Line, parse_id, parse_score, raw_lines, suffix
from prp_active.files.records import Record
from prp_active.files.tables import Header


class _Fields(NamedTuple):
    """The names that an id and a text may have. Of several that are present, the first is used."""

    id: tuple[str, ...]
    text: tuple[str, ...]


_PASSAGE = _Fields(
    ("id", "passageid", "chunkid", "docid", "documentid", "corpusid", "docno", "pid"),
    ("text", "contents", "content", "pagecontent", "passage", "document"),
)
_QUERY = _Fields(
    ("id", "queryid", "qid", "questionid", "topicid"),
    ("text", "query", "question", "contents", "content"),
)
_OTHER_COLUMNS = {*_PASSAGE.id, "title", "score", "query"}
_log = logging.getLogger(__name__)


class Passage(NamedTuple):
    text: str
    id: str | None = None
    score: float | None = None


def read_passages(path: Path) -> list[Passage]:
    """JSON, a table with a text column, or plain text with a passage a line."""
    opening, lines = tables.peek(raw_lines(path))
    is_table = suffix(path) in (".csv", ".tsv")
    if records.is_json(path, opening):
        found = records.json_records(opening, lines)
    elif header := tables.find_header(opening, partial(_heads_passages, is_table=is_table)):
        found = _with_text(records.table_records(lines, header))
    elif not (is_table and opening):
        return [Passage(text) for line in lines if (text := line.text.strip())]
    elif re.fullmatch(r"\S*\d\S*\t[^\t]*", opening[0].text):  # An id, where a heading has no digit.
        found = records.table_records(lines, _implied_header(opening))
    else:
        raise records.no_header(opening[0], _PASSAGE.text)
    return [passage_of(line, record) for line, record in found]


def _with_text(rows: Iterator[tuple[Line, Record]]) -> Iterator[tuple[Line, Record]]:
    """A row with no text, such as a total or a footer, is no passage."""
    skipped = []
    for line, record in rows:
        if records.first_field(record, _PASSAGE.text) or record.get("title"):
            yield line, record
        else:
            skipped.append(line)
    if skipped:
        _log.warning("%s", skipped[0].error(f"no text; rows skipped for this: {len(skipped)}"))


def _heads_passages(header: Header, is_table: bool) -> bool:
    """In what may be prose, the word "text" between two commas does not make a header."""
    line, names, separator = header
    if not records.has_columns(header, _PASSAGE.text):
        return False
    if len(names) == 1:
        return is_table and separator == ","
    return is_table or " " not in line.text.strip() or not _OTHER_COLUMNS.isdisjoint(names)


def _implied_header(opening: list[Line]) -> Header:
    """With no header, a line is an id and then its text."""
    separator = "\t" if any("\t" in line.text for line in opening) else " "
    return Header(opening[0]._replace(number=0, text=""), ["id", "text"], separator)


def passage_of(line: Line, record: Record, fields: _Fields = _PASSAGE) -> Passage:
    text, key = records.first_field(record, fields.text), records.first_field(record, fields.id)
    if not isinstance(text, str):
        present = ", ".join(record) or "none"
        raise line.error(f'expected a "text" field that holds a string; its fields are {present}')
    return Passage(
        f"{record['title']} {text}".strip() if record.get("title") else text,
        None if key in (None, "") else parse_id(key),
        parse_score(line, record.get("score")),
    )


def read_texts(path: Path) -> Iterator[tuple[str, str]]:
    """The ids and texts of a corpus, one at a time: JSON, or a table."""
    return _distinct(path, _PASSAGE)


def read_queries(path: Path) -> dict[str, str]:
    """Each query's text by its id: JSON, or a table."""
    return dict(_distinct(path, _QUERY))


def _records(path: Path, fields: _Fields) -> Iterator[tuple[Line, Record]]:
    opening, lines = tables.peek(raw_lines(path))
    if not opening or records.is_json(path, opening):
        return records.json_records(opening, lines)
    header = tables.find_header(opening, lambda header: records.has_columns(header, *fields))
    if header is None and suffix(path) == ".csv":
        raise records.no_header(opening[0], *fields)
    return records.table_records(lines, header or _implied_header(opening))


def _distinct(path: Path, fields: _Fields) -> Iterator[tuple[str, str]]:
    # In a temporary file: millions of ids would take gigabytes as a dict.
    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE seen (id TEXT PRIMARY KEY, hash INTEGER) WITHOUT ROWID")
        for line, record in _records(path, fields):
            text, key, _ = passage_of(line, record, fields)
            if not key:
                raise line.error('expected an "_id" field')
            row = key, hash(text)
            if seen.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", row).rowcount:
                yield key, text
            elif not seen.execute("SELECT 1 FROM seen WHERE id = ? AND hash = ?", row).fetchone():
                raise line.error(f"the id {key} stands on an earlier line, with another text")
