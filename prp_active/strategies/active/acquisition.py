"""Chooses a round's questions before any of them is asked.

After each pick the covariance shrinks as its answer is expected to shrink it, so the next pick
goes where doubt remains.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy import special

from prp_active.evidence import Question
from prp_active.model.arrays import Floats, Indexes
from prp_active.model.belief import Belief
from prp_active.model.inference import condition

type Counts = NDArray[np.int8]
_DRAWS = 400
# The least and the most candidates among which a round is chosen.
_CONSIDERED = (80, 160)
_TINY = 1e-13
# A place in a ranked list is worth about a logit with this much more variance.
_RANK_NOISE = 0.15
# A repeat in reverse, chosen only when no new pair is worth a tenth as much.
_REVERSE_DISCOUNT = 0.1
_VALUE_BY_TIMES_ASKED = np.array([1.0, _REVERSE_DISCOUNT, 0.0])


def draws(belief: Belief, rng: np.random.Generator) -> Floats:
    """Samples of the candidates' scores, one a row."""
    size = belief.size
    root = np.linalg.cholesky(belief.posterior.covariance[:size, :size] + 1e-8 * np.eye(size))
    # Each draw also serves mirrored, which halves the work.
    departures = rng.standard_normal((_DRAWS // 2, size)) @ root.T
    return np.asarray(belief.scores() + np.vstack([departures, -departures]))


def top_probabilities(belief: Belief, top_n: int, rng: np.random.Generator) -> Floats:
    leaders = np.argpartition(-draws(belief, rng), top_n - 1, axis=1)[:, :top_n]
    return np.bincount(leaders.ravel(), minlength=belief.size) / _DRAWS


def rank_weights(belief: Belief, top_n: int) -> Floats:
    """How much DCG@k hangs on each score: the slope of its expected discount, summing to 1.

    weight[i] ~ sum over ranks r of (discount[r] - discount[r + 1]) N(edge[r]; mean[i], var[i]),
    where edge[r] is the score that r candidates are expected to pass.
    """
    size = belief.size
    means, covariance = belief.scores(), belief.posterior.covariance[:size, :size]
    # Ranks depend only on differences from the crowd.
    variances = covariance.diagonal() - 2 * covariance.mean(0) + covariance.mean()
    deviations = np.sqrt(variances.clip(1e-6))
    grid = np.linspace((means - 2 * deviations).min(), (means + 2 * deviations).max(), 96)
    expected_above = special.ndtr((means - grid[:, None]) / deviations).sum(1)
    ranks = np.arange(1, min(top_n, size - 1) + 1)
    edges = np.interp(-ranks, -expected_above, grid)
    steps = -np.diff(np.append(1 / np.log2(np.arange(top_n) + 2), 0.0))[: len(ranks)]
    densities = np.exp(-0.5 * ((edges[:, None] - means) / deviations) ** 2) / deviations
    weights: Floats = steps @ densities + 1e-9
    return np.asarray(weights / weights.sum())


def for_dcg(
    belief: Belief,
    top_n: int,
    asked: Counts,
    count: int,
    single_cost: float | None,
    planned: Sequence[Question] = (),
) -> Iterator[Question]:
    """The questions that most reduce the scores' variance, weighted by their effect on DCG@k.

    `asked[a, b]` counts a pair's calls, and its diagonal those about a single candidate, which
    cost `single_cost` of a pair's tokens. They add to what the round's `planned` ones will teach.
    """
    weights, size = rank_weights(belief, top_n), belief.size
    expected = _expected_covariance(belief, planned)
    stakes = weights * expected.diagonal()[:size] * (asked.sum(1) < 2 * size - 2)
    active = np.sort(np.argsort(-stakes, kind="stable")[: np.clip(3 * count, *_CONSIDERED)])
    # "Is it relevant?" compares a candidate with the judge's threshold, here one more candidate.
    # A few answers locate that, so it is planned for as if it were the leaders' mean.
    rows = np.vstack([belief.design_matrix[active], weights @ belief.design_matrix])
    doubt = _Doubt(rows, expected, weights)
    covariance, impact = doubt.covariance, doubt.impact

    times = asked[np.ix_(active, active)]
    value = np.zeros_like(covariance)
    value[:-1, :-1] = np.triu(_VALUE_BY_TIMES_ASKED[times], 1)
    if single_cost:
        value[:-1, -1] = (times.diagonal() == 0) / single_cost
    noise = belief.noise**2
    information = _information(
        belief, rows @ belief.posterior.mean, _gap_variances(covariance) + noise
    )
    value *= information
    for _ in range(count):
        variances = _gap_variances(covariance) + noise
        gains = _gap_variances(impact)
        gains += _TINY  # Where nothing is left to learn, a pair not yet asked still wins.
        gains *= value
        gains /= variances
        a, b = divmod(int(gains.argmax()), len(rows))
        if not value[a, b]:
            return
        is_single = b == len(active)
        yield (int(active[a]),) if is_single else (int(active[a]), int(active[b]))
        value[a, b] = 0
        doubt.observe(a, b, information[a, b] / variances[a, b])


def groups_for_dcg(
    belief: Belief, top_n: int, seeds: Sequence[Question], size: int, is_open: NDArray[np.bool_]
) -> Iterator[Question]:
    """Grows each seed to `size`, a member at a time, by the weighted variance that it removes.

    A call measures its members up to an offset. So its first member's value, with that value's
    noise, is the reference against which each later one is measured.
    """
    weights, expected = rank_weights(belief, top_n), belief.posterior.covariance
    stakes = weights * expected.diagonal()[: belief.size] * is_open
    stakes[[*chain(*seeds)]] = np.inf
    count = max(np.clip(size * len(seeds), *_CONSIDERED), sum(map(len, seeds)))
    active = np.sort(np.argsort(-stakes, kind="stable")[:count])
    doubt = _Doubt(belief.design_matrix[[*active, 0]], expected, weights)
    covariance, impact, reference = doubt.covariance, doubt.impact, len(active)
    noise = belief.noise**2 / 2 + _RANK_NOISE * belief.verdict_share
    for seed in seeds:
        members = np.searchsorted(active, seed).tolist()
        may_join = np.append(is_open[active], False)
        may_join[members] = False
        for at in range(max(size, len(seed))):
            variances, gains = covariance.diagonal() + noise, impact.diagonal() + _TINY
            if at:
                variances += covariance[reference, reference] - 2 * covariance[reference]
                gains += impact[reference, reference] - 2 * impact[reference]
            if at == len(members):
                if not may_join.any():
                    break
                members.append(int(np.where(may_join, gains / variances, -np.inf).argmax()))
                may_join[members[-1]] = False
            if at:
                doubt.observe(members[at], reference, 1 / variances[members[at]])
            else:
                doubt.copy_row(members[at], reference, noise)
        yield tuple(sorted(active[members].tolist()))


class _Doubt:
    """What is not yet known of some rows, and how much that matters to DCG.

    With C the `covariance` of the rows, R their covariance with the centred scores and W the rank
    weights, let `impact` M = R W R'. An answer about the gap g = e[a] - e[b] lowers the weighted
    variance by s g'Mg, where the step s = information / (g'Cg + noise^2).
    """

    def __init__(self, rows: Floats, covariance: Floats, weights: Floats) -> None:
        cov_with_parameters = rows @ covariance
        self.covariance = cov_with_parameters @ rows.T
        cov_with_scores = cov_with_parameters[:, : len(weights)]
        cov_with_scores = cov_with_scores - (cov_with_scores @ weights)[:, None]
        self.impact = (cov_with_scores * weights) @ cov_with_scores.T

    def observe(self, a: int, b: int, step: float) -> None:
        """With c = Cg and m = Mg, the answer leaves C - s cc' and R - s c g'R, and so
        M - s (cm' + mc') + s^2 (g'm) cc' = M - cu' - uc', where u = s (m - s (g'm) c / 2).
        """
        covariance, impact = self.covariance, self.impact
        cov_with_gap, impact_with_gap = covariance[a] - covariance[b], impact[a] - impact[b]
        gap_impact = impact_with_gap[a] - impact_with_gap[b]
        update = step * (impact_with_gap - 0.5 * step * gap_impact * cov_with_gap)
        _subtract(impact, [cov_with_gap, update], [update, cov_with_gap])
        _subtract(covariance, [cov_with_gap], [step * cov_with_gap])

    def copy_row(self, source: int, target: int, added_variance: float) -> None:
        for matrix in (self.covariance, self.impact):
            matrix[target] = matrix[source]
            matrix[:, target] = matrix[:, source]
        self.covariance[target, target] += added_variance


def _expected_covariance(belief: Belief, questions: Sequence[Question]) -> Floats:
    if not questions:
        return belief.posterior.covariance
    rows = np.array([*map(belief.row, questions)])
    # A verdict is worth about a logit with this much more noise.
    precisions = np.full(len(rows), 1 / (belief.noise**2 + belief.verdict_share))
    return condition(belief.posterior, rows, np.zeros(len(rows)), precisions).covariance


def _subtract(symmetric: Floats, left: list[Floats], right: list[Floats]) -> None:
    """Takes away a sum of outer products, in place."""
    symmetric -= np.array(left).T @ np.array(right)


def _gap_variances(covariance: Floats) -> Floats:
    """The variance of every difference: C[a, a] + C[b, b] - 2 C[a, b]."""
    gaps = covariance.diagonal() - covariance
    return gaps + gaps.T


def _information(belief: Belief, means: Floats, variances: Floats) -> Floats:
    """An answer's worth beside an exact logit's. A verdict tells little where it is foreseen."""
    if not belief.verdict_share:
        return np.ones_like(variances)
    margin = (means[:, None] - means + belief.position_bias) / np.sqrt(variances)
    # A close fit to the probit's information, pdf^2 / (cdf (1 - cdf)).
    one_way = 2 / np.pi * np.exp(-0.38 * np.minimum(margin**2, 50))
    return np.asarray(1 + belief.verdict_share * ((one_way + one_way.T) / 2 - 1))


def for_membership(belief: Belief, doubt: Floats, asked: Counts, count: int) -> Iterator[Question]:
    """arXiv 2607.02104's rule: outcome variance x gap variance x the two candidates' `doubt`."""
    size, (mean, covariance) = belief.size, belief.posterior
    worths = belief.design_matrix @ mean
    outcome = special.expit(worths[:, None] - worths)
    information = outcome * (1 - outcome) + 1e-12
    value = np.triu((asked < 2) * information * (doubt[:, None] + doubt + 1e-9), 1)
    for _ in range(count):
        gains = value * _gap_variances(covariance[:size, :size]).clip(1e-12)
        a, b = divmod(int(gains.argmax()), size)
        if not value[a, b]:
            return
        yield a, b
        value[a, b] = 0
        row = belief.design_matrix[a] - belief.design_matrix[b]
        # C - cc' / (g'c + 1 / information), with c = Cg.
        cov_with_gap = covariance @ row
        variance = row @ cov_with_gap + 1 / information[a, b]
        covariance = covariance - np.outer(cov_with_gap, cov_with_gap) / variance


def round_robin(seats: Indexes) -> Iterator[Question]:
    """Every pair twice, by the circle method, so that all candidates are asked about evenly."""
    table: list[int | None] = [*seats.tolist(), *[None] * (len(seats) % 2)]
    for _ in chain(table[1:], table[1:]):
        for a, b in zip(table[: len(table) // 2], reversed(table), strict=False):
            if a is not None and b is not None:
                yield a, b
        table.insert(1, table.pop())
