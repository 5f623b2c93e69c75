"""One rerank, from the prior to the result. It plans rounds, and its caller waits for them."""

from __future__ import annotations

import hashlib
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from prp_active import runtime
from prp_active.engine.candidates import Items
from prp_active.engine.dispatch import UNUSABLE, Dispatcher, Progress
from prp_active.engine.hits import best_hits
from prp_active.engine.notices import log_notices
from prp_active.engine.options import Options
from prp_active.engine.transcript import Transcript
from prp_active.errors import JudgeError
from prp_active.evidence import TIE, Question
from prp_active.features import covariates
from prp_active.features.boilerplate import Boilerplate
from prp_active.features.first_stage import build_prior
from prp_active.features.similarity import embedding_similarity, lexical_similarity
from prp_active.features.text import with_metadata
from prp_active.judges.base import Request, Setting
from prp_active.judges.forms import COMPARISON, RATING
from prp_active.model.arrays import Floats
from prp_active.result import Result, StopReason
from prp_active.runtime.blas import one_blas_thread
from prp_active.runtime.deadline import Deadline, OutOfTime
from prp_active.strategies.base import Ranking, Search, Task

_TEXTS_SCANNED_FOR_BOILERPLATE = 200
_MOST_LOST_SHARE = 0.2


@dataclass(frozen=True)
class Job:
    """One call's checked arguments."""

    query: str
    texts: list[str]
    scores: Floats | None
    embeddings: Floats | None
    metadata: list[str]
    unreadable: frozenset[int]
    ordered: bool
    top_n: int
    budget: int | None
    on_progress: Progress | None


class Driver:
    def __init__(self, options: Options, job: Job, deadline: Deadline) -> None:
        self._options, self._job, self._deadline = options, job, deadline
        self._texts = texts = [*map(with_metadata, job.texts, job.metadata)]
        self._prior = build_prior(options.prior, job.query, texts, job.scores, job.ordered)
        can_read = options.judge.can_read if job.budget != 0 else bool
        self._items = Items(texts, self._prior.order.tolist(), can_read, job.unreadable)
        size = len(self._items.indexes)
        self._top_n = min(job.top_n, size)
        budget = job.budget
        if budget is None:
            budget = options.strategy.default_budget(size, self._top_n)
        self._dispatcher = Dispatcher(
            options.judge, options.cache, budget, deadline.at, job.on_progress
        )
        self._seed = hashlib.blake2s(f"{options.seed} {job.query}".encode(errors="replace"))
        self._times_asked: Counter[Question] = Counter()
        self._sent: set[Request] = set()
        self._transcript = Transcript(self._dispatcher.evidence)
        self._rounds = 0
        self._search: Search | None = None
        self._stop: StopReason = "nothing to rank"
        self._plan = self._plan_rounds()

    @one_blas_thread()
    def next_round(self) -> list[Request]:
        """The requests to pass to `send` before asking again; none at the end."""
        try:
            return next(self._plan, [])
        except OutOfTime:
            self._stop = "timeout"
            return []

    async def send(self, requests: list[Request]) -> None:
        await self._dispatcher.send(requests, self._options.strategy.takes_late_answers)

    def close(self) -> None:
        """Stop any stragglers, where a rerank ends with no result."""
        if self._dispatcher.has_stragglers:
            runtime.submit(self._dispatcher.abandon())

    def _plan_rounds(self) -> Iterator[list[Request]]:
        dispatcher, judge, items = self._dispatcher, self._options.judge, self._items
        if self._job.budget == 0:
            self._stop = "budget"
            return
        query = judge.show_query(self._job.query)
        if len(self._job.texts) > 1 and len(items.unreadable) > len(self._job.unreadable):
            judge.check_query(query)
            if not items.indexes:
                raise JudgeError(
                    f"{judge.name} can read none of the passages; use a multilingual model"
                )
        can_rate = RATING in judge.forms and self._options.strategy.rates_passages
        if len(items.indexes) < (1 if can_rate else 2):
            return
        judge.check_query(query)
        self._deadline.check()
        self._search = search = self._options.strategy.start(self._task())
        show = cache(lambda item: self._shown(query, items.indexes[item]))
        repeats = 0
        while (stop := self._reason_to_stop(repeats)) is None:
            questions = search.ask(dispatcher.budget - dispatcher.calls - repeats)
            if not questions:
                stop = "budget" if search.is_spent else "settled"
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
            late = self._transcript.late_answers()
            search.tell(self._transcript.answers(shown, requests) + late)
        self._stop = stop
        only_late = stop == "timeout" and dispatcher.failures.keys() <= {"timeout"}
        only_unrated = len(items.indexes) == 1 and dispatcher.failures.keys() == {UNUSABLE}
        if self._sent and not dispatcher.evidence and not (only_late or only_unrated):
            raise dispatcher.no_evidence_error()

    def _reason_to_stop(self, repeats: int) -> StopReason | None:
        dispatcher = self._dispatcher
        if self._deadline.seconds_left <= 0:
            return "timeout"
        if dispatcher.lockout:
            return "rate limit"
        if dispatcher.is_hopeless:
            return "failures"
        return "budget" if dispatcher.calls + repeats >= dispatcher.budget else None

    @cached_property
    def _setting(self) -> Setting:
        job, scanned = self._job, self._items.indexes[:_TEXTS_SCANNED_FOR_BOILERPLATE]
        return Setting(
            shared_text=Boilerplate([job.texts[index] for index in scanned]),
            shared_metadata=Boilerplate([job.metadata[index] for index in scanned]),
        )

    def _shown(self, query: str, index: int) -> str:
        self._deadline.check()
        setting = self._setting._replace(metadata=self._job.metadata[index])
        return self._options.judge.show(query, self._job.texts[index], setting)

    def _task(self) -> Task:
        options, job, indexes = self._options, self._job, self._items.indexes

        def similarity(count: int) -> Floats:
            own_text = self._setting.shared_text.removed_from
            lexical = lexical_similarity([own_text(job.texts[index]) for index in indexes[:count]])
            if job.embeddings is None:
                return lexical
            # The mean ranks better than either alone.
            return (lexical + embedding_similarity(job.embeddings[indexes[:count]])) / 2

        return Task(
            strength=self._prior.strength[indexes],
            lead=self._prior.lead[indexes],
            top_n=self._top_n,
            budget=self._dispatcher.budget,
            rng=np.random.default_rng(list(self._seed.digest())),
            is_budget_default=job.budget is None,
            similarity=similarity,
            covariates=covariates.measure(options.covariates, [self._texts[i] for i in indexes]),
            profile=options.profile,
            can_rate=RATING in options.judge.forms,
            rates_worth=options.judge.compares_relevance,
            needs_relevance=options.min_relevance is not None,
        )

    def _directed(self, question: Question) -> Question:
        """A fair coin for a pair's first showing, and the reverse for its second.

        The coin depends on the pair alone, so runs with other budgets reuse cached answers.
        """
        pair = tuple(sorted(question))
        coin = self._seed.copy()
        coin.update(repr(pair).encode())
        self._times_asked[pair] += 1
        return pair[:: 1 if (coin.digest()[0] + self._times_asked[pair]) % 2 else -1]

    @one_blas_thread()
    def result(self, error: JudgeError | None = None) -> Result:
        if error is not None and self._options.on_error == "raise":
            raise error
        dispatcher, problem = self._dispatcher, str(error) if error else None
        if dispatcher.has_stragglers:
            runtime.wait(dispatcher.abandon())
        if self._search and dispatcher.evidence and not error:
            if late := self._transcript.late_answers():
                self._search.tell(late)
            ranking = self._search.ranking()
            order = self._items.expand(ranking.order)
            if self._prefers_nothing():
                problem = f"{dispatcher.judge.name} found no passage better than another"
        else:
            ranking, order = Ranking([]), self._prior.order.tolist()
            if self._stop == "timeout" and not error:
                problem = f"{dispatcher.judge.name} gave no answer before the timeout"
                if not dispatcher.calls:
                    problem = "the timeout came before any call could be sent"
        job, items, least_relevance = self._job, self._items, self._options.min_relevance or 0
        seen = self._transcript.seen
        unseen = (copies for item, copies in enumerate(items.copies) if item not in seen)
        result = Result(
            hits=best_hits(job.texts, order, items, ranking, job.top_n, least_relevance),
            order=order,
            calls=dispatcher.calls,
            rounds=self._rounds,
            stop_reason="error" if error else self._stop,
            cached=dispatcher.cached,
            prompt_tokens=dispatcher.prompt_tokens,
            completion_tokens=dispatcher.completion_tokens,
            failures=dict(dispatcher.failures),
            position_bias=ranking.position_bias,
            unreadable=items.unreadable,
            unseen=sorted(index for copies in unseen for index in copies),
            error=problem,
            verdicts=sum(
                bool(each.bound and not each.logit) for each in dispatcher.evidence.values()
            ),
            degraded=None if problem else self._damage(),
        )
        log_notices(dispatcher.judge, result, len(dispatcher.evidence))
        return replace(result, seconds=time.monotonic() - self._deadline.started)

    def _damage(self) -> str | None:
        """What lost calls have cost, where that is enough to matter."""
        dispatcher, copies = self._dispatcher, self._items.copies
        lost, unread = dispatcher.failures.total(), len(self._transcript.unread)
        if self._stop in ("timeout", "rate limit", "failures"):
            unread = len(copies) - len(self._transcript.seen)
        if not unread and lost <= _MOST_LOST_SHARE * dispatcher.calls:
            return None
        text = f"{dispatcher.judge.name} lost {lost} of {dispatcher.calls} calls"
        if unread:
            text = f"{unread} of {len(copies)} passages went unread, and {text}"
        if lost or dispatcher.lockout:
            return text + dispatcher.explain_losses()
        return f"{text}; the {'timeout' if self._stop == 'timeout' else 'budget'} came first"

    def _prefers_nothing(self) -> bool:
        """Whether every comparison was a tie, and no passage was rated relevant."""
        answers = self._dispatcher.evidence.items()
        return any(request.form == COMPARISON for request, _ in answers) and all(
            evidence == TIE if request.form == COMPARISON else evidence.lean < 0
            for request, evidence in answers
        )
