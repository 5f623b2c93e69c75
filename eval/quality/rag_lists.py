"""The defaults on short RAG lists, where Flan-T5-large is weak and BM25 is often sure.

    python -m eval rag_lists record    # about 6,500 calls, once
    python -m eval rag_lists replay    # that recording, in seconds
    python -m eval rag_lists scorer    # the same, with the cross-encoder as the prior

The recording is model-labelled and holds no text: a query, places in BM25's list, and a logit.
"""

import csv
import zlib
from collections import defaultdict
from itertools import product

import ir_measures
import numpy as np
from scipy.special import expit

from eval.common import MODEL, RESULTS, answer_cache, dataset, run_suite, with_gain
from eval.quality.live import SCORER
from prp_active import Reranker
from prp_active.engine.asking import compare
from prp_active.evaluation.metrics import per_query
from prp_active.features.boilerplate import Boilerplate
from prp_active.judges import LocalJudge
from prp_active.judges.base import Setting

QUERIES = 50
# Each is a data set, top_n and the depth.
TUNING = [("financebench", 5, 20), ("musique-100", 5, 20), ("cosqa", 3, 25)]
SEEDS = range(4)


def measured(name, top_n, depth, rerank, seeds):
    """`rerank(topic, top_n, seed)` gives a result. A query's value is its mean over the seeds."""
    data = dataset(name, limit=QUERIES, depth=depth)
    measure, values, costs = ir_measures.nDCG @ top_n, [], []
    for seed in seeds:
        run = {}
        for topic in data.topics:
            result = rerank(topic, top_n, seed)
            run[topic.id] = [topic.doc_ids[index] for index in result.order]
            costs.append((result.calls, result.rounds))
        values.append(per_query(measure, data.qrels, run))
    before = per_query(measure, data.qrels, {topic.id: topic.doc_ids for topic in data.topics})
    calls, rounds = np.mean(costs, 0).tolist()
    row = {"set": name, "queries": len(before), "top_n": top_n, "depth": depth}
    row["first stage"] = float(before.mean())
    return {**row, **with_gain(before, np.mean(values, 0)), "calls": calls, "rounds": rounds}


def questions(size):
    """Three or four pairs a candidate, which link them all, and a few ratings."""
    pairs = [(at, (at + size // 2 - 1) % size) for at in range(size)]
    pairs += [((at + 2) % size, at) for at in range(0, size, 4)]
    pairs += [((at + 1) % size, at) for at in range(1, size, 4)]
    rated = [(at,) for at in range(size) if at < 3 or at % 6 == 0]
    return [*dict.fromkeys([*pairs, (0, 1), (1, 0), (0, 2), (3, 0)]), *rated]


def record():
    judge = LocalJudge(MODEL)
    for name, _, depth in TUNING:
        for topic in dataset(name, limit=QUERIES, depth=depth).topics:
            asked = questions(len(topic.texts))
            setting = Setting(shared_text=Boilerplate(topic.texts))
            excerpts = [judge.show(topic.query, text, setting) for text in topic.texts]
            texts = [(topic.query, *(excerpts[at] for at in shown)) for shown in asked]
            answers = compare(judge, texts, answer_cache())
            logits = [
                f"{'-'.join(map(str, shown))}:{answer.logit:.2f}"
                for shown, answer in zip(asked, answers, strict=True)
            ]
            yield {"set": name, "query": topic.id, "logits": " ".join(logits)}


class Replayed:
    """A recorded answer where there is one; otherwise least-squares worths, with their noise."""

    def __init__(self, topic, recorded, seed, verdicts_only):
        size = len(topic.texts)
        pairs = {shown: logit for shown, logit in recorded.items() if len(shown) == 2}
        design = np.zeros((len(pairs), size + 1))
        for row, shown in zip(design, pairs, strict=True):
            row[[*shown, size]] = 1, -1, 1
        logits = np.array([*pairs.values()])
        fit = np.linalg.solve(design.T @ design + 0.1 * np.eye(size + 1), logits @ design)
        noise = np.linalg.norm(logits - design @ fit) / np.sqrt(len(pairs) - size)
        worth, bias = fit[:size], fit[size]
        offsets = [logit - worth[shown] for shown, logit in recorded.items() if len(shown) == 1]
        rng = np.random.default_rng([seed, zlib.crc32(topic.id.encode())])
        self._logits = rng.normal(worth[:, None] - worth + bias, noise)
        np.fill_diagonal(
            self._logits, rng.normal(worth + np.mean(offsets), np.std(offsets, ddof=1))
        )
        for shown, logit in recorded.items():
            self._logits[shown[0], shown[-1]] = logit
        self._worth, self._noise, self._rng = worth, noise / np.sqrt(2), rng
        self._place = {text: at for at, text in enumerate(topic.texts)}
        self._verdicts_only = verdicts_only

    def __call__(self, query, first, second):
        logit = self._logits[self._place[first], self._place[second]]
        return float(logit > 0) if self._verdicts_only else expit(logit)

    def relevance(self, query, text):
        return self(query, text, text)

    def rank(self, query, texts):
        """A stand-in for a weak judge that writes lists, which Flan-T5 itself cannot."""
        worths = self._worth[[self._place[text] for text in texts]]
        return np.argsort(-self._rng.normal(worths, self._noise)).tolist()


def recording():
    found = defaultdict(dict)
    with (RESULTS / "rag_lists_record.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            for shown, logit in (each.split(":") for each in row["logits"].split()):
                found[row["query"]][tuple(map(int, shown.split("-")))] = float(logit)
    return found


def replayed(case, setting, seeds=SEEDS, prior="first-stage"):
    recorded = recording()

    def rerank(topic, top_n, seed):
        judge = Replayed(topic, recorded[topic.id], seed, setting in ("verdicts", "lists"))
        scores = None if setting == "order only" else topic.scores
        strategy = "listwise" if setting == "lists" else "bias-aware"
        reranker = Reranker(judge, top_n, None, strategy, seed, prior=prior)
        return reranker.rerank(topic.query, topic.texts, scores)

    return {"setting": setting, **measured(*case, rerank, seeds)}


def replay():
    settings = "probabilities", "order only", "verdicts", "lists"
    return (replayed(case, setting) for setting, case in product(settings, TUNING))


def scorer():
    settings = "probabilities", "verdicts", "lists"
    return (replayed(case, setting, prior=SCORER) for setting, case in product(settings, TUNING))


SUITES = {"record": record, "replay": replay, "scorer": scorer}

if __name__ == "__main__":
    run_suite("rag_lists", SUITES)
