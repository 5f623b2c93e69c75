"""Model-labelled qrels as a sheet that a person can read, correct and give back."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, product
from pathlib import Path
from typing import NamedTuple

from prp_active import files
from prp_active.evaluation.data import Topic
from prp_active.evaluation.spreadsheet import as_csv, inert
from prp_active.explanation import printable
from prp_active.files.lines import field_name, parse_id, parse_number
from prp_active.files.tables import peek

_MODEL_GRADE = "model-grade"
_NEEDED = "query-id", "corpus-id", "grade", _MODEL_GRADE
_MOST_CELL_CHARACTERS = 30_000  # Excel's cells hold 32,767.
# What a spreadsheet would rewrite as a number or a date: 007, 1e5, 3-12, or twelve digits.
_LIKE_A_NUMBER = re.compile(r"(?!(?:0|[1-9]\d{0,10})\Z)\d[\d.,:/eE+-]*")
_log = logging.getLogger(__name__)


class Grade(NamedTuple):
    """From 0 to 3. Where `value` is not `by_model`, a person has corrected it."""

    value: int
    by_model: int | None
    grader: str


@dataclass
class GradeSheet:
    """One data set's grades, by query id and then passage id."""

    topics: Sequence[Topic] = field(repr=False)
    grades: dict[str, dict[str, Grade]] = field(repr=False)

    def save(self, path: Path) -> None:
        """An earlier file that differs is kept under another name: it may hold corrections."""
        records = [*self._records()]
        content = as_csv(records, "utf-8-sig")  # Without the mark, Excel does not read UTF-8.
        if path.exists() and path.read_bytes() != content:
            names = (path.with_suffix(f".earlier-{number}.csv") for number in count(1))
            kept = path.rename(next(name for name in names if not name.exists()))
            _log.warning("%s held other grades, which are now in %s", path, kept.name)
        path.write_bytes(content)

    def _records(self) -> Iterator[dict[str, object]]:
        for topic in self.topics:
            texts = dict(zip(topic.doc_ids, topic.texts, strict=True))
            for doc, grade in self.grades[topic.id].items():
                figures = _cell(topic.id), _cell(doc), grade.value, grade.by_model
                yield dict(zip(_NEEDED, figures, strict=True)) | {
                    "grader": grade.grader,
                    "query": printable(topic.query, _MOST_CELL_CHARACTERS),
                    "passage": printable(texts[doc], _MOST_CELL_CHARACTERS),
                }


def _cell(key: str) -> str:
    return f"'{key}" if _LIKE_A_NUMBER.fullmatch(key) else str(inert(key))


def is_sheet(path: Path) -> bool:
    """As against ordinary qrels, in which a passage that is not listed is not relevant."""
    opening, _ = peek(files.read_lines(path))
    return any(field_name(_MODEL_GRADE) in field_name(line.text) for line in opening)


def read_sheet(path: Path, topics: Sequence[Topic]) -> GradeSheet:
    """The grades that are about these topics. A row whose grade is empty has none."""
    # A spreadsheet may keep the apostrophe that guards an id, or drop it.
    known = {
        (parse_id(query), parse_id(name)): (topic.id, doc)
        for topic in topics
        for doc in topic.doc_ids
        for query, name in product((_cell(topic.id), topic.id), (_cell(doc), doc))
    }
    grades: dict[str, dict[str, Grade]] = {topic.id: {} for topic in topics}
    names, strangers = [*map(field_name, _NEEDED)], []
    for line, record in files.read_records(path, *([name] for name in names)):
        query, doc, corrected, by_model = (parse_id(record.get(name, "")) for name in names)
        if (query, doc) not in known:
            strangers.append(line)
        elif (value := _grade(line, corrected)) is not None:
            query, doc = known[query, doc]
            grade = Grade(value, _grade(line, by_model), record.get("grader", ""))
            if grades[query].setdefault(doc, grade).value != value:
                raise line.error("this passage has another grade on an earlier line")
    if not any(grades.values()):
        raise ValueError(f"{path} grades none of these queries' passages; is it for other data?")
    if strangers:
        message = "%s: left out %d rows about other queries or passages, the first on line %d"
        _log.warning(message, path, len(strangers), strangers[0].number)
    return GradeSheet(topics, grades)


def _grade(line: files.Line, cell: str) -> int | None:
    if not cell:
        return None
    if (number := parse_number(line, cell, ";")) not in range(4):
        raise line.error(f"expected a grade of 0, 1, 2 or 3, or none; found {cell[:40]}")
    return int(number)
