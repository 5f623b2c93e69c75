"""Draws the README's plot from results/live_dl.csv, beside published figures."""

import csv

from common import RESULTS

from prp_active.evaluation.plot import Point, draw_curves

# Calls, DL19 and DL20, for Flan-T5-large on BM25's top 100. docs/results.md has the sources.
PUBLISHED = {
    "pointwise yes/no": (100, 0.654, 0.615),
    "Mohajer": (232, 0.606, 0.572),
    "Setwise bubble sort": (461, 0.678, 0.624),
    "PRP bubble sort": (4084, 0.676, 0.639),
    "PRP, all pairs": (9900, 0.666, 0.622),
}
PANEL = "Flan-T5-large, BM25 top 100, TREC DL19 + DL20\n(our tuning sets; bars: 95% intervals)"

if __name__ == "__main__":
    with (RESULTS / "live_dl.csv").open(encoding="utf-8") as file:
        pooled = [row for row in csv.DictReader(file) if row["dataset"] == "pooled"]
    names = {"first stage": "BM25", "bias-aware": "prp-active (live)"}
    points = [
        Point(
            PANEL,
            names[row["strategy"]],
            *(float(row[key]) for key in ("calls", "value", "low", "high")),
        )
        for row in pooled
    ]
    points += [
        Point(PANEL, f"{name} (published)", calls, (43 * dl19 + 54 * dl20) / 97)
        for name, (calls, dl19, dl20) in PUBLISHED.items()
    ]
    draw_curves(points, "nDCG@10 over the 97 queries", RESULTS / "quality_per_call.png")
