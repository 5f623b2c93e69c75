"""An evaluation's figures, and the files that they are saved as."""

import json
import os
import re
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

from rich.table import Table

from prp_active.evaluation import tables
from prp_active.evaluation.grade_sheet import GradeSheet
from prp_active.evaluation.metrics import Rankings
from prp_active.evaluation.plot import Point, draw_curves
from prp_active.evaluation.recommendation import Recommendation, recommend
from prp_active.evaluation.rows import Row
from prp_active.evaluation.spreadsheet import as_csv

_UNITS = "money", "tokens", "calls"


@dataclass
class Report:
    """What `evaluate` found. `row.against(other)` tests any two of its rows."""

    rows: list[Row] = field(default_factory=list)
    runs: dict[str, Rankings] = field(default_factory=dict, repr=False)
    #: The model-labelled grades, by data set.
    sheets: dict[str, GradeSheet] = field(default_factory=dict, repr=False)
    #: Where the labels came from, and what was left out.
    notes: list[str] = field(default_factory=list)

    def _groups(self, measure: str | None = None) -> list[list[Row]]:
        """The rows that can be compared: those of one data set, first stage and measure."""
        groups: dict[tuple[str, ...], list[Row]] = {}
        for row in self.rows:
            if measure in (None, row.measure):
                groups.setdefault((row.dataset, row.first_stage, row.measure), []).append(row)
        return [*groups.values()]

    def _main_groups(self) -> list[list[Row]]:
        return self._groups(self.rows[0].measure)

    def recommendations(self) -> list[Recommendation]:
        """One for each data set with something to choose from, by the first measure."""
        return [recommend(rows) for rows in self._main_groups() if len(rows) > 1]

    def conclusion(self) -> str:
        """The notes and then the recommendations, as plain text."""
        found = self.recommendations()
        advice = [
            f"{each.best.dataset}, from {each.best.first_stage}. {each}"
            if len(found) > 1
            else each.text
            for each in found
        ]
        return "\n\n".join([*self.notes, *advice])

    def tables(self) -> list[Table]:
        """For a terminal: quality on each measure, paired tests on the first, and costs."""
        found = []
        for rows in self._groups():
            found.append(tables.quality(rows))
            if rows[0].measure == self.rows[0].measure:
                found += tables.pairs(rows)
        return found + [table for rows in self._main_groups() for table in tables.costs(rows)]

    def records(self) -> list[dict[str, Any]]:
        """Each row as a flat dictionary, as in summary.csv."""
        chosen = [each.choice for each in self.recommendations() if each.is_decided]
        return [
            row.flat()
            | {"baseline": row.baseline, "labels": row.labels, "recommended": row in chosen}
            for row in self.rows
        ]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the figures, tests, conclusion, plot, runs and any model-labelled qrels."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name, sheet in self.sheets.items():
            sheet.save(folder / f"{_file_name(name)}.model-labelled-qrels.csv")
        records = self.records()
        (folder / "summary.csv").write_bytes(as_csv(records))
        detailed = [
            record | {"per_query": row.per_query}
            for record, row in zip(records, self.rows, strict=True)
        ]
        (folder / "summary.json").write_text(json.dumps(detailed, indent=1), encoding="utf-8")
        (folder / "pairs.csv").write_bytes(as_csv(self._pairs()))
        (folder / "conclusion.txt").write_text(self.conclusion() + "\n", encoding="utf-8")
        for name, rankings in self.runs.items():
            tag = _file_name(name)
            with (folder / f"{tag}.run").open("w", encoding="utf-8") as file:
                for query, docs in rankings.items():
                    file.writelines(
                        f"{query} Q0 {doc} {at + 1} {len(docs) - at} {tag}\n"
                        for at, doc in enumerate(docs)
                    )
        self.plot(folder / "quality.png")

    def _pairs(self) -> list[dict[str, Any]]:
        return [
            {name: getattr(row, name) for name in ("dataset", "first_stage", "measure")}
            | {"row": row.name, "against": earlier.name}
            | row.against(earlier).flat()
            for rows in self._groups()
            for earlier, row in combinations(rows, 2)
        ]

    def plot(self, path: str | os.PathLike[str]) -> None:
        """The first measure against money, or else tokens, or else calls: a panel a data set."""
        paid = [row.cost for row in self.rows if row.cost.calls]
        unit = next(unit for unit in _UNITS if all(getattr(cost, unit) for cost in paid))
        chosen = [each.choice for each in self.recommendations() if each.is_decided]
        points = [
            Point(
                f"{row.dataset}, {row.first_stage}\n{row.labels}; bars are 95% intervals",
                row.strategy + (" (cost unknown)" if row.kind == "finished run" else ""),
                getattr(row.cost, unit) or 0,
                *row.value,
                unit if paid else "calls",
                row in chosen,
            )
            for rows in self._main_groups()
            for row in rows
        ]
        draw_curves(points, self.rows[0].measure, path)


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.=-]+", "_", name)
