"""The public entry point."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypedDict, Unpack

from numpy.typing import ArrayLike

from prp_active import runtime
from prp_active.engine.cache import AnswerCache
from prp_active.engine.candidates import (
    check_query,
    checked_embeddings,
    checked_indexes,
    checked_metadata,
    checked_texts,
)
from prp_active.engine.driver import Driver
from prp_active.engine.events import Listener, Progress
from prp_active.engine.job import Job
from prp_active.engine.options import Options, check_sizes
from prp_active.errors import JudgeError
from prp_active.features.covariates import Covariates, resolve_covariates
from prp_active.features.first_stage import Scorer, checked_scores
from prp_active.judges.resolve import resolve_judge, resolve_prior
from prp_active.model.profile import Profile
from prp_active.result import Estimate, Result
from prp_active.runtime.deadline import Deadline
from prp_active.strategies import resolve_strategy
from prp_active.strategies.base import Strategy

type Scores = Iterable[float | None] | None


class CallOptions(TypedDict, total=False):
    """What one rerank may be given besides its texts and scores."""

    #: One vector a text, to tell which passages are alike.
    embeddings: ArrayLike | None
    #: One string a text, such as its title and date, shown above it where there is room.
    metadata: Iterable[str] | None
    #: Indexes of candidates that are not text, such as images. They keep their places.
    unreadable: Iterable[int]
    #: False if the list's order means nothing.
    ordered: bool
    #: These four replace the reranker's own, for this call.
    top_n: int | None
    budget: int | None
    token_budget: int | None
    criterion: str | None
    #: Called with the calls finished and the budget. Like the next, from any thread.
    on_progress: Progress | None
    #: Called as each round is planned, as each call ends, and when the rerank stops.
    on_event: Listener | None


class Reranker:
    """Finds the best `top_n` of a list of passages by asking a judge about pairs of them.

    One instance serves any number of threads and event loops. docs/options.md has every option.

    Args:
        judge: "hf:MODEL", "openai:MODEL", a `Judge`, a LlamaIndex or LangChain LLM, or a function
            `(query, first, second)` that returns the probability that `first` is better.
        budget: The most requests that one rerank sends, retries included. By default it follows
            from the list's length, `top_n` and what the judge's answers turn out to be worth.
        token_budget: The most tokens that one rerank takes. Excerpts are shortened to fit it.
        prior: "hf:CROSS_ENCODER", or any function `(query, texts) -> scores`, adds its scores as
            evidence beside the first stage's. With `budget=0` they alone give the order.
        timeout: The most seconds that one rerank takes.
        on_error: "keep" returns the first stage's order, marked, where the judge fails.
        cache: The path of an SQLite file in which to keep answers.
        requests_per_minute: The server's rate limit, over all queries. By default it is learned.

    Raises:
        ValueError, TypeError: An option is not valid.
        JudgeError: A local model cannot be loaded, or a hosted one has no key.
    """

    def __init__(
        self,
        judge: Any,
        top_n: int = 10,
        budget: int | None = None,
        strategy: str | Strategy = "bias-aware",
        seed: int = 0,
        *,
        token_budget: int | None = None,
        prior: str | Scorer | None = "first-stage",
        timeout: float | None = None,
        on_error: Literal["raise", "keep"] = "raise",
        cache: str | os.PathLike[str] | None = None,
        criterion: str | None = None,
        prompt: str | None = None,
        max_concurrency: int | None = None,
        requests_per_minute: float | None = None,
        request_timeout: float | None = None,
        passage_tokens: int | None = None,
        context_tokens: int | None = None,
        covariates: Covariates = (),
        profile: Profile | str | os.PathLike[str] | None = None,
        min_relevance: float | None = None,
    ) -> None:
        if not isinstance(profile, Profile):
            profile = Profile() if profile is None else Profile.load(profile)
        corrected = resolve_covariates(covariates)
        corrected |= resolve_covariates(sorted(profile.covariates.keys() - corrected.keys()))
        self.options = Options(
            judge=resolve_judge(
                judge,
                criterion=criterion,
                prompt=prompt,
                max_concurrency=max_concurrency,
                requests_per_minute=requests_per_minute,
                request_timeout=request_timeout,
                passage_tokens=passage_tokens,
                context_tokens=context_tokens,
            ),
            top_n=top_n,
            budget=budget,
            token_budget=token_budget,
            strategy=resolve_strategy(strategy),
            seed=seed,
            prior=resolve_prior(prior),
            timeout=timeout,
            on_error=on_error,
            cache=None if cache is None else AnswerCache(cache),
            covariates=corrected,
            profile=profile,
            min_relevance=min_relevance,
        )
        if budget != 0:
            self.options.judge.load()

    def __repr__(self) -> str:
        options = self.options
        return (
            f"Reranker({options.judge!r}, top_n={options.top_n}, budget={options.budget}, "
            f"strategy={options.strategy!r})"
        )

    def rerank(
        self, query: str, texts: Iterable[str], scores: Scores = None, **call: Unpack[CallOptions]
    ) -> Result:
        """`texts` are in the first stage's order, and `scores`, if any, are its scores.

        Raises `ValueError` or `TypeError` for bad input, and `JudgeError` if the judge gives no
        usable answer, unless `on_error` is "keep".
        """
        with Deadline(self.options.timeout).in_force() as deadline:
            driver = Driver(self.options, self._job(query, texts, scores, **call), deadline)
            with closing(driver):
                try:
                    while requests := driver.next_round():
                        runtime.wait(driver.send(requests))
                except JudgeError as error:
                    return driver.result(error)
                return driver.result()

    async def arerank(
        self, query: str, texts: Iterable[str], scores: Scores = None, **call: Unpack[CallOptions]
    ) -> Result:
        """`rerank` for async code. It plans in a thread, and cancelling it stops its calls."""
        with Deadline(self.options.timeout).in_force() as deadline, runtime.awaited_here():

            def start() -> Driver:
                return Driver(self.options, self._job(query, texts, scores, **call), deadline)

            with closing(driver := await deadline.run(start)):
                try:
                    while requests := await deadline.run(driver.next_round):
                        await asyncio.wrap_future(runtime.submit(driver.send(requests)))
                except JudgeError as error:
                    return await deadline.run(partial(driver.result, error))
                return await deadline.run(driver.result)

    def estimate(
        self, query: str, texts: Iterable[str], scores: Scores = None, **call: Unpack[CallOptions]
    ) -> Estimate:
        """The calls, rounds and tokens that `rerank` is expected to take. It sends nothing.

        Until the judge has answered a query, it is taken to give probabilities, in one token.
        """
        options = self.options
        if callable(options.prior):  # A scorer may be slow, or paid for.
            options = replace(options, prior=lambda _, passages: range(len(passages), 0, -1))
        return Driver(options, self._job(query, texts, scores, **call), Deadline()).estimate()

    def _job(
        self,
        query: str,
        texts: Iterable[str],
        scores: Scores,
        *,
        embeddings: ArrayLike | None = None,
        metadata: Iterable[str] | None = None,
        unreadable: Iterable[int] = (),
        ordered: bool = True,
        top_n: int | None = None,
        budget: int | None = None,
        token_budget: int | None = None,
        criterion: str | None = None,
        on_progress: Progress | None = None,
        on_event: Listener | None = None,
    ) -> Job:
        check_query(query)
        check_sizes(top_n, budget, token_budget)
        judge = self.options.judge
        passages = checked_texts(texts)
        return Job(
            query=query,
            texts=passages,
            scores=checked_scores(scores, len(passages)),
            embeddings=checked_embeddings(embeddings, len(passages)),
            metadata=checked_metadata(metadata, len(passages)),
            unreadable=checked_indexes("unreadable", unreadable, len(passages)),
            ordered=ordered,
            top_n=top_n or self.options.top_n,
            budget=self.options.budget if budget is None else budget,
            token_budget=self.options.token_budget if token_budget is None else token_budget,
            wording_judge=judge if criterion is None else judge.reworded(criterion),
            on_progress=on_progress,
            on_event=on_event,
        )
