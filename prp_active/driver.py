"""One rerank, from the prior to the result. It plans rounds, and its caller waits for them."""

from __future__ import annotations

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from prp_active import covariates
from prp_active.blas import one_blas_thread
from prp_active.candidates import Items
from prp_active.dispatch import Dispatcher, Progress
from prp_active.errors import JudgeError
from prp_active.evidence import Answer, Question
from prp_active.judges.base import Request
from prp_active.options import Options
from prp_active.prior import Floats, build_prior
from prp_active.result import Hit, Result, StopReason
from prp_active.similarity import embedding_similarity, lexical_similarity
from prp_active.strategies.base import Ranking, Search, Task

_MOST_FIRST_FAILURES, _MOST_LOST_IN_A_ROW = 12, 30
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """One call's checked arguments."""

    query: str
    texts: list[str]
    scores: Floats | None
    embeddings: Floats | None
    ordered: bool
    top_n: int
    budget: int | None
    on_progress: Progress | None


class Driver:
    def __init__(self, options: Options, job: Job, started: float) -> None:
        self._options, self._job, self._started = options, job, started
        self._prior = build_prior(options.prior, job.query, job.texts, job.scores, job.ordered)
        can_read = options.judge.can_read if job.budget != 0 else bool
        self._items = Items(job.texts, self._prior.order.tolist(), can_read)
        size = len(self._items.indexes)
        self._top_n = min(job.top_n, size)
        budget = job.budget
        if budget is None:
            budget = options.strategy.default_budget(size, self._top_n)
        deadline = started + (options.timeout or np.inf)
        self.dispatcher = Dispatcher(
            options.judge, options.cache, budget, deadline, job.on_progress
        )
        self._seed = f"{options.seed} {job.query}".encode(errors="replace")
        self._times_asked: Counter[Question] = Counter()
        self._sent: set[Request] = set()
        self._rounds = 0
        self._search: Search | None = None
        self._stop: StopReason = "nothing to rank"
        self._plan = self._plan_rounds()

    @one_blas_thread()
    def next_round(self) -> list[Request]:
        """The requests to pass to `dispatcher.send` before asking again; none at the end."""
        return next(self._plan, [])

    def _plan_rounds(self) -> Iterator[list[Request]]:
        dispatcher, judge, query = self.dispatcher, self._options.judge, self._job.query
        items = self._items
        if self._job.budget == 0:
            self._stop = "budget"
            return
        if len(self._job.texts) > 1 and items.unreadable:
            judge.check_query(query)
            if not items.indexes:
                raise JudgeError(
                    f"{judge.name} can read none of the passages; use a multilingual model"
                )
        if len(items.indexes) < (1 if self._options.min_relevance is not None else 2):
            return
        judge.check_query(query)
        self._search = search = self._options.strategy.start(self._task())
        show = cache(lambda item: judge.show(query, self._job.texts[items.indexes[item]]))
        repeats = 0
        while (stop := self._reason_to_stop(repeats)) is None:
            questions = search.ask(dispatcher.budget - dispatcher.calls - repeats)
            if not questions:
                stop = "settled"
                break
            shown = [self._directed(question) for question in questions]
            requests = [judge.request(query, *map(show, question)) for question in shown]
            # Passages that differ only where they are cut make the same prompt.
            new = [request for request in dict.fromkeys(requests) if request not in self._sent]
            self._sent.update(new)
            repeats += len(requests) - len(new)
            self._rounds += bool(new)
            if unanswered := dispatcher.not_cached(new):
                yield unanswered
            search.tell([*map(Answer, shown, map(dispatcher.evidence.get, requests))])
        self._stop = stop
        only_late = stop == "timeout" and dispatcher.failures.keys() <= {"timeout"}
        if self._sent and not dispatcher.evidence and not only_late:
            raise dispatcher.silence()

    def _reason_to_stop(self, repeats: int) -> StopReason | None:
        dispatcher = self.dispatcher
        if time.monotonic() >= dispatcher.deadline:
            return "timeout"
        if dispatcher.locked_out_for:
            return "rate limit"
        is_silent = not dispatcher.evidence and dispatcher.failures.total() >= _MOST_FIRST_FAILURES
        if is_silent or dispatcher.lost_in_a_row >= _MOST_LOST_IN_A_ROW:
            return "failures"
        return "budget" if dispatcher.calls + repeats >= dispatcher.budget else None

    def _task(self) -> Task:
        options, job, indexes = self._options, self._job, self._items.indexes
        texts = [job.texts[index] for index in indexes]

        def similarity(count: int) -> Floats:
            lexical = lexical_similarity(texts[:count])
            if job.embeddings is None:
                return lexical
            # The mean ranks better than either alone.
            return (lexical + embedding_similarity(job.embeddings[indexes[:count]])) / 2

        return Task(
            strength=self._prior.strength[indexes],
            top_n=self._top_n,
            budget=self.dispatcher.budget,
            rng=np.random.default_rng(list(hashlib.blake2s(self._seed).digest())),
            similarity=similarity,
            covariates=covariates.measure(options.covariates, texts),
            profile=options.profile,
            can_rate=options.judge.rates_passages,
            needs_relevance=options.min_relevance is not None,
        )

    def _directed(self, question: Question) -> Question:
        """A fair coin for a pair's first showing, and the reverse for its second.

        The coin depends on the pair alone, so runs with other budgets reuse cached answers.
        """
        pair = tuple(sorted(question))
        coin = hashlib.blake2s(self._seed + repr(pair).encode()).digest()[0]
        self._times_asked[pair] += 1
        return pair[:: 1 if (coin + self._times_asked[pair]) % 2 else -1]

    @one_blas_thread()
    def result(self, error: JudgeError | None = None) -> Result:
        if error is not None and self._options.on_error == "raise":
            raise error
        dispatcher, problem = self.dispatcher, str(error) if error else None
        if self._search and dispatcher.evidence and not error:
            ranking = self._search.ranking()
            order = self._items.expand(ranking.order)
        else:
            ranking, order = Ranking([]), self._prior.order.tolist()
            if self._stop == "timeout" and not error:
                problem = f"{dispatcher.judge.name} gave no answer before the timeout"
        result = Result(
            hits=self._hits(order, ranking),
            order=order,
            calls=dispatcher.calls,
            rounds=self._rounds,
            stop_reason="error" if error else self._stop,
            cached=dispatcher.cached,
            prompt_tokens=dispatcher.prompt_tokens,
            completion_tokens=dispatcher.completion_tokens,
            failures=dict(dispatcher.failures),
            position_bias=ranking.position_bias,
            unreadable=self._items.unreadable,
            error=problem,
        )
        if problem:
            _log.warning("kept the first stage's order: %s", problem)
        elif result.failures:
            _log.info("%s lost calls: %s", dispatcher.judge.name, result.failures)
        return replace(result, seconds=time.monotonic() - self._started)

    def _hits(self, order: list[int], ranking: Ranking) -> list[Hit]:
        item_of = {i: item for item, copies in enumerate(self._items.copies) for i in copies}
        least, blank = self._options.min_relevance or 0, set(self._items.blank)
        hits: list[Hit] = []
        ceiling = 1.0
        for rank, index in enumerate(order):
            item = item_of.get(index, -1)
            relevance = 0.0 if index in blank and ranking.relevance else ranking.relevance.get(item)
            if len(hits) == self._job.top_n:
                break
            if relevance is not None and relevance < least:
                continue
            by_rank = 1 - rank / len(order)
            ceiling = min(ceiling, ranking.scores.get(item, by_rank))
            # A trace of the rank keeps equal scores apart, for callers that sort by score.
            score = 0.999 * ceiling + 0.001 * by_rank
            top_probability = ranking.top_probabilities.get(item)
            hits.append(Hit(index, self._job.texts[index], score, top_probability, relevance))
        return hits
