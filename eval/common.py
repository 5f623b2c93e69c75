"""What the experiments share: where data, answers and results are kept."""

import csv
import os
import sys
from pathlib import Path

from prp_active.engine.cache import AnswerCache, default_cache_path
from prp_active.evaluation.data import load_dataset
from prp_active.evaluation.metrics import interval, paired_p_value

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "results"
BENCHMARKS = Path(os.environ.get("PRP_ACTIVE_BENCHMARKS", HERE.parent.parent / "shared"))
MODEL = "google/flan-t5-large"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def benchmark(kind, name):
    """A set's folder, in "data" or "judges"."""
    folder = BENCHMARKS / kind / name
    if not folder.is_dir():
        sys.exit(f"{folder} is missing; run `python -m eval build`, or set PRP_ACTIVE_BENCHMARKS")
    return folder


def dataset(name, run="bm25", limit=None, depth=100):
    folder = benchmark("data", name)
    return load_dataset(folder, folder / f"{run}.run", limit=limit, depth=depth)


def answer_cache():
    return AnswerCache(default_cache_path())


def with_interval(name, values):
    """Columns for a mean over queries and its 95% interval, named as `prp-active eval` does."""
    prefix = "" if name == "value" else f"{name}_"
    return dict(zip((name, f"{prefix}low", f"{prefix}high"), interval(values), strict=True))


def with_gain(before, after):
    """Columns for the queries' values after reranking, and their paired gain."""
    return {
        **with_interval("value", after),
        **with_interval("gain", after - before),
        "p_value": paired_p_value(after - before),
    }


def save(name, rows):
    """Print rows as they come, and write them to results/NAME.csv."""
    kept = []
    for row in rows:
        kept.append({key: round(v, 4) if isinstance(v, float) else v for key, v in row.items()})
        print(", ".join(f"{key}={value}" for key, value in kept[-1].items()), flush=True)
    RESULTS.mkdir(exist_ok=True)
    with (RESULTS / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        columns = dict.fromkeys(key for row in kept for key in row)
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(kept)
    return kept


def run_suite(script, suites):
    """Save the rows of the suite that the command line names."""
    if len(sys.argv) != 2 or sys.argv[1] not in suites:
        sys.exit(f"name a suite: {', '.join(suites)}")
    save(f"{script}_{sys.argv[1]}", suites[sys.argv[1]]())
