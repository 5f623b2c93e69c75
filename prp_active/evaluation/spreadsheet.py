"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

# Where the decimal mark is a comma, a spreadsheet starts a new cell at each semicolon.
_FORMULA = re.compile(r'(?:\A|(?<=[;\t]))(?=[\s"]*[=+@-])')


def inert(cell: Any) -> Any:
    """A spreadsheet would run a text that starts like a formula."""
    return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell


def as_csv(records: Sequence[Mapping[str, Any]], encoding: str = "utf-8") -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([*records[:1], *(map(inert, each.values()) for each in records)])
    return text.getvalue().encode(encoding, errors="replace")
