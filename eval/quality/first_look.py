"""Live: shorter excerpts in the earlier rounds, against full ones throughout. Top 5 of 20.

Only queries with an answer among the candidates are used. Run: python -m eval first_look
"""

from unittest import mock

import ir_measures
import numpy as np

from eval.common import MODEL, answer_cache, dataset, save, with_interval
from prp_active import Reranker
from prp_active.engine import driver
from prp_active.evaluation.metrics import per_query
from prp_active.judges import LocalJudge

QUERIES, FULL = 8, 512
# The most tokens of a passage, by round.
SCHEDULES = {"full": [FULL], "short first": [96, 256, FULL]}


def rerank(reranker, topic, schedule):
    class ByRound(driver.Driver):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self._presenter.most_tokens = schedule[0]

        def _open_round(self, asked):
            requests = super()._open_round(asked)
            self._presenter.most_tokens = schedule[min(self._rounds, len(schedule) - 1)]
            return requests

    with mock.patch("prp_active.reranker.Driver", ByRound):
        return reranker.rerank(topic.query, topic.texts, topic.scores)


def rows():
    reranker = Reranker(LocalJudge(MODEL, passage_tokens=FULL), 5, cache=answer_cache().path)
    for name in ("financebench", "chunking-eval"):
        data = dataset(name, depth=20)
        topics = [one for one in data.topics if any(map(data.qrels[one.id].get, one.doc_ids))]
        topics = topics[:: len(topics) // QUERIES][:QUERIES]
        qrels, full = {topic.id: data.qrels[topic.id] for topic in topics}, None
        for label, schedule in SCHEDULES.items():
            results = [rerank(reranker, topic, schedule) for topic in topics]
            run = {
                topic.id: [topic.doc_ids[index] for index in result.order]
                for topic, result in zip(topics, results, strict=True)
            }
            values = per_query(ir_measures.nDCG @ 5, qrels, run)
            full = values if full is None else full
            tokens = float(np.mean([result.tokens for result in results]))
            row = {"set": name, "excerpts": label, "queries": len(topics), "tokens": tokens}
            yield row | {"nDCG@5": float(values.mean()), **with_interval("change", values - full)}


if __name__ == "__main__":
    save("first_look", rows())
