"""What the commands show in a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from prp_active.engine.dispatch import Progress
from prp_active.result import Result

_SHOWN_CHARACTERS = 240


@contextmanager
def progress(unit: str) -> Iterator[Progress]:
    """A bar with the time left, on standard error where that is a terminal."""
    console = Console(stderr=True)
    columns = bars.BarColumn(), bars.MofNCompleteColumn(), unit, bars.TimeRemainingColumn(), "left"
    bar = bars.Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=600,
    )
    task = bar.add_task(unit, total=None)

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)

    with bar:
        yield advance


def show_tables(tables: Iterable[Table]) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, 120)
    for table in tables:
        console.print(table)
        console.print()


def show_result(result: Result, ids: Sequence[str | None]) -> None:
    table = Table(
        "rank", "score", "id" if any(ids) else "index", "passage", box=None, pad_edge=False
    )
    for rank, hit in enumerate(result.hits, 1):
        name = ids[hit.index] or str(hit.index)
        table.add_row(str(rank), f"{hit.score:.3f}", _printable(name), _printable(hit.text))
    show_tables([table])
    print(
        f"{result.calls} calls in {result.rounds} rounds, {result.tokens} tokens, "
        f"{result.seconds:.1f} s; stopped: {result.stop_reason}"
    )
    for kind, count in result.failures.items():
        print(f"{count} calls lost: {kind}")
    if result.verdicts:
        print(f"{result.verdicts} answers were bare verdicts, with no probability")
    if result.unreadable:
        print(
            f"{len(result.unreadable)} passages are unreadable to the judge, and kept their places"
        )


def _printable(text: str) -> Text:
    """Neither markup nor escape codes in a passage reach the terminal."""
    shown = "".join(char if char.isprintable() else " " for char in text[:_SHOWN_CHARACTERS])
    return Text(shown + "..." * (len(text) > _SHOWN_CHARACTERS), overflow="fold")
