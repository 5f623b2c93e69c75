"""The defaults, live, on other collections and better retrievers.

It takes about 31,000 calls, so each query's result is added to results/defaults_queries.csv, and a
run on any machine goes on from there. Delete that file after changing the reranker.
Name runs, such as `scifact.bm25`, to measure only those, or `summary` to measure nothing.
"""

import csv
import sys
from collections import defaultdict

import ir_measures
import numpy as np

from eval.common import MODEL, RESULTS, dataset, save, with_gain
from prp_active import Reranker
from prp_active.engine.cache import default_cache_path
from prp_active.evaluation.metrics import per_query
from prp_active.judges import LocalJudge

QUERIES = RESULTS / "defaults_queries.csv"
COSTS = ("calls", "rounds", "tokens")
COLUMNS = ("run", "query", "before", "after", *COSTS)
# Each is a data set, its first stage and a query limit.
DENSE = {f"{n}.{run}": (n, run, None) for n in ("dl19", "dl20") for run in ("splade", "tasb")}
BEIR = {f"{name}.bm25": (name, "bm25", 100) for name in ("scifact", "nfcorpus", "cranfield")}
SETS = DENSE | BEIR | {"dl23.bm25": ("dl23", "bm25", None)}
RUNS = {name: (each, "bias-aware") for name, each in SETS.items()}
RUNS["dl23.bm25.hybrid"] = SETS["dl23.bm25"], "hybrid"
POOLS = {"dense, pooled": [*DENSE], "dense and BEIR, pooled": [*DENSE, *BEIR]}


def measured():
    """Each run's rows, by query."""
    if not QUERIES.exists():
        QUERIES.write_text(",".join(COLUMNS) + "\n", encoding="utf-8")
    found = defaultdict(dict)
    with QUERIES.open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            found[row["run"]][row["query"]] = [float(row[name]) for name in COLUMNS[2:]]
    return found


def measure(run, judge):
    source, strategy = RUNS[run]
    data, done = dataset(*source), measured()[run]
    reranker = Reranker(judge, strategy=strategy, cache=default_cache_path())
    for topic in (topic for topic in data.topics if topic.id not in done):
        result = reranker.rerank(topic.query, topic.texts, topic.scores)
        if result.error or result.failures:
            sys.exit(f"{run}, query {topic.id}: {result.error or result.failures}")
        qrels = {topic.id: data.qrels[topic.id]}
        values = [
            round(per_query(ir_measures.nDCG @ 10, qrels, {topic.id: ranking}).item(), 6)
            for ranking in (topic.doc_ids, [topic.doc_ids[at] for at in result.order])
        ]
        with QUERIES.open("a", newline="", encoding="utf-8") as file:
            costs = (getattr(result, name) for name in COSTS)
            csv.writer(file, lineterminator="\n").writerow([run, topic.id, *values, *costs])


def summary():
    """Whole runs and pools only. A query under two first stages counts once, as its mean."""
    found = measured()
    whole = {run for run in RUNS if len(found[run]) == len(dataset(*RUNS[run][0]).topics)}
    for name, runs in ({run: [run] for run in RUNS} | POOLS).items():
        if not whole.issuperset(runs):
            print(f"{name} is not finished")
            continue
        by_query = defaultdict(list)
        for run in runs:
            # Sorted, or the bootstrap would depend on the order in which queries were run.
            for query, row in sorted(found[run].items()):
                by_query[RUNS[run][0][0], query].append(row)
        before, after, *costs = np.array([np.mean(rows, 0) for rows in by_query.values()]).T
        yield {
            "run": name,
            "queries": len(after),
            "first stage": float(before.mean()),
            **with_gain(before, after),
            **{cost: float(values.mean()) for cost, values in zip(COSTS, costs, strict=True)},
        }


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - {*RUNS, "summary"}:
        sys.exit(f"unknown run {min(unknown)}; the runs are {', '.join(RUNS)}")
    judge = LocalJudge(MODEL)
    for name in sys.argv[1:] or RUNS:
        if name != "summary":
            measure(name, judge)
    save("defaults", summary())
