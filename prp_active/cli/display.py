"""What the commands show in a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from prp_active.engine.events import Progress
from prp_active.explanation import Explanation, printable, summary
from prp_active.result import SHOWN_CHARACTERS, Estimate, Result

_NAME_WIDTH = 20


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


def show_prose(text: str, to_stderr: bool = False) -> None:
    console = Console(stderr=to_stderr)
    if text:
        lines = "\n".join(map(printable, text.split("\n")))
        console.print(_plain(lines), soft_wrap=not console.is_terminal)


def show_result(result: Result, ids: Sequence[str | None]) -> None:
    table = Table(
        "rank", "score", "id" if any(ids) else "index", "passage", box=None, pad_edge=False
    )
    for rank, hit in enumerate(result.hits, 1):
        name = ids[hit.index] or str(hit.index)
        cells = (_plain(printable(text, SHOWN_CHARACTERS)) for text in (name, hit.text))
        table.add_row(str(rank), f"{hit.score:.3f}", *cells)
    show_tables([table])
    print(*summary(result), sep="\n")


def show_explanation(result: Result, ids: Sequence[str | None]) -> None:
    explanation = Explanation(result, name=lambda index: ids[index] or f"#{index}")
    table = Table("rank", "passage", "why", box=box.HORIZONTALS, show_edge=False, pad_edge=False)
    table.columns[1].max_width = _NAME_WIDTH
    for rank, name, facts in explanation.accounts():
        why = Table.grid(padding=(0, 2))
        why.add_column(style="dim", no_wrap=True)
        for label, text in facts:
            why.add_row(label, _plain(text))
        table.add_row(str(rank), _plain(name), why, end_section=True)
    show_tables([table])
    print(*explanation.notes(), sep="\n")


def show_estimate(estimate: Estimate, money: float | None) -> None:
    cost = "" if money is None else f", costing {money:.6f}"
    print(
        f"About {estimate.calls} calls in {estimate.rounds} rounds, and {estimate.tokens} tokens"
        f"{cost}. Nothing was sent."
    )


def _plain(text: str) -> Text:
    """Rich reads markup in a string, and none in this."""
    return Text(text, overflow="fold")
