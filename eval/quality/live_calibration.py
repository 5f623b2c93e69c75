"""Live, DL19: `calibrate`, then reranking with and without a length correction.

It runs on the passages as they are, and with a random half of them padded.
"""

import zlib
from dataclasses import replace

import numpy as np
from scipy import stats

from eval.common import MODEL, answer_cache, dataset, save, with_interval
from prp_active import calibrate
from prp_active.calibration.labels import draw_pairs
from prp_active.engine.asking import compare
from prp_active.engine.cache import default_cache_path
from prp_active.evaluation import evaluate
from prp_active.judges import LocalJudge

BUDGET = 10
PADDING = (
    " This is a subject with many sides, and there is a great deal more that could be said about"
    " it. Readers who would like further detail will find it well worth their time to look."
)


def padded(data):
    def pad(text):
        return text + PADDING * (zlib.crc32(text.encode()) % 2)

    return replace(
        data, topics=[replace(each, texts=[*map(pad, each.texts)]) for each in data.topics]
    )


def margins(judge, pairs):
    """The judge's logit for each better passage, averaged over both directions."""
    shown = [each for pair in pairs for each in pair.both_ways()]
    logits = np.array([evidence.logit for evidence in compare(judge, shown, answer_cache())])
    return (logits[::2] - logits[1::2]) / 2


def padding_effect(judge, plain_pairs, padded_pairs):
    """What padding really does to the same pairs: the bias that the bias test looks for."""
    sides = [pair.better.endswith(PADDING) - pair.worse.endswith(PADDING) for pair in padded_pairs]
    fit = stats.linregress(sides, margins(judge, padded_pairs) - margins(judge, plain_pairs))
    return {"padding's logits": float(fit.slope), "their error": float(fit.stderr)}


def rows():
    judge, cache, plain = LocalJudge(MODEL), default_cache_path(), dataset("dl19")
    for name, data in (("as it is", plain), ("half padded", padded(plain))):
        pairs = draw_pairs(data)
        found = calibrate(judge, pairs, cache=cache)
        without, corrected = (
            evaluate(data, judge, budgets=[BUDGET], cache=cache, covariates=covariates).rows[1]
            for covariates in ([], ["length"])
        )
        change = np.subtract([*corrected.per_query.values()], [*without.per_query.values()])
        yield {
            "passages": name,
            "calls": BUDGET,
            "nDCG@10": without.value.mean,
            "nDCG@10, corrected": corrected.value.mean,
            **with_interval("change", change),
            **({} if data is plain else padding_effect(judge, draw_pairs(plain), pairs)),
            "findings": " ".join(found.findings),
        }


if __name__ == "__main__":
    save("live_calibration", rows())
