"""Which passages get a grade, and what the others count as."""

import random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import soft
from test_grading import write_log

from eval.quality.grader_agreement import agreement
from prp_active.evaluation import evaluate, load_log
from prp_active.evaluation.pooling import imputations, pool


def test_grades_go_where_contenders_differ():
    assert pool([["a", "b", "c"], ["a", "d", "b"]]) == ["d", "c", "b", "a"]


@given(st.lists(st.permutations("abcdefgh").map(lambda docs: docs[:4]), min_size=2, max_size=5))
def test_the_pool_ignores_the_order_and_the_copies_of_contenders(leaders):
    assert pool(leaders) == pool([*reversed(leaders), leaders[0], leaders[0]])


def test_an_ungraded_passage_counts_as_the_graded_do_on_average():
    versions = [*imputations({"q": {"a": 0, "b": 3, "c": 3, "d": 0}}, {"q": [*"abcdxy"]})]
    means = {doc: np.mean([each["q"][doc] for each in versions]) for doc in "abxy"}
    assert means == {"a": 0, "b": 3, "x": 1.5, "y": 1.5}


def test_a_lone_contender_is_not_punished_for_ungraded_passages():
    queries = [str(at) for at in range(60)]
    docs = [f"d{at}" for at in range(20)]
    found = [{"id": doc, "text": doc} for doc in docs]
    data = load_log(write_log(*({"id": key, "query": key, "passages": found} for key in queries)))
    runs = {f"alike {at}": dict.fromkeys(queries, docs[at:10] + docs[:at]) for at in (1, 2, 3)}
    *_, lone = evaluate(
        data,
        soft,
        budgets=[0],
        finished_runs=runs | {"lone": dict.fromkeys(queries, docs[10:])},
        grader=lambda query, text: random.Random(f"{query} {text}").randrange(4),
        grader_budget=8,
    ).rows
    assert lone.gain.low < 0 < lone.gain.high


def test_thirty_grades_order_systems_nearly_as_all_of_them_do(benchmarks):
    every, thirty, _ = (row["tau"] for row in agreement("dl19", budgets=[30]))
    assert round(every, 2) == 0.81
    assert thirty >= every - 0.05
