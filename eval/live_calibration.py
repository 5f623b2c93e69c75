"""Live, DL19: `calibrate` on the passages as they are, and with a random half of them padded.

With --ndcg it also reranks with and without a length correction, at 30 calls.
"""

import sys
import zlib
from dataclasses import replace

from common import MODEL, dataset, save

from prp_active import calibrate
from prp_active.cache import default_cache_path
from prp_active.evaluation import evaluate
from prp_active.judges import LocalJudge
from prp_active.labels import draw_pairs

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


def rows(with_ndcg):
    judge, cache, plain = LocalJudge(MODEL), default_cache_path(), dataset("dl19")
    for name, data in (("as it is", plain), ("half padded", padded(plain))):
        found = calibrate(judge, draw_pairs(data), cache=cache)
        row = {"passages": name, "findings": " ".join(found.findings)}
        corrections = {
            "none": {},
            "the profile": {"profile": found.profile},
            "length, forced": {"covariates": ["length"]},
        }
        for label, options in corrections.items() if with_ndcg else ():
            report = evaluate(data, judge, budgets=[30], cache=cache, **options)
            row[f"nDCG@10, correction: {label}"] = report.rows[1].value.mean
        yield row


if __name__ == "__main__":
    save("live_calibration", rows("--ndcg" in sys.argv))
