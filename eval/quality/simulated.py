"""Simulated judges on DL19 and DL20, which are tuning sets."""

from dataclasses import replace
from itertools import product
from statistics import fmean

import ir_measures
import numpy as np

from eval.common import BENCHMARKS, run_suite, with_interval
from eval.quality import simulate
from prp_active import Reranker
from prp_active.evaluation.metrics import per_query
from prp_active.strategies import BY_NAME, BiasAware
from prp_active.strategies.comparisons import ComparisonStrategy

FLAN = "flan-t5-large"
SORTS = [name for name, kind in BY_NAME.items() if issubclass(kind, ComparisonStrategy)]


def figures(budget, judges=tuple(simulate.POSITION_BIAS), **options):
    found = [simulate.measure(judge, budget, **options) for judge in judges]
    means = simulate.Outcome(*np.mean(found, 0).tolist())
    return {"budget": budget, **means._asdict()}


def default():
    for budget in (None, 10, 20, 30, 50):
        yield {"setting": "bias-aware", **figures(budget)}
    yield {"setting": "order only", **figures(30, order_only=True)}
    yield {"setting": "bare verdicts", **figures(None, verdicts_only=True)}
    yield {"setting": "hybrid", **figures(None, strategy="hybrid")}


def listwise():
    for strategy, budget in [("listwise", 10), ("listwise", None), ("sliding-window", None)]:
        yield {"strategy": strategy, **figures(budget, verdicts_only=True, strategy=strategy)}


def ablation():
    changes = {
        "nothing": {},
        "confidence (bare verdicts)": {"verdicts_only": True},
        "the kernel": {"strategy": BiasAware(similarity=0)},
        "feedback": {"strategy": BiasAware(feedback=False)},
        "the first stage's lasting share": {"strategy": BiasAware(first_stage_share=0)},
        "the first stage altogether": {"prior": "none"},
        "position bias": {"strategy": BiasAware(tau=1e-3)},
        "choosing by DCG (round-robin)": {"strategy": BiasAware(acquisition="round-robin")},
    }
    for name, options in changes.items():
        yield {"without": name, **figures(30, **options)}


def top_5_of_20():
    topics = [
        replace(t, doc_ids=t.doc_ids[:20], texts=t.texts[:20], scores=t.scores[:20])
        for year in ("dl19", "dl20")
        for t in simulate.topics(BENCHMARKS / "data" / year)
    ]
    qrels, all_pairs = {topic.id: topic.qrels for topic in topics}, None
    settings = [("allpairs", BY_NAME["allpairs"](direction="both"), None)]
    settings += [("bias-aware", "bias-aware", budget) for budget in (15, None, 30)]
    for name, strategy, budget in settings:
        values, results = [], []
        for model, seed in product(simulate.POSITION_BIAS, range(2)):
            run = {}
            for topic in topics:
                judge = simulate.SimulatedJudge(topic, model, seed, False)
                reranker = Reranker(judge, 5, budget=budget, strategy=strategy, seed=seed)
                results.append(reranker.rerank(topic.query, topic.texts, topic.scores))
                run[topic.id] = [topic.doc_ids[hit.index] for hit in results[-1].hits]
            values.append(per_query(ir_measures.nDCG @ 5, qrels, run))
        by_query = np.mean(values, 0)
        all_pairs = by_query if all_pairs is None else all_pairs
        calls, rounds = np.mean([(result.calls, result.rounds) for result in results], 0).tolist()
        yield {
            "strategy": name,
            "nDCG@5": fmean(by_query),
            "calls": calls,
            "rounds": rounds,
            **with_interval("lead", by_query - all_pairs),
        }


def paper1():
    for name in ("mohajer", "pac", "bubblesort"):
        yield {"strategy": name, **figures(300, [FLAN], seeds=range(10), strategy=name)}


def curves():
    for direction, name in product(("random", "both"), SORTS):
        for budget in (50, 100, 200, 300, 500):
            row = figures(
                budget, [FLAN], seeds=range(1), strategy=BY_NAME[name](direction=direction)
            )
            yield {"strategy": name, "direction": direction, **row}
            if row["calls"] < 0.95 * budget:
                break


SUITES = {
    "default": default,
    "listwise": listwise,
    "ablation": ablation,
    "top_5_of_20": top_5_of_20,
    "paper1": paper1,
    "curves": curves,
}

if __name__ == "__main__":
    run_suite("simulated", SUITES)
