"""Puts a fixed list of comparisons to a judge, for measuring the judge itself."""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import count
from typing import cast

from prp_active import runtime
from prp_active.engine.cache import AnswerCache
from prp_active.engine.dispatch import Dispatcher
from prp_active.engine.events import Progress
from prp_active.engine.ledger import Ledger
from prp_active.evidence import Evidence
from prp_active.judges.base import Judge

_CALLS_A_COMPARISON = 3  # Room for retries.


def compare(
    judge: Judge,
    comparisons: Iterable[tuple[str, str, str]],
    cache: AnswerCache | None = None,
    on_progress: Progress | None = None,
) -> list[Evidence | None]:
    """The evidence for each (query, first, second), shown in that order."""
    requests = []
    for whole_query, *passages in comparisons:
        judge.check_query(query := judge.show_query(whole_query))
        requests.append(judge.request(query, *(judge.show(query, text) for text in passages)))
    distinct = dict.fromkeys(requests)
    ledger, finished = Ledger(judge, _CALLS_A_COMPARISON * len(distinct)), count(1)

    def report(*_: object) -> None:
        if on_progress:
            on_progress(next(finished), len(distinct))

    dispatcher = Dispatcher(judge, cache, ledger, math.inf, report)
    if missing := dispatcher.not_cached(distinct):
        runtime.wait(dispatcher.send(missing))
    if requests and not dispatcher.evidence:
        raise dispatcher.no_evidence_error()
    return [cast(Evidence | None, dispatcher.evidence.get(request)) for request in requests]
