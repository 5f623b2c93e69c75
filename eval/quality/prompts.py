"""Live, DL19 (a tuning set): how well each wording's logit picks the better-graded passage."""

import numpy as np

from eval.common import MODEL, answer_cache, dataset, save
from prp_active.calibration.labels import draw_pairs
from prp_active.engine.asking import compare
from prp_active.judges import LocalJudge

PASSAGES = "Passage A: {first}\n\nPassage B: {second}\n\n"
PROMPTS = {
    "question first (the default)": None,
    "query first, question last": "Query: {query}\n\n"
    + PASSAGES
    + "Which passage is more relevant to the query? {reply}",
    "passages first": PASSAGES + "Which passage is more relevant to the query {query}? {reply}",
}


def rows():
    pairs = draw_pairs(dataset("dl19"), 120)
    sides = np.resize([1, -1], len(pairs))
    shown = [(pair.query, *pair[1:3][::side]) for pair, side in zip(pairs, sides, strict=True)]
    judges = {name: LocalJudge(MODEL, prompt=prompt) for name, prompt in PROMPTS.items()}
    for name, judge in judges.items():
        logits = np.array([evidence.logit for evidence in compare(judge, shown, answer_cache())])
        yield {
            "prompt": name,
            "pairs": len(pairs),
            "accuracy": float(np.mean(sides * (logits - logits.mean()) > 0)),
            "correlation": float(np.corrcoef(sides, logits)[0, 1]),
            "position bias": float(logits.mean()),
        }


if __name__ == "__main__":
    save("prompts", rows())
