"""Runs every contender on every data set, has their rankings labelled, and scores them."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from prp_active.engine.events import Progress
from prp_active.errors import check_count
from prp_active.evaluation import contenders, metrics
from prp_active.evaluation.contenders import USUAL_ALTERNATIVES, Alternative, FinishedRun
from prp_active.evaluation.data import Dataset
from prp_active.evaluation.grader import Grader
from prp_active.evaluation.labels import MODEL_LABELLED, Labeller, Labels
from prp_active.evaluation.report import Report
from prp_active.evaluation.rows import FIRST_STAGE, Difference, Outcome, Row
from prp_active.judges.resolve import JUDGE_OPTIONS, resolve_judge
from prp_active.strategies import Strategy, resolve_strategy

_DEFAULT_TOP_N = 10


def evaluate(
    datasets: Dataset | Sequence[Dataset],
    judge: Any,
    *,
    strategies: Sequence[str] | Mapping[str, str | Strategy] = ("bias-aware",),
    budgets: Sequence[int | None] = (None,),
    seeds: Sequence[int] = (0,),
    alternatives: bool | Sequence[Alternative] | Mapping[str, Alternative] = False,
    finished_runs: Sequence[str | os.PathLike[str]] | Mapping[str, FinishedRun] = (),
    grader: Any = None,
    grader_budget: int = 30,
    allow_self_grading: bool = False,
    qrels: str | os.PathLike[str] | None = None,
    measures: Sequence[str] | None = None,
    price: tuple[float, float] | None = None,
    concurrent_queries: int = 4,
    on_progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Measures each strategy at each budget, beside the first stage and any prior alone.

    Args:
        strategies: Names, or a mapping from labels to strategies. `options` go to `Reranker`.
        alternatives: More rows, each run once at its own default budget: a strategy for the same
            judge, "hf:NAME" for a cross-encoder, or a scoring function. True is the usual three.
        finished_runs: TREC run files, or a mapping from a label to a file or to rankings.
        grader: Labels the passages in place of any qrels. It is given as a judge is, but a function
            is `(query, passage)` and returns 0, 1, 2 or 3.
        grader_budget: The most grades for a query.
        allow_self_grading: Lets the grader be the judge's own model, which flatters that judge.
        qrels: A file of labels for the one data set, such as a saved report's, corrected.
        measures: ir_measures' names. The default is nDCG at `top_n`. The first one decides.
        price: The money for a million prompt tokens, and for a million completion tokens.

    Raises:
        ValueError, TypeError: An option or a file is not valid. No call has been made.
        JudgeError: The judge or the grader cannot do its job.
    """
    datasets = [datasets] if isinstance(datasets, Dataset) else datasets
    check_count("concurrent_queries", concurrent_queries, 1)
    check_count("the number of seeds", len(seeds), 1)
    check_count("grader_budget", grader_budget, 1)
    check_count("top_n", top_n := options.get("top_n", _DEFAULT_TOP_N), 1)
    if len({dataset.label for dataset in datasets}) < len(datasets):
        raise ValueError("two data sets have the same name and first stage; rename one")
    if qrels is not None and len(datasets) > 1:
        raise ValueError("a file of qrels is for one data set; evaluate each on its own")
    parsed = [*dict.fromkeys(map(metrics.parse_measure, measures or [f"nDCG@{top_n}"]))]
    depth = metrics.depth_of(parsed)
    own = {label: resolve_strategy(each) for label, each in _labelled(strategies, str).items()}
    if isinstance(alternatives, bool):
        alternatives = USUAL_ALTERNATIVES if alternatives else ()
    others = _labelled(alternatives, contenders.name_of)

    judge = resolve_judge(judge, **{name: options.pop(name, None) for name in JUDGE_OPTIONS})
    grader = None if grader is None else Grader(grader, judge, options.get("cache"))
    is_judge_asked = (own and any(budget != 0 for budget in budgets)) or not all(
        map(contenders.is_scorer, others.values())
    )
    if grader and is_judge_asked and grader.is_same_model(judge) and not allow_self_grading:
        raise ValueError(
            f"the grader {grader.name} is also the judge, and would flatter its own rankings; "
            "use another model, or insist with --allow-self-grading (allow_self_grading=True)"
        )
    labellers = [Labeller(dataset, qrels, grader, grader_budget, depth) for dataset in datasets]
    finished = [
        contenders.finished_outcomes(label, run, datasets)
        for label, run in _labelled(finished_runs, lambda path: Path(path).stem).items()
    ]
    for dataset, labeller in zip(datasets, labellers, strict=True):
        for outcome in _of(dataset, finished):
            labeller.check_gradable(outcome.label, outcome.runs[outcome.label])
    settings = [*contenders.own_settings(judge, own, budgets, seeds, options)]
    settings += contenders.alternative_settings(judge, others, options, settings)
    _check_distinct(
        [(FIRST_STAGE, 0), *((each.label, each.budget) for each in settings)]
        + [(next(iter(each.values())).label, 0) for each in finished]
    )
    labellers[0].try_grader()

    passes = sum(len(setting.rerankers) for setting in settings) + bool(grader)
    steps = _Steps(passes * sum(len(each.topics) for each in labellers), on_progress)
    report = Report()
    for dataset, labeller in zip(datasets, labellers, strict=True):
        topics = labeller.topics
        outcomes = [
            contenders.first_stage(topics),
            *(each.run(topics, price, concurrent_queries, steps.advance) for each in settings),
            *_of(dataset, finished),
        ]
        runs = {name: run for outcome in outcomes for name, run in outcome.runs.items()}
        labels = labeller.labels([*runs.values()], steps.stage(len(topics) if grader else 0))
        report.runs |= {f"{dataset.label}.{name}": run for name, run in runs.items()}
        report.rows += _rows(dataset, outcomes, labels, parsed)
        where = f"On {dataset.label}, " if len(datasets) > 1 else ""
        report.notes += [*labels.notes, *(where + note for each in outcomes for note in each.notes)]
        if labels.sheet:
            report.sheets[dataset.label] = labels.sheet
    if grader and grader.calls:
        tokens = f" and {grader.tokens:,} tokens" if grader.tokens else ""
        note = f"Grading took {grader.calls:,} calls{tokens}, with any from the cache."
        if is_judge_asked and grader.is_same_model(judge):
            note += " The grader is also the judge, so the judge's rows are flattered."
        report.notes.append(note)
    return report


def _labelled[T](
    given: Sequence[T] | Mapping[str, T], name: Callable[[Any], str]
) -> Mapping[str, T]:
    if isinstance(given, Mapping):
        return given
    is_one = isinstance(given, str | os.PathLike)
    each_once: list[Any] = [given] if is_one else [*dict.fromkeys(given)]
    _check_distinct([(name(each), None) for each in each_once])
    return {name(each): each for each in each_once}


def _check_distinct(rows: Sequence[tuple[str, int | None]]) -> None:
    if twice := [label for (label, _), count in Counter(rows).items() if count > 1]:
        raise ValueError(f"two contenders are called {twice[0]}; rename one")


def _of(dataset: Dataset, finished: Sequence[Mapping[str, Outcome]]) -> list[Outcome]:
    return [each[dataset.label] for each in finished if dataset.label in each]


def _rows(
    dataset: Dataset, outcomes: Sequence[Outcome], labels: Labels, measures: Sequence[Any]
) -> Iterator[Row]:
    unbudgeted = {}
    for outcome in outcomes:
        for measure in measures:
            runs = outcome.runs.values()
            values = np.mean([metrics.expected(measure, labels.versions, run) for run in runs], 0)
            if outcome.budget == 0:
                unbudgeted[outcome.label, measure] = values
            yield Row(
                dataset.name,
                dataset.first_stage,
                outcome.label,
                outcome.budget,
                str(measure),
                metrics.interval(values),
                *Difference.of(values - unbudgeted[outcome.baseline, measure]),
                outcome.cost,
                dict(zip(labels.versions[0], values.tolist(), strict=True)),
                outcome.kind,
                outcome.baseline,
                MODEL_LABELLED if labels.sheet else "qrels",
            )


class _Steps:
    """One count of progress, in which a step is a query reranked or a query graded."""

    def __init__(self, total: int, on_progress: Progress | None) -> None:
        self._done, self._total, self._on_progress = 0, total, on_progress

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        if self._on_progress and steps:
            self._on_progress(self._done, self._total)

    def stage(self, steps: int) -> Progress:
        """For work that is worth so many steps, and counts in units of its own."""
        start = self._done
        return lambda done, total: self.advance(
            start + steps * min(done, total) // total - self._done
        )
