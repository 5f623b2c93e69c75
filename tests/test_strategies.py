import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Rater, Recorder, best, passages, sigmoid, soft, verdict

from eval.mock_server import worth
from prp_active import Reranker
from prp_active.model.inference import (
    ExpectationPropagation,
    Gaussian,
    Observations,
    Tails,
    condition,
    fit_logistic,
    fit_probit,
)
from prp_active.strategies import BY_NAME, PAC, BiasAware

SORTS = ["mohajer", "mohajer-bubble", "heapsort", "bubblesort", "quicksort", "allpairs"]


def biased(query, first, second):
    return sigmoid(3 * np.sign(worth(first) - worth(second)) + 2)


def sure(query, first, second):
    return 0.9 if worth(first) > worth(second) else 0.1


@pytest.mark.parametrize("name", SORTS)
@given(
    st.integers(2, 20), st.integers(1, 22), st.sampled_from(["random", "both"]), st.integers(0, 99)
)
def test_sorts_are_exact_with_a_perfect_judge(name, size, top_n, direction, seed):
    texts = passages(size, seed)
    result = Reranker(verdict, top_n, strategy=BY_NAME[name](direction=direction)).rerank(
        "q", texts
    )
    assert result.order[:top_n] == best(texts, top_n)


@given(st.integers(0, 99), st.integers(1, 4))
def test_pac_sorts_what_its_anchors_select(seed, m):
    texts = passages(40, seed)
    top = Reranker(verdict, 5, strategy=PAC(m=m)).rerank("q", texts).order[:5]
    assert max(top) < 5 * m
    worths = [worth(texts[index]) for index in top]
    assert worths == sorted(worths, reverse=True)
    assert sum(worths) >= sum(map(worth, texts[:5]))


@pytest.mark.parametrize("name", [*SORTS, "pac"])
def test_an_unfinished_run_keeps_a_right_prior_and_improves_a_wrong_one(name):
    reranker = Reranker(verdict, 10, 140, name)
    right = sorted(passages(100), key=worth, reverse=True)
    assert len(set(reranker.rerank("q", right).order[:10]) & set(range(15))) >= 8
    lists = [passages(100, seed) for seed in range(5)]
    gains = [
        worth(hit.text) - worth(texts[at])
        for texts in lists
        for at, hit in enumerate(reranker.rerank("q", texts).hits)
    ]
    assert sum(gains) > 0


@pytest.mark.parametrize("name", [*SORTS, "pac"])
def test_independent_comparisons_share_rounds(name):
    result = Reranker(verdict, strategy=name).rerank("q", passages(60))
    assert result.rounds < 0.7 * result.calls


def test_both_directions_need_two_wins():
    always_first = Reranker(lambda *_: 1.0, 3, strategy=BY_NAME["heapsort"](direction="both"))
    assert always_first.rerank("q", passages(8)).order[:3] == [0, 1, 2]


@pytest.mark.parametrize("judge", [soft, verdict, biased, sure])
@given(st.integers(2, 20), st.integers(1, 6), st.integers(0, 99))
def test_a_consistent_judge_overrides_prior_and_kernel(judge, size, top_n, seed):
    texts = passages(size, seed)
    result = Reranker(judge, top_n, 400, seed=seed).rerank("q", texts, range(size, 0, -1))
    assert result.order[:top_n] == best(texts, top_n)
    assert result.stop_reason == "settled"
    assert result.calls <= 7 * size


@pytest.mark.parametrize("judge", [verdict, biased, sure])
@pytest.mark.parametrize("seed", range(4))
def test_near_copies_are_told_apart_at_the_default_budget(judge, seed):
    texts = [f"the warranty on the pump lasts for worth={months} months" for months in (12, 24)]
    assert Reranker(judge, 1, seed=seed).rerank("q", texts, [30.0, 1.0]).order == [1, 0]


@pytest.mark.parametrize("answer", [0.5, 0.8, 1.0])
def test_a_judge_that_ignores_the_passages_changes_nothing(answer):
    assert Reranker(lambda *_: answer).rerank("q", passages(30)).order == list(range(30))


@pytest.mark.parametrize(("scale", "bias"), [(0.1, 1.0), (0.5, -4.0)])
def test_position_bias_is_learned_on_any_scale(scale, bias):
    result = Reranker(lambda q, a, b: sigmoid(scale * (worth(a) - worth(b)) + bias), 5, 60).rerank(
        "q", passages(30)
    )
    assert result.position_bias == pytest.approx(bias, rel=0.1)
    assert [worth(hit.text) for hit in result.hits] == [29, 28, 27, 26, 25]
    assert min(hit.top_probability for hit in result.hits) > 0.8


def test_no_pair_is_reversed_while_new_ones_are_worth_asking():
    judge = Recorder()
    Reranker(judge, budget=50).rerank("q", passages(100))
    assert len({frozenset(pair) for pair in judge.asked}) == 50


def test_similar_passages_share_evidence():
    texts = [f"item{number} worth={9 * (number % 2)}" for number in range(40)]
    vectors = [[number % 2, 1 - number % 2] for number in range(40)]
    result = Reranker(soft, 20, 8, prior="none").rerank("q", texts, embeddings=vectors)
    assert sorted(result.order[:20]) == list(range(1, 40, 2))


def test_a_covariate_is_corrected_only_on_request():
    texts = [
        f"worth={value} " + "x" * padding
        for value, padding in zip(range(20), [0, 900] * 10, strict=True)
    ]

    def judge(query, first, second):
        return sigmoid((worth(first) - worth(second)) / 5 + (len(second) - len(first)) / -300)

    def top(**options):
        reranker = Reranker(
            judge, 4, 150, BiasAware.published(round_size=10), prior=None, **options
        )
        return set(reranker.rerank("q", texts).order[:4])

    assert all(index % 2 for index in top())
    assert 18 in top(covariates=["length"])


@pytest.mark.parametrize("acquisition", ["top-k", "d-optimal", "round-robin"])
def test_published_rules_find_the_top(acquisition):
    texts = passages(11)
    strategy = BiasAware.published(acquisition=acquisition)
    assert set(Reranker(soft, 3, 70, strategy, prior=None).rerank("q", texts).order[:3]) == set(
        best(texts, 3)
    )


def test_round_robin_with_win_counting_plays_every_pair():
    judge, texts = Recorder(verdict), passages(7)
    strategy = BiasAware(acquisition="round-robin", count_wins=True)
    assert Reranker(judge, 7, 21, strategy).rerank("q", texts).order == best(texts, 7)
    assert len({frozenset(pair) for pair in judge.asked}) == 21


@pytest.mark.parametrize(
    ("strategy", "ratings"),
    [("hybrid", range(6, 50)), ("mohajer", [0]), (BiasAware.published(), [0])],
)
def test_hybrid_rates_freely_and_the_papers_strategies_never(strategy, ratings):
    judge = Rater()
    Reranker(judge, 5, 50, strategy).rerank("q", passages(40))
    assert sum(len(asked) == 1 for asked in judge.asked) in ratings


@pytest.mark.parametrize("strategy", ["bias-aware", "hybrid"])
@pytest.mark.parametrize(
    ("worths", "kept"), [([-8, 6, -5, 9, -7], [3, 1]), ([-8, -6, -9], []), ([-8], []), ([8], [0])]
)
def test_min_relevance(worths, kept, strategy):
    reranker = Reranker(Rater(), 4, strategy=strategy, min_relevance=0.5)
    result = reranker.rerank("q", [f"worth={value}" for value in worths] + [" "])
    assert [hit.index for hit in result.hits] == kept
    assert len(result.order) == len(worths) + 1


def test_conditioning_matches_the_textbook_with_few_rows_and_many():
    rng = np.random.default_rng(0)
    for count in (2, 30):
        rows, values = rng.normal(size=(count, 4)), rng.normal(size=count)
        found = condition(Gaussian(np.ones(4), 2 * np.eye(4)), rows, values, np.full(count, 3.0))
        covariance = np.linalg.inv(np.eye(4) / 2 + 3 * rows.T @ rows)
        assert found.covariance == pytest.approx(covariance, abs=1e-5)
        assert found.mean == pytest.approx(covariance @ (0.5 + 3 * values @ rows), abs=1e-5)


def test_a_bound_matches_numerical_integration():
    from scipy.special import expit, ndtr

    prior = Gaussian(np.zeros(1), np.eye(1))
    seen = Observations(np.ones((1, 1)), np.array([1.5]), np.ones(1))
    grid = np.linspace(-6, 6, 4001)
    density = np.exp(-(grid**2) / 2)
    mean = np.average(grid, weights=density * ndtr((grid - 1.5) / 0.7))
    assert fit_probit(prior, seen, 0.7).mean[0] == pytest.approx(mean, abs=0.02)
    mode = grid[np.argmax(density * expit(grid - 1.5))]
    assert fit_logistic(prior, seen).mean[0] == pytest.approx(mode, abs=0.02)


@pytest.mark.parametrize("value", [0.5, 2.0, 5.0])
def test_a_heavy_tail_matches_numerical_integration(value):
    from scipy.stats import norm

    grid = np.linspace(-10, 12, 8001)
    density = 0.95 * norm.pdf(grid, 0, 0.5) + 0.05 * norm.pdf(grid, 2, np.hypot(0.5, 2))
    mean = np.average(grid, weights=density * norm.pdf(value, grid, 0.7))
    seen = Observations(np.ones((1, 1)), np.array([value]), np.zeros(1))
    prior = Gaussian(np.zeros(1), np.eye(1) / 4)
    found = ExpectationPropagation(prior, Tails(1, 0.05, 2.0, 4.0)).fit(seen, 0.7)
    assert found.mean[0] == pytest.approx(mean, abs=0.03)
