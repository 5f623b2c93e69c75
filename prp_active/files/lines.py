"""A file as numbered lines, and the values that stand on one."""

import gzip
import json
import math
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class Line(NamedTuple):
    path: Path
    number: int
    text: str
    #: What `number` counts.
    unit: str = "line"

    def error(self, cause: str) -> ValueError:
        return ValueError(f"{self.path}, {self.unit} {self.number}: {cause}")


def suffix(path: Path) -> str:
    """The extension that tells the format, in lower case: ".csv" for "Hits.CSV.gz"."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open(path: Path) -> IO[str]:
    # Bytes that are not UTF-8 are let through, so that the error can name their line.
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8", errors="surrogateescape")
    source = sys.stdin.fileno() if str(path) == "-" else path
    return open(source, encoding="utf-8", errors="surrogateescape", closefd=source is path)


def raw_lines(path: Path) -> Iterator[Line]:
    """Every line, with its white space. Files that were joined have a BOM on later lines too."""
    try:
        with _open(path) as file:
            for number, text in enumerate(file, 1):
                line = Line(path, number, text.removeprefix("\ufeff").removesuffix("\n"))
                if "\0" in text or (not text.isascii() and _NOT_TEXT.search(text)):
                    raise line.error("this is not UTF-8 text; save the file as UTF-8")
                yield line
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None


def read_lines(path: Path) -> Iterator[Line]:
    """The lines that are not blank. The path "-" is standard input, and ".gz" is unpacked."""
    for line in raw_lines(path):
        if text := line.text.strip():
            yield line._replace(text=text)


def field_name(heading: str) -> str:
    """One spelling for "Query ID", "query_id" and "queryId"."""
    return re.sub(r"[\W_]", "", heading.lower())


def json_fields(line: Line, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise line.error('expected one JSON object a line, such as {"text": "..."}')
    return {field_name(key): each for key, each in value.items()}


def json_record(line: Line) -> dict[str, Any]:
    """A line's JSON object, its keys in lower case and without punctuation."""
    try:
        return json_fields(line, json.loads(line.text))
    except json.JSONDecodeError as error:
        raise line.error(f"not JSON ({error.msg}); expected one object a line") from None


def parse_id(value: object) -> str:
    """Spreadsheets and data frames write the id 12 as 12.0."""
    text = str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def parse_score(line: Line, value: object, separator: str = "") -> float | None:
    """A retriever's score, which it may lack: Python and NumPy write that as NaN."""
    text = "" if value is None else str(value)
    is_absent = re.fullmatch(r"\s*([+-]?(nan|inf|infinity))?\s*", text, re.IGNORECASE)
    return None if is_absent else parse_number(line, text, separator)


def parse_number(line: Line, text: str, separator: str = "") -> float:
    """Spreadsheets put semicolons between columns where the decimal mark is a comma."""
    try:
        if math.isfinite(number := float(text.replace(",", ".") if separator == ";" else text)):
            return number
    except ValueError:
        pass
    raise line.error(f"expected a number, found {text[:40]!r}")
