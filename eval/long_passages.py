"""Live, SciFact: the best-matching part of a long passage against its first tokens.

Each query's relevant abstract meets the best irrelevant one that BM25 found. The direction
alternates, so position bias cancels in the mean.
"""

import numpy as np
from common import MODEL, answer_cache, dataset, save
from scipy import stats

from prp_active.engine.asking import compare
from prp_active.judges.local import LocalJudge
from prp_active.judges.prompts import defuse

QUERIES = 130


class TailCutter(LocalJudge):
    def show(self, query, text, setting=None):
        words = defuse(text).split()
        sizes = np.cumsum([*map(self.count_tokens, words)])
        return " ".join(words[: np.searchsorted(sizes, self.passage_tokens, "right")])


def pairs():
    data = dataset("scifact", limit=QUERIES)
    for topic in data.topics:
        grades = [data.qrels[topic.id].get(doc, 0) for doc in topic.doc_ids]
        if any(grades):
            yield topic.query, topic.texts[np.argmax(grades)], topic.texts[grades.index(0)]


def rows():
    found = list(pairs())
    sides = np.resize([1, -1], len(found))
    shown = [(query, *texts[::side]) for (query, *texts), side in zip(found, sides, strict=True)]
    margins = {}
    for name, judge in {"tail cut": TailCutter(MODEL), "best part": LocalJudge(MODEL)}.items():
        logits = np.array([evidence.logit for evidence in compare(judge, shown, answer_cache())])
        margins[name] = sides * (logits - logits.mean())
        row = {"shown": name, "pairs": len(found), "accuracy": float((margins[name] > 0).mean())}
        row["mean margin"] = float(margins[name].mean())
        if len(margins) == 2:
            row["p (paired, margins)"] = float(stats.ttest_rel(*margins.values()).pvalue)
        yield row


if __name__ == "__main__":
    save("long_passages", rows())
