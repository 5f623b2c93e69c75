"""Draws the docs' plots from the result files."""

import csv

from eval.common import RESULTS
from prp_active.evaluation.plot import Point, draw_curves

# Calls, DL19 and DL20, for Flan-T5-large on BM25's top 100. docs/results.md has the sources.
PUBLISHED = {
    "pointwise yes/no": (100, 0.654, 0.615),
    "yes/no + anchor, at best": (200, 0.695, 0.651),
    "Mohajer": (232, 0.606, 0.572),
    "Setwise bubble sort": (461, 0.678, 0.624),
    "PRP bubble sort": (4084, 0.676, 0.639),
    "PRP, all pairs": (9900, 0.666, 0.622),
}
BM25_DL19, BM25_DL20 = 0.5058, 0.4796


def read(name):
    with (RESULTS / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def headline():
    panel = "Flan-T5-large, BM25 top 100, TREC DL19 + DL20\n(our tuning sets; bars: 95% intervals)"
    names = {
        "first stage": "BM25",
        "10 calls": "prp-active, pairs (live)",
        "listwise, 4 calls": "prp-active, listwise (live)",
        "listwise, 10 calls": "prp-active, listwise (live)",
    }
    pooled = {
        r["set-up"]: r for r in read("live_dl") + read("live_listwise") if r["set"] == "pooled"
    }
    points = [
        Point(
            panel, name, *(float(pooled[setup][key]) for key in ("calls", "value", "low", "high"))
        )
        for setup, name in names.items()
    ]
    points += [
        Point(panel, f"{name} (published)", calls, (43 * dl19 + 54 * dl20) / 97)
        for name, (calls, dl19, dl20) in PUBLISHED.items()
    ]
    draw_curves(points, "nDCG@10 over the 97 queries", RESULTS / "quality_per_call.png")


def curves():
    points = []
    for direction in ("random", "both"):
        panel = f"Simulated; the sorts' direction: {direction}"
        points += [
            Point(panel, row["strategy"], float(row["calls"]), float(row["ndcg"]))
            for row in read("simulated_curves")
            if row["direction"] == direction
        ]
        points.append(Point(panel, "BM25", 0, (BM25_DL19 + BM25_DL20) / 2))
    draw_curves(points, "nDCG@10, DL19 and DL20", RESULTS / "simulated_curves.png")


if __name__ == "__main__":
    headline()
    curves()
