"""Live, DL19: the calls and seconds that it takes to reach `mohajer`'s final quality.

Run: python -m eval against_mohajer quality|seconds
"""

from dataclasses import replace

import numpy as np

from eval.common import MODEL, dataset, run_suite, with_interval
from prp_active import Reranker
from prp_active.engine.cache import AnswerCache, default_cache_path
from prp_active.evaluation import evaluate
from prp_active.evaluation.metrics import parse_measure, per_query
from prp_active.judges import LocalJudge

BUDGETS = [4, 6, 10, 20, 30]
FIRST_STAGE_WEIGHTS = (0.1, 0.25, 0.5, 1)
RRF_CONSTANT = 60
TIMED_QUERIES = 4


def fused(ranking, first_stage, weight):
    """Weighted reciprocal rank fusion."""
    scores = {doc: 1 / (RRF_CONSTANT + rank) for rank, doc in enumerate(ranking, 1)}
    for rank, doc in enumerate(first_stage, 1):
        scores[doc] += weight / (RRF_CONSTANT + rank)
    return sorted(ranking, key=lambda doc: -scores[doc])


def quality():
    data, judge, cache = dataset("dl19"), LocalJudge(MODEL), default_cache_path()
    peer = evaluate(data, judge, strategies=["mohajer"], cache=cache)
    first_stage, by_mohajer = peer.runs.values()
    mohajer = peer.rows[1]

    def row(name, values, cost):
        return {
            "strategy": name,
            **{key: getattr(cost, key) for key in ("calls", "rounds", "tokens")},
            **with_interval("value", values),
            **with_interval("lead", values - np.array([*mohajer.per_query.values()])),
        }

    for weight in (0, *FIRST_STAGE_WEIGHTS):
        run = {key: fused(docs, first_stage[key], weight) for key, docs in by_mohajer.items()}
        name = f"mohajer + {weight} x first stage" if weight else "mohajer"
        yield row(name, per_query(parse_measure("nDCG@10"), data.qrels, run), mohajer.cost)
    for ours in evaluate(data, judge, budgets=BUDGETS, cache=cache).rows[1:]:
        yield row(ours.strategy, np.array([*ours.per_query.values()]), ours.cost)


class WriteOnlyCache(AnswerCache):
    """Every call is made, and kept for the other runs."""

    def get(self, key):
        return None


def seconds():
    topics, judge = dataset("dl19", limit=TIMED_QUERIES).topics, LocalJudge(MODEL)
    Reranker(judge, budget=10).rerank("warm up", topics[0].texts)
    slowest = None
    for strategy, budget in [("mohajer", None), *(("bias-aware", each) for each in BUDGETS[:3])]:
        reranker = Reranker(judge, budget=budget, strategy=strategy)
        reranker.options = replace(reranker.options, cache=WriteOnlyCache(default_cache_path()))
        results = [reranker.rerank(topic.query, topic.texts, topic.scores) for topic in topics]
        calls, taken = np.mean([(each.calls, each.seconds) for each in results], 0).tolist()
        slowest = slowest or taken
        yield {"strategy": strategy, "calls": calls, "seconds": taken, "ratio": slowest / taken}


SUITES = {"quality": quality, "seconds": seconds}

if __name__ == "__main__":
    run_suite("against_mohajer", SUITES)
