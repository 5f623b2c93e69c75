"""Puts a fixed list of questions to a judge: to measure the judge itself, or to get labels."""

import math
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple, cast

from prp_active import runtime
from prp_active.engine.cache import AnswerCache
from prp_active.engine.dispatch import Dispatcher
from prp_active.engine.events import Progress
from prp_active.engine.ledger import Ledger
from prp_active.evidence import Evidence, Reading
from prp_active.judges.base import Judge
from prp_active.judges.forms import Form

_CALLS_A_QUESTION = 3  # Room for retries.


class Readings(NamedTuple):
    #: One for each question. None where its call was lost.
    readings: list[Reading | None]
    calls: int
    tokens: int
    #: The lost calls by cause, and what to do about them, to end a sentence with.
    losses: str


def ask_all(
    judge: Judge,
    questions: Iterable[Sequence[str]],
    cache: AnswerCache | None = None,
    on_progress: Progress | None = None,
    form: Form | None = None,
) -> Readings:
    """A question is a query and then its passages. Raises `JudgeError` if none is answered."""
    requests = []
    for whole_query, *passages in questions:
        judge.check_query(query := judge.show_query(whole_query))
        shown = (judge.show(query, text) for text in passages)
        requests.append(judge.request(query, *shown, form=form))
    distinct = dict.fromkeys(requests)
    ledger, finished = Ledger(judge, _CALLS_A_QUESTION * len(distinct)), count(1)

    def report(*_: object) -> None:
        if on_progress:
            on_progress(next(finished), len(distinct))

    dispatcher = Dispatcher(judge, cache, ledger, math.inf, report)
    if missing := dispatcher.not_cached(distinct):
        runtime.wait(dispatcher.send(missing))
    if requests and not dispatcher.evidence:
        raise dispatcher.no_evidence_error()
    readings = [dispatcher.evidence.get(request) for request in requests]
    return Readings(readings, ledger.calls, ledger.tokens, dispatcher.explain_losses())


def compare(
    judge: Judge,
    comparisons: Iterable[tuple[str, str, str]],
    cache: AnswerCache | None = None,
    on_progress: Progress | None = None,
) -> list[Evidence | None]:
    """The evidence for each (query, first, second), shown in that order."""
    return cast(list[Evidence | None], ask_all(judge, comparisons, cache, on_progress).readings)
