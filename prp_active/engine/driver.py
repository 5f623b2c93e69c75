"""One rerank, from the prior to the result. It plans rounds, and its caller waits for them."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import special

from prp_active import runtime
from prp_active.engine import notices
from prp_active.engine.candidates import Items
from prp_active.engine.dispatch import UNUSABLE, Dispatcher
from prp_active.engine.events import (
    CallEnded,
    Event,
    Listener,
    ProgressListener,
    RoundPlanned,
    Stopped,
)
from prp_active.engine.forecast import Forecast
from prp_active.engine.hits import best_hits
from prp_active.engine.job import Job
from prp_active.engine.ledger import Ledger
from prp_active.engine.options import Options
from prp_active.engine.presenter import Presenter
from prp_active.engine.transcript import Transcript
from prp_active.errors import JudgeError
from prp_active.evidence import Question
from prp_active.features import covariates
from prp_active.features.first_stage import Prior, build_prior
from prp_active.features.similarity import embedding_similarity, lexical_similarity
from prp_active.features.text import with_metadata
from prp_active.judges.base import Reply, Request
from prp_active.judges.forms import RATING
from prp_active.judges.local.cross_encoder import CrossEncoder
from prp_active.model.arrays import Floats
from prp_active.result import Call, Estimate, Result, StopReason
from prp_active.runtime.blas import one_blas_thread
from prp_active.runtime.deadline import Deadline, OutOfTime
from prp_active.strategies.base import GroupStrategy, Ranking, Search, Task


class Driver:
    def __init__(self, options: Options, job: Job, deadline: Deadline) -> None:
        self._options, self._job, self._deadline = options, job, deadline
        self._texts = texts = [*map(with_metadata, job.texts, job.metadata, strict=True)]
        self._stop: StopReason = "nothing to rank"
        self._prior = self._build_prior()
        can_read = options.judge.can_read if job.budget != 0 else bool
        self._items = Items(texts, self._prior.order.tolist(), can_read, job.unreadable)
        size = len(self._items.indexes)
        self._top_n = min(job.top_n, size)
        self._presenter = Presenter(job, self._items.indexes, options.seed, deadline)
        self._strategy = options.strategy
        if isinstance(self._strategy, GroupStrategy) and job.budget != 0:
            with suppress(OutOfTime):  # The first round will find that again.
                group_size = self._presenter.fit_groups(self._strategy.group_size)
                self._strategy = replace(self._strategy, group_size=group_size)
        budget = job.budget
        if budget is None:
            budget = self._strategy.default_budget(size, self._top_n)
        token_budget = math.inf if job.token_budget is None else min(job.token_budget, sys.maxsize)
        self._ledger = Ledger(options.judge, budget, token_budget)
        self._dispatcher = Dispatcher(
            options.judge, options.cache, self._ledger, deadline.at, self._end_call
        )
        self._forecast = Forecast(self._strategy, self._presenter, self._ledger.tariff)
        self._transcript = Transcript(self._dispatcher.evidence)
        self._listeners: list[Listener] = [job.on_event] if job.on_event else []
        if job.on_progress:
            self._listeners.append(ProgressListener(job.on_progress, budget))
        self._rounds = 0
        self._search: Search | None = None
        self._plan = self._plan_rounds()

    def _build_prior(self) -> Prior:
        job, source = self._job, self._options.prior
        if not callable(source):
            return build_prior(source, job.query, self._texts, job.scores, job.ordered)
        prior = build_prior("first-stage", job.query, self._texts, job.scores, job.ordered)
        try:
            return prior.with_scorer(source(job.query, self._texts)) if self._texts else prior
        except OutOfTime:
            self._stop = "timeout"
            return prior

    @one_blas_thread()
    def estimate(self) -> Estimate:
        task = self._task()
        return self._forecast.estimate(task) if task else Estimate(0, 0, 0)

    @one_blas_thread()
    def next_round(self) -> list[Request]:
        """The requests to pass to `send` before asking again; none at the end."""
        try:
            return next(self._plan, [])
        except OutOfTime:
            self._stop = "timeout"
            return []

    async def send(self, requests: list[Request]) -> None:
        await self._dispatcher.send(requests, self._strategy.takes_late_answers)

    def close(self) -> None:
        """Stop any stragglers, where a rerank ends with no result."""
        if self._dispatcher.has_stragglers:
            runtime.submit(self._dispatcher.abandon(is_cancelled=True))

    def _emit(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    def _end_call(self, request: Request, reply: Reply, lost: str | None, cached: bool) -> None:
        self._emit(CallEnded(self._transcript.end(request, reply, lost, cached)))

    def _plan_rounds(self) -> Iterator[list[Request]]:
        dispatcher, transcript = self._dispatcher, self._transcript
        if (task := self._task()) is None:
            return
        self._search = search = self._strategy.start(task)
        repeats = 0
        while (stop := self._reason_to_stop(task, repeats)) is None:
            calls_left = task.budget - self._ledger.calls - repeats
            limit = min(calls_left, self._ledger.affordable_calls)
            questions = search.ask(limit)
            # The few tokens that this round leaves are not worth waiting another for.
            dispatcher.is_out_of_tokens |= len(questions) == limit < calls_left
            if not questions:
                ended = self._budget_reason(task) if search.is_spent else "settled"
                stop = "token budget" if dispatcher.is_out_of_tokens else ended
                break
            if self._strategy.shuffles:
                questions = [*map(self._presenter.directed, questions)]
            asked = [(shown, self._presenter.request(shown)) for shown in questions]
            new = self._open_round(asked)
            repeats += len(asked) - len(new)
            if unanswered := dispatcher.not_cached(new):
                yield unanswered
            late = transcript.late_answers()
            search.tell(transcript.answers(asked) + late)
        self._stop = stop
        only_late = stop == "timeout" and dispatcher.failures.keys() <= {"timeout"}
        only_unrated = task.size == 1 and dispatcher.failures.keys() == {UNUSABLE}
        was_tried = self._ledger.calls or dispatcher.lockout
        if was_tried and not dispatcher.evidence and not (only_late or only_unrated):
            raise dispatcher.no_evidence_error()

    def _open_round(self, asked: list[tuple[Question, Request]]) -> list[Request]:
        """The requests to send. Those that begin alike go together, for a server's prefix cache.

        Ratings lead, so that a token budget which runs out still leaves the hits their scores.
        """
        turn: dict[int, int] = {}
        for shown, _ in asked:
            turn.setdefault(shown[0], len(turn))
        new = []
        for shown, request in sorted(asked, key=lambda each: (len(each[0]), turn[each[0][0]])):
            # Passages that differ only where they are cut make the same prompt.
            if request not in self._transcript:
                indexes = tuple(self._items.indexes[item] for item in shown)
                texts = tuple(map(self._presenter.excerpt, shown))
                self._transcript.plan(request, Call(indexes, self._rounds + 1, texts))
                new.append(request)
        if new:
            self._rounds += 1
            self._emit(RoundPlanned(self._rounds, len(new)))
        return new

    def _reason_to_stop(self, task: Task, repeats: int) -> StopReason | None:
        dispatcher = self._dispatcher
        if self._deadline.seconds_left <= 0:
            return "timeout"
        if dispatcher.lockout:
            return "rate limit"
        if dispatcher.is_hopeless:
            return "failures"
        if dispatcher.is_out_of_tokens:
            return "token budget"
        return self._budget_reason(task) if self._ledger.calls + repeats >= task.budget else None

    def _budget_reason(self, task: Task) -> StopReason:
        return "token budget" if task.budget < self._ledger.budget else "budget"

    def _task(self) -> Task | None:
        """The query as numbers, within the token budget. None if there is nothing to ask."""
        options, job, indexes = self._options, self._job, self._items.indexes
        presenter, judge = self._presenter, job.wording_judge
        if self._stop == "timeout":
            return None
        if job.budget == 0:
            self._stop = "budget"
            return None
        if len(job.texts) > 1 and len(self._items.unreadable) > len(job.unreadable):
            judge.check_query(presenter.query)
            if not indexes:
                raise JudgeError(
                    f"{judge.name} can read none of the passages; use a multilingual model"
                )
        can_rate = RATING in judge.forms
        if len(indexes) < (1 if can_rate and options.strategy.rates_passages else 2):
            return None
        judge.check_query(presenter.query)
        self._deadline.check()
        task = Task(
            strength=self._prior.strength[indexes],
            lead=self._prior.lead[indexes],
            top_n=self._top_n,
            budget=self._ledger.budget,
            rng=np.random.default_rng(list(presenter.seed.digest())),
            is_budget_default=job.budget is None,
            scorer=None if (scored := self._prior.scored) is None else scored[indexes],
            similarity=self._similarity,
            covariates=covariates.measure(options.covariates, [self._texts[i] for i in indexes]),
            profile=options.profile,
            can_rate=can_rate,
            rating_price=cache(presenter.rating_price),
            rates_worth=judge.compares_relevance,
            is_plain_relevance=judge.asks_plainly,
            needs_relevance=options.min_relevance is not None,
        )
        tokens = self._ledger.tokens_left
        return task if tokens == math.inf else self._forecast.fitted(task, tokens)

    def _similarity(self, count: int) -> Floats:
        lexical = lexical_similarity([*map(self._presenter.own_text, range(count))])
        if self._job.embeddings is None:
            return lexical
        # The mean ranks better than either alone.
        vectors = self._job.embeddings[self._items.indexes[:count]]
        return (lexical + embedding_similarity(vectors)) / 2

    def _scorers_relevance(self) -> dict[int, float]:
        """With no calls to make, a cross-encoder's own chances stand."""
        logits = self._prior.scored
        if logits is None or self._job.budget != 0:
            return {}
        if not isinstance(self._options.prior, CrossEncoder):
            return {}
        return dict(enumerate(special.expit(logits[self._items.indexes]).tolist()))

    @one_blas_thread()
    def result(self, error: JudgeError | None = None) -> Result:
        dispatcher, transcript, items = self._dispatcher, self._transcript, self._items
        if dispatcher.has_stragglers:
            runtime.wait(dispatcher.abandon())
        stop: StopReason = "error" if error else self._stop
        self._emit(Stopped(stop))
        if error is not None and self._options.on_error == "raise":
            raise error
        order = prior_order = self._prior.order.tolist()
        ranking = Ranking([], relevance=self._scorers_relevance())
        if self._search and dispatcher.evidence and not error:
            if late := transcript.late_answers():
                self._search.tell(late)
            ranking = self._search.ranking()
            order = items.expand(ranking.order)
        problem = str(error) if error else notices.why_order_is_kept(dispatcher, stop)
        unread = len(transcript.unread)
        if stop in ("timeout", "rate limit", "failures"):
            unread = len(items.copies) - len(transcript.seen)
        unseen = (copies for item, copies in enumerate(items.copies) if item not in transcript.seen)
        trace, least_relevance = transcript.trace(), self._options.min_relevance or 0
        job = self._job
        result = Result(
            hits=best_hits(
                job.texts, order, items, ranking, job.top_n, least_relevance, prior_order
            ),
            order=order,
            calls=self._ledger.calls,
            rounds=max((call.round for call in trace), default=0),
            stop_reason=stop,
            cached=sum(call.cached for call in trace),
            prompt_tokens=sum(call.prompt_tokens for call in trace),
            completion_tokens=sum(call.completion_tokens for call in trace),
            failures=dict(dispatcher.failures),
            position_bias=ranking.position_bias,
            unreadable=items.unreadable,
            unseen=sorted(index for copies in unseen for index in copies),
            error=problem,
            verdicts=sum(each.is_verdict for each in dispatcher.evidence.values()),
            degraded=None
            if problem
            else notices.damage(dispatcher, stop, unread, len(items.copies)),
            trace=trace,
            seconds=time.monotonic() - self._deadline.started,
        )
        if answers := len(dispatcher.evidence):
            self._ledger.tariff.gives_verdicts = result.verdicts > answers / 2
        notices.log_notices(dispatcher.judge, result, answers)
        return result
