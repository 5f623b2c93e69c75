import json
import os
import shutil
import subprocess
import sys

import ir_datasets
import ir_measures
import numpy as np
import pytest
from ir_datasets.formats import GenericScoredDoc
from scipy import stats
from support import Rater, soft

from eval.common import dataset
from prp_active.evaluation import evaluate, load_dataset
from prp_active.evaluation.data import SHORT_NAMES
from prp_active.evaluation.metrics import interval, paired_p_value, parse_measure


@pytest.mark.parametrize(("name", "expected"), [("dl19", 0.5058), ("dl20", 0.4796)])
def test_the_published_first_stage(benchmarks, name, expected):
    (row,) = evaluate(dataset(name), soft, budgets=[0]).rows
    assert round(row.value.mean, 4) == expected


def test_real_ir_datasets_with_bm25_built_on_the_spot(benchmarks, tmp_path):
    (tmp_path / "beir/nfcorpus").mkdir(parents=True)
    shutil.copy(benchmarks / "data/beir-nfcorpus.zip", tmp_path / "beir/nfcorpus/source.zip")
    command = [
        sys.executable,
        "-m",
        "prp_active",
        "eval",
        "nfcorpus",
        "--budget",
        "0",
        "--json",
        "--no-cache",
    ]
    done = subprocess.run(
        command, env={**os.environ, "IR_DATASETS_HOME": str(tmp_path)}, capture_output=True
    )
    (row,) = json.loads(done.stdout)
    assert (row["queries"], row["value"]) == (323, pytest.approx(0.32, abs=0.005))


def test_every_short_name_is_an_ir_datasets_id():
    assert set(SHORT_NAMES.values()) <= set(ir_datasets.registry)


def test_unranked_scoreddocs_are_ranked_without_reading_the_corpus(tmp_path, monkeypatch):
    contents = {
        "docs": "1\tcats purr\n2\twater pumps\n3\tpumps\n",
        "queries": "q\tpumps\n",
        "qrels": "q 0 2 1\n",
    }
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    made = ir_datasets.create_dataset(*(str(tmp_path / name) for name in contents))
    made.docs_store().build()
    made.has_scoreddocs = lambda: True
    made.scoreddocs_iter = lambda: [GenericScoredDoc("q", doc, 0.0) for doc in "12"]
    made.docs_iter = None
    monkeypatch.setattr(ir_datasets, "load", {SHORT_NAMES["dl19"]: made}.get)
    loaded = load_dataset("dl19")
    assert loaded.topics[0].doc_ids == ["2", "1"]
    assert "approximate" in loaded.first_stage


def test_a_query_without_candidates_scores_zero(folder):
    run = folder / "first.run"
    run.write_text("".join(run.read_text().splitlines(keepends=True)[12:]))
    row = evaluate(load_dataset(folder, run, limit=2), soft, budgets=[60]).rows[1]
    assert row.per_query == {"0": 0, "1": pytest.approx(1)}


def test_what_min_relevance_leaves_out_is_not_retrieved(folder):
    data = load_dataset(folder, folder / "first.run", limit=2)
    # The judge gives this much to the worths 9, 10 and 11: just the relevant passages.
    report = evaluate(
        data, Rater(), strategies=["hybrid"], budgets=[60], measures=["SetP"], min_relevance=0.985
    )
    assert [row.value.mean for row in report.rows] == [0.25, 1]


def test_a_run_for_another_corpus(folder):
    (folder / "other.run").write_text("0 Q0 x9 1 2 tag")
    with pytest.raises(ValueError, match="document x9 is not in the corpus"):
        load_dataset(folder, folder / "other.run")


def test_statistics_agree_with_the_t_distribution():
    gains = np.random.default_rng(0).normal(0.2, 1, 80)
    mean, error = gains.mean(), gains.std(ddof=1) / np.sqrt(80)
    assert paired_p_value(gains) == pytest.approx(2 * stats.t.sf(mean / error, 79))
    assert interval(gains) == pytest.approx((mean, mean - 2 * error, mean + 2 * error), abs=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("gains", "p_value"), [([0.3], 1), ([0.0] * 5, 1), ([0.3] * 5, 0)])
def test_statistics_of_gains_with_no_spread(gains, p_value):
    assert paired_p_value(np.array(gains)) == p_value
    assert interval(np.array(gains)) == pytest.approx([gains[0]] * 3)


@pytest.mark.parametrize(
    "measure",
    [
        ir_measures.SetP,
        ir_measures.nDCG @ 10,
        ir_measures.RR(rel=2) @ 10,
        ir_measures.nDCG(dcg="exp-log2", judged_only=True) @ 5,
        ir_measures.nDCG(gains={1: 0, 2: 5}) @ 3,
        ir_measures.IPrec @ 0.5,
    ],
    ids=str,
)
def test_a_measure_is_read_as_ir_measures_prints_it(measure):
    assert parse_measure(f" {measure} ") == measure


@pytest.mark.parametrize("name", ["", "nDCG@", "nDCG@k", "RR(2)", "RR(level=2)", "P", "os.sep"])
def test_a_bad_measure_is_named(name):
    with pytest.raises(ValueError, match="unknown measure"):
        parse_measure(name)
