"""Records with named fields, from JSON Lines, a JSON list or a table."""

import json
import re
from collections.abc import Collection, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from prp_active.files import tables
from prp_active.files.lines import (
    Line,
    json_fields,
    json_record,
    parse_score,
    raw_lines,
    suffix,
)
from prp_active.files.tables import Header

type Record = dict[str, Any]
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def read_records(path: Path, *required: Collection[str]) -> Iterator[tuple[Line, Record]]:
    """Each record and where it stands. Its keys are in lower case and without punctuation.

    Each of `required` holds the names that one column may have, by which a table's header is known.
    """
    opening, lines = tables.peek(raw_lines(path))
    if not opening or is_json(path, opening):
        return json_records(opening, lines)
    header = tables.find_header(opening, lambda header: has_columns(header, *required))
    if header is None:
        raise no_header(opening[0], *required)
    return table_records(lines, header)


def is_json(path: Path, opening: list[Line]) -> bool:
    has_objects = any(re.match(r'\s*\{\s*"', line.text) for line in opening[:3])
    return has_objects or _is_list(opening) or suffix(path) in _JSON_SUFFIXES


def _is_list(opening: list[Line]) -> bool:
    return bool(re.match(r'\s*\[\s*(\{|"|\]\s*$)', "".join(line.text for line in opening[:2])))


def json_records(opening: list[Line], lines: Iterator[Line]) -> Iterator[tuple[Line, Record]]:
    """A string in a JSON list is a record with that text."""
    if not _is_list(opening):
        yield from ((line, json_record(line)) for line in lines if line.text.strip())
        return
    try:
        items = json.loads("\n".join(line.text for line in lines))
    except json.JSONDecodeError as error:
        where = opening[0]._replace(number=error.lineno)
        raise where.error(
            f"not JSON ({error.msg}); expected one list, or one object a line"
        ) from None
    for number, item in enumerate(items, 1):
        where = Line(opening[0].path, number, "", "item")
        yield where, json_fields(where, {"text": item} if isinstance(item, str) else item)


def has_columns(header: Header, *required: Collection[str]) -> bool:
    """Words between spaces are a header only if each is needed, as a title's are not."""
    if header.separator == " " and len(header.names) != len(required):
        return False
    return all(any(name in names for name in header.names) for names in required)


def no_header(first: Line, *required: Collection[str]) -> ValueError:
    columns = ", ".join(f'"{next(iter(names))}"' for names in required)
    return first.error(f"expected JSON Lines, or a table whose header names {columns}")


def table_records(lines: Iterator[Line], header: Header) -> Iterator[tuple[Line, Record]]:
    """The rows below the header. A "score" is a number, or None where its cell is empty."""
    above, names, separator = header
    below = (line for line in lines if line.number > above.number)
    for line, cells in tables.rows(below, separator, len(names)):
        if not any(cells) or (above.text and line.text == above.text):
            continue
        # An editor may drop a row's last separators, but a lone phrase is no row.
        is_phrase = len(cells) == 1 < len(names) and re.search(r"[\s,;]", cells[0])
        if is_phrase or any(cells[len(names) :]):
            raise line.error(
                f"expected {len(names)} columns ({', '.join(names)}); found {len(cells)}"
            )
        record: Record = dict(zip_longest(names, cells[: len(names)], fillvalue=""))
        if (score := record.get("score")) is not None:
            record["score"] = parse_score(line, score, separator)
        yield line, record


def first_field(record: Record, names: Collection[str]) -> Any:
    """The value under the first of these names that has one, or None."""
    return next((record[name] for name in names if record.get(name) is not None), None)
