"""The rankers that an evaluation puts side by side, and what each makes of a data set."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from prp_active import files, runtime
from prp_active.errors import JudgeError
from prp_active.evaluation.data import Dataset, Topic
from prp_active.evaluation.metrics import Rankings
from prp_active.evaluation.rows import FIRST_STAGE, Cost, Kind, Outcome, row_name
from prp_active.features.first_stage import Scorer
from prp_active.judges.base import Judge
from prp_active.judges.resolve import resolve_prior
from prp_active.reranker import Reranker
from prp_active.result import Result
from prp_active.strategies import Strategy

USUAL_ALTERNATIVES = ("hf:cross-encoder/ms-marco-MiniLM-L6-v2", "pointwise", "sliding-window")
#: A strategy for the same judge, "hf:NAME" for a cross-encoder, or a scoring function.
type Alternative = str | Strategy | Scorer
#: A TREC run's path, or each query's document ids, best first.
type FinishedRun = str | os.PathLike[str] | Rankings
# An alternative is run as it usually is: no prior, cap or correction of ours applies to it.
_SHARED_OPTIONS = "top_n", "cache", "on_error"


@dataclass(frozen=True)
class Setting:
    """A row that is run here, once for each seed."""

    label: str
    budget: int | None
    rerankers: Sequence[Reranker]
    #: The row that its gain is measured from.
    baseline: str = FIRST_STAGE

    @property
    def kind(self) -> Kind:
        return "scorer" if self.budget == 0 else "judge"

    def run(
        self,
        topics: list[Topic],
        price: tuple[float, float] | None,
        at_once: int,
        advance: Callable[[], None],
    ) -> Outcome:
        started, results, runs = time.monotonic(), [], {}
        name = row_name(self.label, self.budget)
        for reranker in self.rerankers:
            try:
                ranked = runtime.wait(_rerank_all(reranker, topics, at_once, advance))
            except JudgeError as error:
                raise type(error)(f"{name}: {error}") from error.__cause__
            results += ranked
            details = f".budget-{self.budget or 'auto'}.seed-{reranker.options.seed}"
            runs[self.label + (details if self.kind == "judge" else "")] = {
                topic.id: [topic.doc_ids[index] for index in _retrieved(result, reranker)]
                for topic, result in zip(topics, ranked, strict=True)
            }
        cost = Cost.of(results, time.monotonic() - started, price)
        notes = []
        if faults := [fault for result in results if (fault := result.error or result.degraded)]:
            count = f"{len(faults)} of {len(results)} reranks"
            notes.append(
                f"{name} may be underrated: the judge fell short in {count} ({faults[0]})."
            )
        return Outcome(self.label, self.budget, self.kind, runs, cost, self.baseline, notes)


def own_settings(
    judge: Judge,
    strategies: Mapping[str, Strategy],
    budgets: Sequence[int | None],
    seeds: Sequence[int],
    options: dict[str, Any],
) -> Iterator[Setting]:
    """The prior alone, if it reorders the first stage, and then each strategy at each budget."""
    baseline, prior = FIRST_STAGE, options.get("prior")
    if prior not in (None, "none", "first-stage"):
        baseline, source = f"{name_of(prior)} alone", resolve_prior(prior)
        # A scorer may be slow, or paid for. Only under a timeout does its time change a ranking.
        if callable(source) and options.get("timeout") is None:
            source = _remembering(source)
        options = options | {"prior": source}
        yield _scorer(baseline, judge, source)
    for label, strategy in strategies.items():
        for budget in dict.fromkeys(budgets):
            if budget != 0:
                rerankers = [
                    Reranker(judge, budget=budget, strategy=strategy, seed=seed, **options)
                    for seed in seeds
                ]
                yield Setting(label, budget, rerankers, baseline)


def alternative_settings(
    judge: Judge,
    alternatives: Mapping[str, Any],
    options: dict[str, Any],
    own: Sequence[Setting],
) -> list[Setting]:
    """Those that are not among `own` already, as its prior or as one of its strategies."""
    shared = {name: options[name] for name in _SHARED_OPTIONS if name in options}
    taken, settings = {each.label for each in own if each.budget is None}, []
    for label, alternative in alternatives.items():
        if is_scorer(alternative):
            if alternative != options.get("prior"):
                settings.append(_scorer(label, judge, alternative))
        elif label not in taken:
            settings.append(Setting(label, None, [Reranker(judge, strategy=alternative, **shared)]))
    return settings


def is_scorer(alternative: Alternative) -> bool:
    return alternative.startswith("hf:") if isinstance(alternative, str) else callable(alternative)


def name_of(alternative: Alternative) -> str:
    if isinstance(name := getattr(alternative, "name", alternative), str):
        return name.rstrip("/").rpartition("/")[2].removeprefix("hf:")
    return str(getattr(alternative, "__name__", type(alternative).__name__))


def _remembering(scorer: Scorer) -> Scorer:
    scores = cache(lambda query, texts: [*scorer(query, [*texts])])
    return lambda query, texts: scores(query, tuple(texts))


def _scorer(label: str, judge: Judge, scorer: str | Scorer) -> Setting:
    return Setting(label, 0, [Reranker(judge, budget=0, prior=scorer)])


def first_stage(topics: Sequence[Topic]) -> Outcome:
    given = {topic.id: topic.doc_ids for topic in topics}
    return Outcome(FIRST_STAGE, 0, "first stage", {"first-stage": given}, Cost())


def finished_outcomes(
    label: str, run: FinishedRun, datasets: Sequence[Dataset]
) -> dict[str, Outcome]:
    """The run's outcome on each data set that it is for, by the data set's label."""
    ranked = run if isinstance(run, Mapping) else files.read_run(Path(run))
    outcomes = {}
    for dataset in datasets:
        own = {topic.id: [*ranked.get(topic.id, ())] for topic in dataset.topics}
        # Many collections number their queries alike, so the documents have to match too.
        asked = [topic for topic in dataset.topics if topic.texts]
        missed = [topic.id for topic in asked if {*own[topic.id]}.isdisjoint(topic.doc_ids)]
        if len(missed) == len(asked):
            continue
        notes = [
            f"{label} has none of the candidates of {len(missed)} of {len(asked)} queries, such as "
            f"{query}. It is underrated if it is incomplete, or for another corpus."
            for query in missed[:1]
        ]
        outcomes[dataset.label] = Outcome(
            label, 0, "finished run", {label: own}, Cost(), notes=notes
        )
    if not outcomes:
        raise ValueError(
            f"the run {label} ranks none of the candidates of any query; is it for another corpus?"
        )
    return outcomes


def _retrieved(result: Result, reranker: Reranker) -> list[int]:
    """What `min_relevance` leaves out is not retrieved, and earns nothing."""
    if reranker.options.min_relevance is None:
        return result.order
    return [hit.index for hit in result.hits]


async def _rerank_all(
    reranker: Reranker, topics: list[Topic], at_once: int, advance: Callable[[], None]
) -> list[Result]:
    slots = asyncio.Semaphore(at_once)

    async def one(topic: Topic) -> Result:
        async with slots:
            result = await reranker.arerank(topic.query, topic.texts, topic.scores)
        advance()
        return result

    tasks = [asyncio.create_task(one(topic)) for topic in topics]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
