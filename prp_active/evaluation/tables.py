"""A report's rows as tables for a terminal."""

from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from prp_active.evaluation.rows import FIRST_STAGE, Cost, Row
from prp_active.explanation import printable

# More would not fit a terminal. The file of pairs has them all.
_MOST_PAIRED_ROWS = 9


def quality(rows: Sequence[Row]) -> Table:
    """`rows` share their data set and measure, here and below."""
    first = rows[0]
    title = f"{first.dataset}, {len(first.per_query)} queries, from {first.first_stage}"
    title += "" if first.labels == "qrels" else f", {first.labels}"
    table = _table(title, "budget", first.measure, "95% interval", "gain (95%)", "p")
    if prior := next((row.baseline for row in rows if row.baseline != FIRST_STAGE), None):
        table.caption = Text(f"^ over {printable(prior)}, and not over the first stage")
    for row in rows:
        value, gain = row.value, row.gain
        cells = [f"{value.mean:.4f}", f"{value.low:.3f} {value.high:.3f}"]
        if row.kind != "first stage":
            mark = "" if row.baseline == FIRST_STAGE else "^"
            spread = f"({gain.low:+.3f} {gain.high:+.3f})"
            p_value = "<0.001" if row.p_value < 0.001 else f"{row.p_value:.3f}"
            cells += [f"{mark}{gain.mean:+.3f} {spread}", p_value]
        _add(table, row.strategy, _budget(row), *cells)
    return table


def pairs(rows: Sequence[Row]) -> Iterator[Table]:
    if not 2 < len(rows) <= _MOST_PAIRED_ROWS:
        return
    title = "each row's gain over a numbered one (* p < 0.05)"
    table = _table(title, *(f"{number} " for number in range(1, len(rows))))
    for at, row in enumerate(rows):
        found = map(row.against, rows[:at])
        cells = (f"{each.gain.mean:+.3f}{'*' if each.is_significant else ' '}" for each in found)
        _add(table, f"{at + 1} {row.name}", *cells)
    yield table


def costs(rows: Sequence[Row]) -> Iterator[Table]:
    is_priced = any(row.cost.money is not None for row in rows)
    columns = [name for name in Cost._fields if is_priced or name != "money"]
    table = _table(f"{rows[0].dataset}: a query's cost", "budget", *columns)
    for row in rows:
        if row.kind in ("judge", "scorer"):
            *counts, seconds, money = row.cost
            cells = [*(f"{count:.1f}" for count in counts), f"{seconds:.2f}"]
            cells += [] if money is None else [f"{money:.3g}"]
            _add(table, row.strategy, _budget(row), *cells)
    if table.rows:
        yield table


def _budget(row: Row) -> str:
    return str(row.budget or "auto") if row.kind == "judge" else ""


def _table(title: str, *figures: str) -> Table:
    table = Table(
        title=Text(printable(title)),
        box=None,
        title_justify="left",
        caption_justify="left",
        pad_edge=False,
        collapse_padding=True,
    )
    table.add_column("contender", overflow="fold")
    for heading in figures:
        table.add_column(Text(heading), justify="right", no_wrap=True)
    return table


def _add(table: Table, *cells: str) -> None:
    table.add_row(*(Text(printable(cell)) for cell in cells))
