"""The errors that callers see, and the checks that raise them."""

import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral, Real


class JudgeError(RuntimeError):
    """The judge cannot do its job: a bad key, an unknown model, no usable answer."""


class UnreadableQueryError(JudgeError, ValueError):
    """The judge's model cannot take this query, though it may take others."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports: says which extra supplies a missing package."""
    try:
        yield
    except ModuleNotFoundError as error:
        if not _is_absent(error):
            raise
        raise ImportError(
            f"{error.name} is not installed; it comes with prp-active's '{extra}' extra. "
            f'In a clone of prp-active, run: pip install ".[{extra}]"'
        ) from error


def _is_absent(error: ModuleNotFoundError) -> bool:
    """Whether the extra is missing, as against installed and broken or of another version."""
    importers = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][2:]
    for frame in importers:
        if frame.f_code.co_name == "<module>" and "prp_active" not in frame.f_globals["__name__"]:
            return False
    # Namespace packages, such as llama_index, have no file and say nothing of their parts.
    parent = sys.modules.get((error.name or "").rpartition(".")[0])
    return getattr(parent, "__file__", None) is None


def check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be {least} or more, not {value}")


def check_positive(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1e300:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")


def check_not_negative(name: str, value: float | None) -> None:
    if value is not None and not 0 <= value < float("inf"):
        raise ValueError(f"{name} must be 0 or more, not {value}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")
