"""The model's closed forms, against brute force."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import stats

from prp_active.evidence import Answer, Evidence
from prp_active.model.belief import Belief, Model
from prp_active.model.inference import Gaussian, log_evidence
from prp_active.model.task import Task
from prp_active.strategies.active.acquisition import for_dcg, rank_weights


def belief_after_some_answers(size, seed, **model):
    rng = np.random.default_rng(seed)
    vectors = rng.random((size, 6))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    task = Task(
        strength=-np.sort(rng.standard_normal(size)),
        lead=np.zeros(size),
        top_n=3,
        budget=100,
        rng=rng,
        similarity=lambda count: vectors @ vectors.T,
        covariates={"length": rng.standard_normal(size)},
    )
    belief = Belief(task, Model(**model), size)
    pairs = [tuple(rng.choice(size, 2, replace=False).tolist()) for _ in range(size // 2)]
    belief.update([Answer(pair, Evidence(rng.normal(0, 2))) for pair in pairs])
    return belief


@pytest.mark.parametrize("count", [1, 4, 12])
def test_log_evidence_is_the_marginal_density(count):
    rng = np.random.default_rng(count)
    root, rows = rng.standard_normal((5, 5)), rng.standard_normal((count, 5))
    prior, logits = Gaussian(rng.standard_normal(5), root @ root.T), rng.normal(0, 3, count)
    scales, noises = np.array([0.5, 1, 7]), np.array([0.05, 0.7])
    expected = [
        stats.multivariate_normal.logpdf(
            logits,
            scale * rows @ prior.mean,
            scale**2 * (rows @ prior.covariance @ rows.T + noise**2 * np.eye(count)),
        )
        for scale, noise in product(scales, noises)
    ]
    found = log_evidence(prior, rows, logits, scales, noises) - count / 2 * np.log(2 * np.pi)
    assert found.shape == (3, 2)
    assert found.ravel() == pytest.approx(expected)


def sampled_discount_slopes(belief, top_n, step=0.1):
    """How fast each candidate's expected DCG discount grows with its score, as shares."""
    size = belief.size
    covariance = belief.posterior.covariance[:size, :size]
    scores = np.random.default_rng(0).multivariate_normal(belief.scores(), covariance, 20_000)

    def expected_discount(at, shift):
        rank = (np.delete(scores, at, 1) > scores[:, [at]] + shift).sum(1)
        return np.mean((rank < top_n) / np.log2(rank + 2))

    slopes = [expected_discount(at, step) - expected_discount(at, -step) for at in range(size)]
    return np.array(slopes) / sum(slopes)


@pytest.mark.parametrize(("seed", "top_n"), [(0, 3), (1, 5), (2, 10)])
def test_rank_weights_are_the_slopes_of_the_expected_discount(seed, top_n):
    belief = belief_after_some_answers(40, seed)
    weights, slopes = rank_weights(belief, top_n), sampled_discount_slopes(belief, top_n)
    assert weights.sum() == pytest.approx(1)
    # The formula fixes each rank's edge at its expectation, so a little weight is misplaced.
    assert np.abs(weights - slopes).sum() / 2 < 0.06


def greedy_by_refitting(belief, top_n, count, single_cost, planned):
    """Inverts the precision matrix afresh for every question that might be asked next."""
    size, design, weights = belief.size, belief.design_matrix, rank_weights(belief, top_n)
    centred = (np.eye(size) - weights) @ np.eye(size, design.shape[1])
    rows = {(a, b): design[a] - design[b] for a, b in combinations(range(size), 2)}
    if single_cost:
        rows |= {(a,): design[a] - weights @ design for a in range(size)}

    def added(precision, row):
        return precision + np.outer(row, row) / belief.noise**2

    def weighted_variance(precision):
        return weights @ np.diag(centred @ np.linalg.inv(precision) @ centred.T)

    # With no scorer, its slope is fixed at zero.
    precision = np.linalg.inv(belief.posterior.covariance + 1e-12 * np.eye(design.shape[1]))
    for question in planned:
        precision = added(precision, belief.row(question))
    for _ in range(count):
        gains = {
            question: (weighted_variance(precision) - weighted_variance(added(precision, row)))
            / (single_cost if len(question) == 1 else 1)
            for question, row in rows.items()
        }
        yield (chosen := max(gains, key=gains.get))
        precision = added(precision, rows.pop(chosen))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("single_cost", "planned"), [(None, []), (0.6, []), (0.6, [(0, 1), (4, 2), (3,)])]
)
def test_for_dcg_picks_what_refitting_would(seed, single_cost, planned):
    belief, asked = belief_after_some_answers(10, seed), np.zeros((10, 10), np.int8)
    expected = [*greedy_by_refitting(belief, 3, 12, single_cost, planned)]
    assert [*for_dcg(belief, 3, asked, 12, single_cost, planned)] == expected
    assert {*map(len, expected)} == ({1, 2} if single_cost else {2})


def test_for_dcg_asks_no_pair_a_third_time():
    asked = np.full((4, 4), 2, np.int8) - 2 * np.eye(4, dtype=np.int8)
    asked[1, 3] = asked[3, 1] = 1
    assert [*for_dcg(belief_after_some_answers(4, 0), 2, asked, 5, None)] == [(1, 3)]
