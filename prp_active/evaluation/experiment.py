"""Runs every combination of data set, strategy, budget and seed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import count, product
from typing import Any

import numpy as np

from prp_active import runtime
from prp_active.engine.events import Progress
from prp_active.errors import check_count
from prp_active.evaluation import metrics
from prp_active.evaluation.data import Dataset, Topic
from prp_active.evaluation.report import FIRST_STAGE, Cost, Report, Row
from prp_active.judges.resolve import JUDGE_OPTIONS, resolve_judge
from prp_active.reranker import Reranker
from prp_active.result import Result
from prp_active.strategies import Strategy, resolve_strategy


def evaluate(
    datasets: Dataset | Sequence[Dataset],
    judge: Any,
    *,
    strategies: Sequence[str] | Mapping[str, str | Strategy] = ("bias-aware",),
    budgets: Sequence[int | None] = (None,),
    seeds: Sequence[int] = (0,),
    measures: Sequence[str] = ("nDCG@10",),
    price: tuple[float, float] | None = None,
    concurrent_queries: int = 4,
    on_progress: Progress | None = None,
    **options: Any,
) -> Report:
    """`options` go to `Reranker`. A budget of 0 is the first stage, which is always reported.

    `strategies` are names, or a mapping from a label to a strategy. `price` is the money for a
    million prompt tokens and for a million completion tokens.
    """
    datasets = [datasets] if isinstance(datasets, Dataset) else datasets
    check_count("concurrent_queries", concurrent_queries, 1)
    check_count("the number of seeds", len(seeds), 1)
    if len({dataset.label for dataset in datasets}) < len(datasets):
        raise ValueError("two data sets have the same name and first stage; rename one")
    parsed = {str(measure): measure for measure in map(metrics.parse_measure, measures)}
    labelled = (
        strategies if isinstance(strategies, Mapping) else {name: name for name in strategies}
    )
    resolved = {label: resolve_strategy(strategy) for label, strategy in labelled.items()}
    judge = resolve_judge(judge, **{name: options.pop(name, None) for name in JUDGE_OPTIONS})
    rerankers = {
        (label, budget): [
            Reranker(judge, budget=budget, strategy=strategy, seed=seed, **options)
            for seed in seeds
        ]
        for (label, strategy), budget in product(resolved.items(), budgets)
        if budget != 0
    }
    total, finished = len(rerankers) * len(seeds) * sum(len(d.topics) for d in datasets), count(1)

    def advance() -> None:
        if on_progress:
            on_progress(next(finished), total)

    report = Report()
    for dataset in datasets:
        given = {topic.id: topic.doc_ids for topic in dataset.topics}
        before = {
            name: metrics.per_query(measure, dataset.qrels, given)
            for name, measure in parsed.items()
        }
        report.runs[f"{dataset.label}.first-stage"] = given
        report.rows += [
            Row.of(dataset, FIRST_STAGE, 0, name, values, values, Cost())
            for name, values in before.items()
        ]
        for (label, budget), by_seed in rerankers.items():
            started, results, runs = time.monotonic(), [], []
            for seed, reranker in zip(seeds, by_seed, strict=True):
                ranked = runtime.wait(
                    _rerank_all(reranker, dataset.topics, concurrent_queries, advance)
                )
                results += ranked
                runs.append(
                    {
                        topic.id: [topic.doc_ids[index] for index in _ranked(result, reranker)]
                        for topic, result in zip(dataset.topics, ranked, strict=True)
                    }
                )
                report.runs[f"{dataset.label}.{label}.budget-{budget or 'auto'}.seed-{seed}"] = (
                    runs[-1]
                )
            cost = Cost.of(results, time.monotonic() - started, price)
            for name, measure in parsed.items():
                after = np.mean([metrics.per_query(measure, dataset.qrels, run) for run in runs], 0)
                report.rows.append(Row.of(dataset, label, budget, name, after, before[name], cost))
    return report


def _ranked(result: Result, reranker: Reranker) -> list[int]:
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
