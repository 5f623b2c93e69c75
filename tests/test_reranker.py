import asyncio
import copy
import math
import pickle
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Rater, Recorder, best, passages, soft

from prp_active import JudgeError, Reranker
from prp_active.judges import CallFailed, Judge
from prp_active.strategies import BY_NAME

TEXTS = st.lists(
    st.sampled_from(["", " ", "x", "泵的保修", *passages(12)]) | st.text(max_size=8), max_size=20
)


class Erratic:
    """Answers at random, but the same way each time."""

    def __init__(self):
        self.asked = []

    def __call__(self, query, *texts):
        self.asked.append(texts)
        rng = random.Random(ascii(texts))
        return rng.choice([0, 1, 0.5, None, math.nan, 1e-300, rng.random(), rng.random()])

    relevance = __call__

    def rank(self, query, texts):
        self.asked.append(tuple(texts))
        rng = random.Random(ascii(texts))
        return rng.choices(range(-1, len(texts) + 1), k=rng.randrange(2 * len(texts)))


@pytest.mark.parametrize("strategy", BY_NAME)
@given(texts=TEXTS, top_n=st.integers(1, 25), budget=st.none() | st.integers(0, 60), data=st.data())
def test_invariants(strategy, texts, top_n, budget, data):
    finite = st.floats(allow_nan=False, allow_infinity=False)
    scores = data.draw(st.none() | st.lists(finite, min_size=len(texts), max_size=len(texts)))
    judge, before = Erratic(), list(texts)
    reranker = Reranker(judge, top_n, budget, strategy, on_error="keep")
    result = reranker.rerank("q", texts, scores)

    assert texts == before
    assert sorted(result.order) == list(range(len(texts)))
    assert [(hit.index, hit.text) for hit in result.hits] == [
        (i, texts[i]) for i in result.order[:top_n]
    ]
    values = [hit.score for hit in result.hits]
    assert all(type(value) is float and 0 <= value <= 1 for value in values)
    assert values == sorted(set(values), reverse=True)
    assert result.calls == len(judge.asked) == len(set(judge.asked))
    assert sorted(call.texts for call in result.trace) == sorted(judge.asked)
    assert all(call.texts == tuple(texts[i] for i in call.shown) for call in result.trace)
    assert all((call.answer is None) == bool(call.lost) for call in result.trace)
    assert budget is None or result.calls <= budget
    assert all(len({text.strip() for text in asked} - {""}) == len(asked) for asked in judge.asked)
    again = asyncio.run(reranker.arerank("q", texts, scores))
    assert replace(again, seconds=0, error=None) == replace(result, seconds=0, error=None)


def test_direction_is_a_fair_coin_that_follows_the_seed():
    texts, asked = passages(30), {}
    for seed in (0, 1):
        judge = Recorder()
        Reranker(judge, strategy="allpairs", seed=seed).rerank("q", texts)
        asked[seed] = set(judge.asked)
        assert len({frozenset(pair) for pair in judge.asked}) == len(judge.asked) == 435
        assert 180 < sum(texts.index(a) < texts.index(b) for a, b in judge.asked) < 255
    assert asked[0] != asked[1]


@pytest.mark.parametrize("texts", [[], ["one"], ["same", "same ", ""]])
def test_nothing_to_compare_needs_no_call(texts):
    result = Reranker(Recorder()).rerank("q", texts)
    assert (result.order, result.calls) == (list(range(len(texts))), 0)
    assert result.stop_reason == "nothing to rank"


def test_a_copy_never_displaces_a_distinct_passage_and_blanks_go_last():
    texts = ["", "worth=1", "worth=9", "worth=5", "worth=9"]
    assert Reranker(soft).rerank("q", texts).order == [2, 3, 1, 4, 0]
    hits = Reranker(soft, 3).rerank("q", [f"worth={value}" for value in (9, 5, 9, 1, 9)]).hits
    assert [hit.index for hit in hits] == [0, 1, 3]
    assert Reranker(soft, budget=0).rerank("q", texts).order == [0, 1, 2, 3, 4]


def test_a_long_list_keeps_its_tail_in_order():
    result = Reranker(soft, budget=30).rerank("q", passages(3000))
    assert sorted(result.order[:200]) == list(range(200))
    assert result.order[200:] == list(range(200, 3000))


def test_numpy_inputs_and_progress():
    texts, seen = passages(6), []
    result = Reranker(soft, np.int64(2), np.int64(12)).rerank(
        "q",
        np.array(texts),
        np.arange(6, dtype=np.float32),
        on_progress=lambda *at: seen.append(at),
    )
    assert result.order[:2] == best(texts, 2)
    assert seen == [(done + 1, 12) for done in range(result.calls)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((" ", ["a"]), "query is empty"),
        ((None, ["a"]), "query must be a string"),
        (("q" * 10_000_001, ["a"]), "limit is 10,000,000"),
        (("q", "a passage"), "list of strings, not a str"),
        (("q", ["a", None]), r"texts\[1\] is a NoneType"),
        (("q", ["a"] * 50_001), "more than 50,000"),
        (("q", ["a" * 1_000_001]), "split it into chunks"),
        (("q", ["a", "b"], [1.0]), "1 scores for 2 texts"),
        (("q", ["a", "b"], ["1", "2"]), r"scores\[0\] is a str"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Reranker(soft, on_error="keep").rerank(*arguments)


@pytest.mark.parametrize(
    "call", [{"metadata": ["one"]}, {"metadata": [{}, {}]}, {"metadata": "ab"}, {"unreadable": [2]}]
)
def test_bad_call_options(call):
    with pytest.raises(ValueError, match=f"{next(iter(call))} must"):
        Reranker(soft).rerank("q", ["a", "b"], **call)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": -1}, "budget must be 0 or more"),
        ({"budget": 2.5}, "whole number"),
        ({"top_n": 0}, "top_n must be 1 or more"),
        ({"timeout": 0}, "timeout must be"),
        ({"strategy": "best"}, "choose from bias-aware"),
        ({"judge": "gpt-4"}, "openai:MODEL"),
        ({"judge": 3}, "cannot be a judge"),
        ({"on_error": "ignore"}, "raise, keep"),
        ({"criterion": "newer"}, "takes no criterion"),
        ({"judge": "openai:m", "prompt": "{first}"}, "{second}"),
        ({"covariates": ["size"]}, "length, formatting"),
        ({"min_relevance": 0.5, "judge": Rater(), "strategy": "pac"}, "the default strategy"),
        ({"min_relevance": 0.5}, "a judge that can rate"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Reranker(**{"judge": soft, **options})


def test_a_broken_function_raises_with_its_cause():
    with pytest.raises(JudgeError, match="ZeroDivisionError") as raised:
        Reranker(lambda *_: 1 / 0).rerank("q", passages(30))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    with pytest.raises(JudgeError, match="not a probability"):
        Reranker(lambda *_: 3.2).rerank("q", passages(30))


def test_a_lockout_is_reported_whatever_fails_after_it():
    class Limited(Judge):
        calls = 0

        async def ask(self, request):
            self.calls += 1
            if self.calls == 1:
                await asyncio.sleep(0.05)
                raise CallFailed("HTTP 400", retry=False)
            raise CallFailed("rate limit", retry_after=900, retry=False)

    with pytest.raises(JudgeError, match=r"lifts in (89\d|900) s"):
        Reranker(Limited("limited")).rerank("q", passages(30))


def test_a_judge_that_dies_is_not_asked_for_ever():
    judge = Recorder(lambda *question: soft(*question) if len(judge.asked) < 9 else 1 / 0)
    result = Reranker(judge, strategy="heapsort").rerank("q", passages(100))
    assert (result.stop_reason, result.error) == ("failures", None)
    assert result.calls < 60


def test_the_package_and_its_help_import_nothing_heavy():
    script = "import sys, prp_active.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "prp_active.cli.parser" in loaded
    assert {"numpy", "openai", "pydantic", "rich", "torch"}.isdisjoint(loaded)


def test_pickles_and_copies_after_use():
    reranker, texts = Reranker(soft, budget=20), passages(20)
    order = reranker.rerank("q", texts).order
    for twin in (pickle.loads(pickle.dumps(reranker)), copy.deepcopy(reranker), reranker):
        assert twin.rerank("q", texts).order == order


@pytest.mark.parametrize(
    ("package", "code", "extra"),
    [
        ("torch", "prp_active.Reranker('hf:x')", "local"),
        ("llama_index", "import prp_active.llama_index", "llamaindex"),
        ("langchain_core", "import prp_active.langchain", "langchain"),
        ("ir_measures", "import prp_active.evaluation", "eval"),
        ("fastapi", "import prp_active.server", "server"),
    ],
)
def test_a_missing_extra_is_named(package, code, extra):
    script = f"import sys, prp_active; sys.modules['{package}'] = None; {code}"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in run.stderr
