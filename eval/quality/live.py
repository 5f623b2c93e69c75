"""Flan-T5-large, live, on BM25's candidates, beside a cross-encoder.

Every run reranks afresh. Only the models' answers are cached, so it can be stopped and resumed.
"""

import hashlib
import json
from functools import cache
from itertools import chain, product
from typing import NamedTuple

import ir_measures
import numpy as np

from eval.common import CROSS_ENCODER, MODEL, dataset, run_suite, with_gain
from prp_active import Reranker
from prp_active.engine.cache import default_cache_path
from prp_active.evaluation.metrics import per_query
from prp_active.judges import CrossEncoder, LocalJudge

COSTS = ("calls", "rounds", "tokens")


class Lists(NamedTuple):
    name: str
    top_n: int = 10
    depth: int = 100
    queries: int | None = 50


class CachedCrossEncoder(CrossEncoder):
    def __call__(self, query, texts):
        key = json.dumps([self.name, self.model.precision, query, *texts]).encode()
        path = default_cache_path().parent / "scores" / hashlib.sha256(key).hexdigest()
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(super().__call__(query, texts)))
        return json.loads(path.read_text())


SCORER = CachedCrossEncoder(CROSS_ENCODER)
SETUPS = {
    "first stage": {"budget": 0},
    "default": {},
    "10 calls": {"budget": 10},
    "listwise": {"strategy": "listwise"},
    **{f"listwise, {n} calls": {"strategy": "listwise", "budget": n} for n in (4, 10)},
    "cross-encoder": {"prior": SCORER, "budget": 0},
    "cross-encoder and judge": {"prior": SCORER},
    "mohajer": {"strategy": "mohajer"},
    "pac": {"strategy": "pac"},
}
WITH_SCORER = "cross-encoder", "cross-encoder and judge"
DL = [Lists("dl19", queries=None), Lists("dl20", queries=None)]
TUNING = [Lists("financebench", 5, 20), Lists("musique-100", 5, 20), Lists("cosqa", 3, 25)]
HELD_OUT = [Lists(name, 5, 20) for name in ("scifact", "nfcorpus", "dbpedia-40", "dl23")]
HELD_OUT += [Lists("chunking-eval", 3, 25)]
local_judge = cache(LocalJudge)


@cache
def measured(lists, setup):
    """A row for each query: its nDCG at the top n, and then its costs."""
    data = dataset(lists.name, limit=lists.queries, depth=lists.depth)
    options = {"cache": default_cache_path(), **SETUPS[setup]}
    reranker = Reranker(local_judge(MODEL), lists.top_n, **options)
    run, costs = {}, []
    for topic in data.topics:
        result = reranker.rerank(topic.query, topic.texts, topic.scores)
        run[topic.id] = [topic.doc_ids[index] for index in result.order]
        costs.append([getattr(result, name) for name in COSTS])
    values = per_query(ir_measures.nDCG @ lists.top_n, {key: data.qrels[key] for key in run}, run)
    return np.column_stack([values, costs])


def rows(sets, setups):
    """Each set, and then all of their queries pooled, against each baseline."""
    pools = {lists.name: [lists] for lists in sets} | ({"pooled": sets} if sets[1:] else {})
    setups = ["first stage", *setups]
    baselines = [setup for setup in setups if SETUPS[setup].get("budget") == 0]
    for (name, pool), baseline, setup in product(pools.items(), baselines, setups):
        before, after = (
            np.vstack([measured(lists, each) for lists in pool]) for each in (baseline, setup)
        )
        yield {
            "set": name,
            "set-up": setup,
            "against": baseline,
            "queries": len(after),
            **with_gain(before[:, 0], after[:, 0]),
            **dict(zip(COSTS, after[:, 1:].mean(0).tolist(), strict=True)),
        }


SUITES = {
    "dl": lambda: rows(DL, ["10 calls"]),
    "default": lambda: rows(DL, ["default"]),
    "listwise": lambda: rows(DL, ["listwise, 4 calls", "listwise, 10 calls"]),
    "scorer": lambda: chain(rows(DL, WITH_SCORER), rows(TUNING, ["cross-encoder"])),
    "held_out": lambda: rows(HELD_OUT, ["default", "listwise", *WITH_SCORER]),
    "paper1": lambda: rows(DL[:1], ["mohajer", "pac"]),
}

if __name__ == "__main__":
    run_suite("live", SUITES)
