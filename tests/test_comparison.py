import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import Recorder, soft

from eval.mock_server import worth
from prp_active import JudgeError
from prp_active.cli import main
from prp_active.evaluation import Row, evaluate, load_dataset, tables
from prp_active.evaluation.metrics import interval
from prp_active.evaluation.recommendation import recommend
from prp_active.evaluation.rows import Cost


@pytest.fixture
def data(folder):
    return load_dataset(folder, folder / "first.run")


def oracle(query, texts):
    return [*map(worth, texts)]


@pytest.mark.parametrize("budgets", [[0], [0, 60]])
def test_the_prior_has_a_row_of_its_own(data, budgets):
    report = evaluate(data, soft, budgets=budgets, prior=oracle)
    first, prior, *ours = report.rows
    assert (prior.strategy, prior.cost.calls, len(ours)) == ("oracle alone", 0, len(budgets) - 1)
    assert prior.gain.mean == pytest.approx(1 - first.value.mean)
    assert [(row.baseline, row.gain.mean) for row in ours] == [("oracle alone", 0)] * len(ours)
    assert report.recommendations()[0].choice is prior


def test_a_prior_scores_each_query_once_for_all_rows(data):
    asked = []

    def paid(query, texts):
        asked.append(query)
        return oracle(query, texts)

    evaluate(data, soft, budgets=[2, 4], seeds=[0, 1], prior=paid)
    assert sorted(asked) == sorted(topic.query for topic in data.topics)


def test_a_row_that_its_judge_failed_is_named(data):
    def judge(query, first, second):
        return None if query == "pumps 3" else soft(query, first, second)

    with pytest.raises(JudgeError, match=r"^bias-aware, budget 9: "):
        evaluate(data, judge, budgets=[9])
    said = evaluate(data, judge, budgets=[9], on_error="keep").conclusion()
    assert "bias-aware, budget 9 may be underrated: the judge fell short in 1 of 12" in said


def test_a_finished_run_that_misses_queries_is_flagged(data):
    whole = {topic.id: topic.doc_ids for topic in data.topics}
    runs = {"whole": whole, "partial": whole | {"3": [], "4": ["other"]}}
    (note,) = evaluate(data, soft, budgets=[0], finished_runs=runs).notes
    assert note.startswith("partial has none of the candidates of 2 of 12 queries, such as 3.")


def test_alternatives_take_neither_our_prior_nor_our_budget(data):
    others = {"alternatives": ["heapsort", oracle], "budgets": [5]}
    beside = evaluate(data, soft, prior=oracle, **others).rows
    (alone,) = evaluate(data, soft, strategies=["heapsort"]).rows[1:]
    names = ["first stage", "oracle alone", "bias-aware, budget 5", "heapsort"]
    assert [row.name for row in beside] == names
    assert (beside[-1].cost.calls, beside[-1].gain) == (alone.cost.calls, alone.gain)


def test_the_usual_alternatives_and_a_finished_run(server, folder, capsys):
    Path("=theirs.run").write_text((folder / "first.run").read_text())
    rows = "--alternatives", "--finished-run", "=theirs.run", "--limit", "3", "--output", "out"
    assert main(["eval", str(folder), "--run", "=theirs.run", "--judge", "openai:m", *rows]) == 0
    found = {row["strategy"]: row for row in json.loads(Path("out/summary.json").read_text())}
    usual = "ms-marco-MiniLM-L6-v2", "pointwise", "sliding-window"
    assert [*found] == ["first stage", "bias-aware", *usual, "=theirs"]
    assert [found[name]["calls"] for name in usual[:2]] == [0, 12]
    assert (found["=theirs"]["gain"], found["=theirs"]["tokens"]) == (0, None)
    assert "Too few queries to tell" in capsys.readouterr().out.splitlines()[-1]
    with open("out/pairs.csv") as file:
        pairs = [*csv.DictReader(file)]
    assert (len(pairs), pairs[-1]["row"]) == (15, "'=theirs")


def test_any_two_rows_are_tested_as_pairs(data):
    _, few, many = evaluate(data, soft, budgets=[4, 30], top_n=3).rows
    expected = stats.ttest_rel([*many.per_query.values()], [*few.per_query.values()])
    assert many.against(few).p_value == pytest.approx(expected.pvalue)
    assert many.against(few).gain.mean == pytest.approx(many.value.mean - few.value.mean)
    assert many.measure == "nDCG@3"
    with pytest.raises(ValueError, match="same queries and measure"):
        many.against(evaluate(data, soft, budgets=[0]).rows[0])


def test_contenders_need_names_of_their_own(data, folder):
    judge, run = Recorder(), folder / "first.run"
    with pytest.raises(ValueError, match="two contenders are called first"):
        evaluate(data, judge, finished_runs=[run, folder / "qrels/../first.run"])
    with pytest.raises(ValueError, match="two contenders are called first stage"):
        evaluate(data, judge, finished_runs={"first stage": run})
    assert not judge.asked


def rows_of(queries, noise, *contenders):
    """Each is a name, its true gain and its tokens. Noise sums to 0, so that gains are exact."""
    rng, rows = np.random.default_rng(0), []
    for name, gain, tokens in [("first stage", 0, 0), *contenders]:
        errors = rng.normal(0, noise, queries)
        values = 0.5 + gain + errors - errors.mean()
        kind = name if name in ("first stage", "scorer", "finished run") else "judge"
        cost = Cost(calls=tokens / 100, tokens=tokens, seconds=name != "first stage")
        figures = interval(values), interval(values), 1, cost, dict(enumerate(values))
        rows.append(Row("d", "f", name, None, "nDCG@10", *figures, kind))
    return rows


@pytest.mark.parametrize(
    ("contenders", "advice"),
    [
        ([("dear", 0.005, 900)], "do not rerank"),
        ([("dear", -0.1, 900)], "do not rerank"),
        ([("dear", 0.105, 900), ("cheap", 0.1, 200)], "use cheap (2 calls and 200 tokens"),
        ([("cheap", 0.1, 100)], "use cheap (1 call and 100 tokens"),
        ([("dear", 0.2, 900), ("cheap", 0.1, 200)], "use dear"),
        ([("cheap", 0.105, 200), ("scorer", 0.1, 0)], "use scorer, with no judge"),
        ([("finished run", 0.105, 0), ("dear", 0.1, 900)], "use dear"),
        ([("finished run", 0.2, 0), ("dear", 0.1, 900)], "use what made finished run"),
    ],
)
def test_the_cheapest_that_is_not_measurably_worse(contenders, advice):
    found = recommend(rows_of(100, 0.05, *contenders))
    assert found.is_decided
    assert str(found).startswith(f"Recommendation: {advice}")


def test_money_is_shown_only_where_there_is_a_price():
    def columns(rows):
        return [str(column.header) for column in next(tables.costs(rows)).columns]

    first, ours = rows_of(100, 0.05, ("ours", 0.1, 900))
    priced = replace(ours, cost=ours.cost._replace(money=0.002))
    assert columns([first, priced]) == [*columns([first, ours]), "money"]
    assert "1,000 queries cost 2.00" in recommend([first, priced]).text


def test_of_rows_that_cost_the_same_the_better_is_chosen():
    rows = rows_of(100, 0.05, ("finished run", 0.1, 0), ("finished run", 0.105, 0))
    assert recommend(rows).choice is rows[2]


@pytest.mark.parametrize(
    ("queries", "noise", "gain", "words"),
    [
        (5, 0.01, 0.3, "Too few queries to tell"),
        (20, 0.2, 0.05, "Too few queries to tell: about"),
        (50, 0, 0, "No recommendation"),
    ],
)
def test_an_evaluation_that_cannot_tell_says_so(queries, noise, gain, words):
    found = recommend(rows_of(queries, noise, ("ours", gain, 900)))
    assert not found.is_decided
    assert str(found).startswith(words)
