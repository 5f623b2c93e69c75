"""How well model-labelled qrels order finished TREC DL runs, against NIST's order.

GPT-4o's recorded grades are replayed through `evaluate`. They cover only what NIST judged. Any
other passage is graded 0, as NIST's qrels take it, except in the rows that leave it ungraded.
"""

import csv
from dataclasses import replace

from scipy.stats import kendalltau

from eval.common import BENCHMARKS, MODEL, dataset, save
from prp_active import files
from prp_active.evaluation import Topic, evaluate

BUDGETS = 10, 20, 30, 40, 1000


def recorded_grades(name):
    grades = {}
    with (BENCHMARKS / f"judges/grades/gpt-4o.{name}.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            grades.setdefault(row["query-id"], {})[row["corpus-id"]] = int(row["umbrela"])
    return grades


def systems(name):
    """The rerankers' runs, and the retrievers' but for BM25, which is the first stage."""
    paths = [*BENCHMARKS.glob(f"judges/runs/{name}.*.run"), *BENCHMARKS.glob(f"data/{name}/*.run")]
    return {path.stem: files.read_run(path) for path in sorted(paths) if path.stem != "bm25"}


def with_ids_for_texts(data, runs):
    """The replay needs no texts. What only other systems retrieve goes below BM25's top 100."""
    topics = []
    for topic in data.topics:
        others = (doc for run in runs.values() for doc in run[topic.id])
        docs = [*dict.fromkeys([*topic.doc_ids, *others])]
        topics.append(Topic(topic.id, topic.id, docs, docs, []))
    return replace(data, topics=topics)


def agreement(name, budgets=BUDGETS):
    runs, grades = systems(name), recorded_grades(name)
    data = with_ids_for_texts(dataset(name), runs)

    def order(data, **labels):
        report = evaluate(data, f"hf:{MODEL}", budgets=[0], finished_runs=runs, **labels)
        return [row.value.mean for row in report.rows], report

    def row(labels, budget, spent, values):
        return {
            "dataset": name,
            "systems": len(values),
            "labels": labels,
            "budget": budget,
            "grades_a_query": spent / len(data.topics),
            "tau": float(kendalltau(by_nist, values).statistic),
        }

    by_nist, _ = order(data)
    by_all, _ = order(replace(data, qrels=grades))
    yield row("all recorded grades", None, sum(map(len, grades.values())), by_all)
    settings = [("pooled", budget, 0) for budget in budgets]
    for labels, budget, unjudged in [*settings, ("pooled, unjudged left ungraded", 30, None)]:
        values, report = order(
            data,
            grader=lambda query, doc, unjudged=unjudged: grades[query].get(doc, unjudged),
            grader_budget=budget,
        )
        spent = sum(map(len, report.sheets[data.label].grades.values()))
        yield row(labels, budget, spent, values)


if __name__ == "__main__":
    save("grader_agreement", (row for name in ("dl19", "dl20") for row in agreement(name)))
