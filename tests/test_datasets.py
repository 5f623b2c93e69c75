"""Data sets: their first stage, and files that do not belong together."""

import csv
import gzip
import json
import random
import tracemalloc
from pathlib import Path

import bm25s
import ir_datasets
import pytest
from ir_datasets.formats import GenericScoredDoc

from prp_active.cli import main
from prp_active.evaluation import first_stage, load_dataset


def data_set(name="set", corpus="a\twater pumps\nb\tcats", queries="q\tpumps", qrels="q a 1"):
    Path(name).mkdir()
    for stem, text in {"corpus": corpus, "queries": queries, "qrels": qrels}.items():
        Path(name, f"{stem}.tsv").write_text(text, encoding="utf-8")
    return name


def first_stage_value(capsys, *arguments):
    assert main(["eval", *map(str, arguments), "--budget", "0", "--json", "--no-cache"]) == 0
    return json.loads(capsys.readouterr().out)[0]["value"]


@pytest.mark.parametrize(
    ("query", "relevant", "other"),
    [
        ("水泵如何工作", "离心水泵靠叶轮工作。", "猫喜欢睡觉。"),
        ("ポンプの仕組み", "このポンプは水を送る。", "猫が寝る。"),
        ("ปั๊มน้ำ", "ปั๊มน้ำทำงานอย่างไร", "แมว"),
        ("पानी", "पानी ठंडा है", "पान"),
        ("Pumping", "the pumps", "the cats"),
    ],
)
def test_bm25_in_any_script(query, relevant, other):
    name = data_set(corpus=f"b\t{other}\na\t{relevant}", queries=f"q\t{query}")
    assert load_dataset(name).topics[0].doc_ids[0] == "a"


def test_bm25_on_a_chinese_corpus(benchmarks, capsys):
    assert first_stage_value(capsys, benchmarks / "data/xquad-zh") == pytest.approx(0.968, abs=0.01)


def test_ids_with_commas(benchmarks, capsys):
    folder = benchmarks / "data/dbpedia-40"
    assert round(first_stage_value(capsys, folder, "--run", folder / "bm25.run"), 4) == 0.3503


def random_corpus(size):
    rng, words = random.Random(0), [f"w{n}" for n in range(40)]
    return ((str(n), " ".join(rng.choices(words, k=rng.randint(1, 30)))) for n in range(size))


def test_bm25_in_batches_agrees_with_bm25s(monkeypatch):
    monkeypatch.setattr(first_stage, "_BATCH", 7)
    reference = bm25s.BM25(k1=0.9, b=0.4)
    reference.index([text.split() for _, text in random_corpus(60)], show_progress=False)
    queries = {"1": "w1 w2 w2", "2": "w30 absent"}
    for key, hits in first_stage.search_corpus(queries, random_corpus(60), 10).items():
        expected = reference.get_scores(queries[key].split())
        assert [*hits.values()] == pytest.approx(sorted(expected, reverse=True)[:10], rel=1e-5)
        assert [*hits.values()] == pytest.approx([expected[int(doc)] for doc in hits], rel=1e-5)


def test_memory_does_not_grow_with_the_corpus(monkeypatch):
    monkeypatch.setattr(first_stage, "_BATCH", 200)

    def peak(size):
        corpus = "\n".join(map("\t".join, random_corpus(size)))
        name = data_set(f"set-{size}", corpus, "q\tw1 w2", "q 1 1")
        tracemalloc.start()
        try:
            load_dataset(name, depth=5)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)  # Imports.
    assert peak(6000) < 1.3 * peak(600)


@pytest.mark.parametrize("name", ["arguana", "ArguAna", "debates"])
def test_a_query_never_retrieves_itself_whatever_the_folder_is_called(name):
    corpus = "q\tWater. Pumps are good\na\tpumps are bad"
    assert load_dataset(data_set(name, corpus, "q\tPumps are good"), depth=1).topics[0].doc_ids == [
        "a"
    ]


@pytest.mark.parametrize("name", ["quora", "cranfield"])
def test_a_document_that_only_shares_the_querys_id_stays(name):
    loaded = load_dataset(data_set(name, "q\tpumps move water\na\tbig old water pumps"))
    assert loaded.topics[0].doc_ids == ["q", "a"]


def test_a_supplied_ranking_is_used(monkeypatch):
    folder = Path(data_set(qrels="q 0 a 1"))
    made = ir_datasets.create_dataset(
        *(str(folder / f"{stem}.tsv") for stem in ("corpus", "queries", "qrels"))
    )
    made.has_scoreddocs = lambda: True
    made.scoreddocs_iter = lambda: [GenericScoredDoc("q", "a", 1), GenericScoredDoc("q", "b", 2)]
    monkeypatch.setattr(ir_datasets, "load", lambda name: made)
    loaded = load_dataset("msmarco-passage-v2/trec-dl-2021/judged")
    assert (loaded.topics[0].doc_ids, loaded.topics[0].scores) == (["b", "a"], [2, 1])
    assert loaded.first_stage == "supplied ranking"


@pytest.mark.parametrize(
    ("changed", "run", "message"),
    [
        ({"qrels": "q doc-a 1"}, None, "ids such as 'doc-a', and the corpus such as 'a'"),
        ({"qrels": "q A 1\nq b 0"}, "q a 1\nq b 2", "none of the qrels' relevant documents"),
        ({"qrels": "q a 0"}, None, "no grade above 0"),
        ({"queries": "q\t"}, "q a 1", "query q has no text"),
        ({"queries": "q\tPumpen"}, None, "finds nothing for any query"),
        ({}, "q a 1\nq x 2", "lacks 1 of the 2 retrieved; is the run for another corpus"),
        ({}, "7 a 1", "ids such as '7', and they such as 'q'"),
        ({}, "query-id\tcorpus-id\tscore\nq\ta\t1", "holds this data set's qrels"),
    ],
)
def test_files_that_do_not_belong_together(changed, run, message, capsys):
    Path("first.run").write_text(run or "")
    given = ["--run", "first.run"] if run else []
    assert main(["eval", data_set(**changed), *given, "--budget", "0"]) == 1
    assert message in capsys.readouterr().err


def test_a_run_that_misses_is_scored_with_a_warning(caplog):
    Path("first.run").write_text("q b 1")
    load_dataset(data_set(queries="q\tpumps\nr\twater", qrels="q a 1\nr a 1"), "first.run")
    assert "nothing for 1 of the 2 queries" in caplog.text
    assert "retrieves nothing that is relevant" in caplog.text


def test_spreadsheets_and_gzip_give_the_same_data_set(folder):
    clean = load_dataset(folder, folder / "first.run")
    for stem in ("corpus", "queries"):
        records = [*map(json.loads, (folder / f"{stem}.jsonl").read_text().splitlines())]
        (folder / f"{stem}.jsonl").unlink()
        with gzip.open(folder / f"{stem.title()}.CSV.gz", "wt", encoding="utf-8-sig") as file:
            rows = [["An export"], [], ["ID", "Text"], *([r["_id"], r["text"]] for r in records)]
            csv.writer(file, delimiter=";").writerows(rows)
    backwards = (folder / "first.run").read_bytes().splitlines()[::-1]
    Path("first.run.gz").write_bytes(gzip.compress(b"\r\n".join(backwards)))
    saved = load_dataset(folder, "first.run.gz")
    assert (saved.topics, saved.qrels, saved.label) == (clean.topics, clean.qrels, clean.label)
