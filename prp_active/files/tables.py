"""Finds a table's header and separator, and splits its rows into cells."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from prp_active.files.lines import Line, field_name

#: In the order in which they are tried. A space stands for any white space.
SEPARATORS = "\t;,| "
_MOST_TITLE_LINES = 5
_LONGEST_CELL = 2**31 - 1
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_OPEN_QUOTE = re.compile(r'(?:^|\t)"(?:[^"\t]|"")*+\Z')


class Header(NamedTuple):
    line: Line
    names: list[str]
    separator: str


def is_blank(line: Line) -> bool:
    """A spreadsheet saves an empty row as its separators."""
    return not line.text.strip(SEPARATORS + '"\xa0')


def peek(lines: Iterator[Line]) -> tuple[list[Line], Iterator[Line]]:
    """The first few lines that are not blank, and all of the lines again."""
    taken, opening = [], []
    for line in lines:
        taken.append(line)
        if not is_blank(line):
            opening.append(line)
        if len(opening) > _MOST_TITLE_LINES:
            break
    return opening, chain(taken, lines)


def find_header(opening: list[Line], is_header: Callable[[Header], bool]) -> Header | None:
    headers = (
        Header(line, [*map(field_name, split(line.text, separator))], separator)
        for line in opening
        for separator in SEPARATORS
    )
    return next(filter(is_header, headers), None)


def split(text: str, separator: str) -> list[str]:
    """One row's cells, without their quotes."""
    if separator not in "\t " and '"' in text:
        csv.field_size_limit(_LONGEST_CELL)
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]
    # Not csv: in MS MARCO's files a text may open a quote that it never closes.
    cells = text.split() if separator == " " else [cell.strip() for cell in text.split(separator)]
    return [*map(unquoted, cells)] if '"' in text else cells


def unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if _QUOTED.fullmatch(cell) else cell


def rows(lines: Iterator[Line], separator: str, width: int) -> Iterator[tuple[Line, list[str]]]:
    """Each row's first line and its cells. A cell in quotes may run over several lines."""
    if separator == " ":
        return (
            (line, [*map(unquoted, line.text.strip().split(None, width - 1))]) for line in lines
        )
    if separator == "\t":
        return ((line, split(line.text, "\t")) for line in _tab_rows(lines, width))
    return _csv_rows(lines, separator)


def _tab_rows(lines: Iterator[Line], width: int) -> Iterator[Line]:
    """An open quote takes in the next line, unless both are whole rows as they stand."""
    if (row := next(lines, None)) is None:
        return
    for line in lines:
        are_whole = min(row.text.count("\t"), line.text.count("\t")) >= width - 1
        if not are_whole and _OPEN_QUOTE.search(row.text):
            row = row._replace(text=f"{row.text}\n{line.text}")
        else:
            yield row
            row = line
    yield row


def _csv_rows(lines: Iterator[Line], separator: str) -> Iterator[tuple[Line, list[str]]]:
    taken: list[Line] = []

    def texts() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line.text + "\n"

    csv.field_size_limit(_LONGEST_CELL)
    try:
        for cells in csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=True):
            yield taken[0], [cell.strip() for cell in cells]
            taken.clear()
    except csv.Error:
        raise taken[0].error(
            'a cell opens a quote and does not end with one; write a " inside a cell as ""'
        ) from None
