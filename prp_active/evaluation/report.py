"""An evaluation's figures, and the files that they are saved as."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from rich.table import Table
from rich.text import Text

from prp_active.evaluation.data import Dataset
from prp_active.evaluation.metrics import Interval, Rankings, interval, paired_p_value
from prp_active.evaluation.plot import Point, draw_curves
from prp_active.model.arrays import Floats
from prp_active.result import Result

FIRST_STAGE = "first stage"


class Cost(NamedTuple):
    """Means for a query. `seconds` is wall time divided by queries, which run concurrently."""

    calls: float = 0.0
    cached: float = 0.0
    failed: float = 0.0
    rounds: float = 0.0
    tokens: float = 0.0
    seconds: float = 0.0
    money: float | None = None

    @classmethod
    def of(
        cls, results: Sequence[Result], seconds: float, price: tuple[float, float] | None
    ) -> Cost:
        return cls(
            calls=fmean(result.calls for result in results),
            cached=fmean(result.cached for result in results),
            failed=fmean(sum(result.failures.values()) for result in results),
            rounds=fmean(result.rounds for result in results),
            tokens=fmean(result.tokens for result in results),
            seconds=seconds / len(results),
            money=None
            if price is None
            else fmean(
                (result.prompt_tokens * price[0] + result.completion_tokens * price[1]) / 1e6
                for result in results
            ),
        )


@dataclass(frozen=True)
class Row:
    dataset: str
    first_stage: str
    strategy: str
    budget: int | None
    measure: str
    value: Interval
    #: Over the first stage, query by query.
    gain: Interval
    p_value: float
    cost: Cost
    #: Each query's value, averaged over the seeds.
    per_query: dict[str, float] = field(repr=False)

    @classmethod
    def of(
        cls, dataset: Dataset, strategy: str, budget: int | None, measure: str,
        after: Floats, before: Floats, cost: Cost,
    ) -> Row:  # fmt: skip
        gains = after - before
        return cls(
            dataset.name, dataset.first_stage, strategy, budget, measure,
            interval(after), interval(gains), paired_p_value(gains), cost,
            dict(zip(dataset.qrels, after.tolist(), strict=True)),
        )  # fmt: skip

    def flat(self) -> dict[str, Any]:
        labels = ("dataset", "first_stage", "strategy", "budget", "measure")
        return {
            **{name: getattr(self, name) for name in labels},
            "queries": len(self.per_query),
            **dict(zip(("value", "low", "high"), self.value, strict=True)),
            **dict(zip(("gain", "gain_low", "gain_high"), self.gain, strict=True)),
            "p_value": self.p_value,
            **self.cost._asdict(),
        }


@dataclass
class Report:
    rows: list[Row] = field(default_factory=list)
    runs: dict[str, Rankings] = field(default_factory=dict, repr=False)

    def tables(self) -> list[Table]:
        """For a terminal: quality for each data set and measure, then the cost of a query."""
        quality: dict[tuple[str, ...], Table] = {}
        costs: dict[tuple[str, ...], list[str]] = {}
        for row in self.rows:
            key = row.dataset, row.first_stage, row.measure
            if key not in quality:
                title = f"{row.dataset}, {len(row.per_query)} queries, from {row.first_stage}"
                quality[key] = _table(title, row.measure, "95% interval", "gain (95%)", "p")
            value, gain = row.value, row.gain
            names = row.strategy, "auto" if row.budget is None else str(row.budget)
            cells = [*names, f"{value.mean:.4f}", f"{value.low:.3f} {value.high:.3f}"]
            if row.strategy != FIRST_STAGE:
                cells += [
                    f"{gain.mean:+.3f} ({gain.low:+.3f} {gain.high:+.3f})",
                    f"{row.p_value:.3f}",
                ]
                *counts, seconds, money = row.cost
                costs[(*key[:2], *names)] = [
                    *(f"{count:.1f}" for count in counts),
                    f"{seconds:.2f}",
                    "" if money is None else f"{money:.3g}",
                ]
            quality[key].add_row(*map(Text, cells))
        spent: dict[tuple[str, ...], Table] = {}
        for setting, cells in costs.items():
            table = spent.setdefault(
                setting[:2], _table(f"{setting[0]}: a query's cost", *Cost._fields)
            )
            table.add_row(*map(Text, [*setting[2:], *cells]))
        return [*quality.values(), *spent.values()]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes summary.csv, summary.json, quality.png and a TREC run for each setting."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        flat = [row.flat() for row in self.rows]
        with (folder / "summary.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [[_inert(cell) for cell in row.values()] for row in flat]
            csv.writer(file).writerows([flat[0].keys(), *rows])
        detailed = [row.flat() | {"per_query": row.per_query} for row in self.rows]
        (folder / "summary.json").write_text(json.dumps(detailed, indent=1), encoding="utf-8")
        for name, rankings in self.runs.items():
            tag = re.sub(r"[^\w.=-]+", "_", name)
            with (folder / f"{tag}.run").open("w", encoding="utf-8") as file:
                for query, docs in rankings.items():
                    file.writelines(
                        f"{query} Q0 {doc} {at + 1} {len(docs) - at} {tag}\n"
                        for at, doc in enumerate(docs)
                    )
        self.plot(folder / "quality.png")

    def plot(self, path: str | os.PathLike[str]) -> None:
        """The first measure against calls, a panel for each data set."""
        measure = self.rows[0].measure
        points = [
            Point(f"{row.dataset}, {row.first_stage}", row.strategy, row.cost.calls, *row.value)
            for row in self.rows
            if row.measure == measure
        ]
        draw_curves(points, measure, path)


def _table(title: str, *figures: str) -> Table:
    table = Table("strategy", title=Text(title), box=None, title_justify="left", pad_edge=False)
    for heading in ("budget", *figures):
        table.add_column(Text(heading), justify="right", overflow="fold")
    return table


def _inert(cell: Any) -> Any:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell[:1] in "=+-@" else cell
