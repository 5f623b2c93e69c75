"""Live Flan-T5-large.

Answers are cached, so a run can be stopped and resumed.
On two CPU cores a call takes 0.1 to 0.9 s.
"""

from functools import partial

import numpy as np

from eval.common import MODEL, dataset, run_suite, with_gain
from prp_active.engine.cache import default_cache_path
from prp_active.evaluation import evaluate
from prp_active.evaluation.report import Cost
from prp_active.judges import LocalJudge

DL = [("dl19", "bm25", None), ("dl20", "bm25", None)]
# Each is (data set, first stage, query limit)s, strategies, budgets.
SUITES = {
    "dl": (DL, ["bias-aware"], [10, 20, 50]),
    "default": (DL[:1], ["bias-aware"], [None]),
    "dl19-30": (DL[:1], ["bias-aware"], [30]),
    "hybrid": (DL, ["hybrid"], [50]),
    "paper1": (DL[:1], ["mohajer", "pac"], [None]),
}


def rows(sets, strategies, budgets):
    return live_rows([dataset(*each) for each in sets], strategies, budgets)


def live_rows(datasets, strategies, budgets):
    report = evaluate(
        datasets,
        LocalJudge(MODEL),
        strategies=strategies,
        budgets=budgets,
        cache=default_cache_path(),
        concurrent_queries=16,  # Keeps the batches full while a sort asks one pair at a time.
    )
    by_setting = {}
    for row in report.rows:
        by_setting.setdefault((row.strategy, row.budget), []).append(row)
        yield {
            key: value
            for key, value in row.flat().items()
            if key not in ("cached", "seconds", "money")
        }
    if len(datasets) > 1:
        yield from _pooled(by_setting)


def _pooled(by_setting):
    before = None
    for (strategy, budget), found in by_setting.items():
        values = np.array([value for row in found for value in row.per_query.values()])
        before = values if before is None else before
        cost = Cost(*np.mean([row.cost[:-1] for row in found], 0))
        yield {
            "dataset": "pooled", "strategy": strategy, "budget": budget, "queries": len(values),
            **with_gain(before, values),
            **{name: float(getattr(cost, name)) for name in ("calls", "rounds", "tokens")},
            "mean of sets": float(np.mean([row.value.mean for row in found])),
        }  # fmt: skip


if __name__ == "__main__":
    run_suite("live", {name: partial(rows, *suite) for name, suite in SUITES.items()})
