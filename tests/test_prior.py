import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import soft

from prp_active import Reranker
from prp_active.features.first_stage import build_prior
from prp_active.features.similarity import lexical_similarity


def order(texts="abc", scores=None, query="q", prior="first-stage", **call):
    return Reranker(soft, budget=0, prior=prior).rerank(query, list(texts), scores, **call).order


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([15.2, 11.0, 3.0], [0, 1, 2]),
        ([0.1, 0.1, 0.9], [0, 1, 2]),
        ([2, 2, 2], [0, 1, 2]),
        ([0.2, 0.9, 0.5], [1, 2, 0]),
        ([0.2, 0.9, None], [0, 1, 2]),
        ([0.2, 0.9, np.nan], [0, 1, 2]),
        ([0.2, np.inf, 0.5], [0, 1, 2]),
    ],
    ids=["falling", "distances", "equal", "no order", "missing", "NaN", "infinite"],
)
def test_scores(scores, expected):
    assert order(scores=scores) == expected


@pytest.mark.parametrize("sign", [1, -1])
def test_a_nearly_sorted_list_is_read_as_sorted(sign):
    assert order("abcdef", sign * np.array([0.1, 0.2, 0.3, 0.4, 0.5001, 0.5])) == [*range(6)]
    one_astray = sign * np.array([1, 2, 3, 4, 5, 6, 7, 8, 3.5, 9])
    assert order("abcdefghij", one_astray) == [0, 1, 2, 8, 3, 4, 5, 6, 7, 9]


def test_the_lead_tells_a_decisive_first_stage_from_a_flat_one():
    def lead(scores):
        return build_prior("first-stage", "q", "x" * 20, np.array(scores), True).lead[0]

    assert lead([30, *np.linspace(9, 8, 19)]) > 4 > 2 > lead(np.linspace(9, 8, 20))


def test_unordered_scores_are_never_distances():
    assert order(scores=[1, 2, 3], ordered=False) == [2, 1, 0]


@given(st.floats(1e-6, 1e6), st.floats(-100, 100), st.sampled_from([1, -1]))
def test_scale_does_not_matter(factor, shift, sign):
    scores = np.array([9.0, 8.5, 4.0, 3.9, 1.0])
    plain, moved = (
        build_prior("first-stage", "q", "abcde", each, True).strength
        for each in (scores, sign * factor * scores + shift)
    )
    assert moved == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize(
    ("query", "texts", "first"),
    [
        ("pump", ["a valve", "a pump"], 1),
        ("pump", ["a valve", "the pump", "one pump", "my pump"], 1),
        ("水泵保修", ["今天天气很好", "这台水泵的保修期是两年"], 1),
        ("किताब", ["कुत्ता बड़ा", "यह किताब है"], 1),
        ("pump", ["", "?"], 0),
    ],
)
def test_bm25_on_tiny_sets(query, texts, first):
    assert order(texts, query=query, prior="bm25")[0] == first
    assert order(texts, query=query, ordered=False)[0] == first


def test_any_scorer_or_none():
    assert order(prior=lambda query, texts: [1, 2, 3]) == [2, 1, 0]
    assert not build_prior("none", "q", "abc", np.array([1.0, 9, 2]), True).strength.any()


def test_similarity_without_spaces():
    cosines = lexical_similarity(["水泵的保修期是两年", "水泵保修两年", "今天天气很好", "?"])
    assert cosines[0, 1] > 0.3
    assert cosines[0, 2] == cosines[0, 3] == 0
