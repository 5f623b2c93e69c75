"""Bayesian inference for a linear model seen through exact logits and bounds on them.

Each answer measures `row @ parameters`. An exact logit is a Gaussian measurement. A bound, such
as a bare verdict, is replaced by the Gaussian one that best stands in for it: by expectation
propagation for a probit likelihood, or by a Laplace fit for a logistic one. A heavy-tailed
part of the prior is replaced in the same way.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from prp_active.prior import Floats

_MOST_ITERATIONS = 30
_TOLERANCE = 0.02
_DAMPING = 0.7
_LEAST_PRECISION = 1e-6


class Gaussian(NamedTuple):
    mean: Floats
    covariance: Floats


class Observations(NamedTuple):
    """`bounds` is 0 where the value is exact, +1 where it is a floor and -1 where a ceiling."""

    rows: Floats
    values: Floats
    bounds: Floats


class Tails(NamedTuple):
    """With this `chance`, each of the first `size` parameters has N(mean, variance) added."""

    size: int
    chance: float
    mean: float
    variance: float

    def moments(self) -> tuple[float, float]:
        mean = self.chance * self.mean
        return mean, self.chance * (self.variance + self.mean**2) - mean**2


NO_TAILS = Tails(0, 0.5, 0.0, 1.0)


def condition(prior: Gaussian, rows: Floats, values: Floats, precisions: Floats) -> Gaussian:
    return _updated(prior, *_whitened(prior, rows, values, precisions))


def _whitened(
    prior: Gaussian, rows: Floats, values: Floats, precisions: Floats
) -> tuple[Floats, Floats]:
    """The rows and their residuals, recombined so that the prior expects independent N(0, 1)."""
    root = np.sqrt(precisions)
    rows, residuals = _compressed(rows * root[:, None], root * (values - rows @ prior.mean))
    whitener = _inverse(np.linalg.cholesky(rows @ prior.covariance @ rows.T + np.eye(len(rows))))
    return whitener @ rows, whitener @ residuals


def _updated(prior: Gaussian, rows: Floats, residuals: Floats) -> Gaussian:
    gain = rows @ prior.covariance
    return Gaussian(prior.mean + residuals @ gain, prior.covariance - gain.T @ gain)


def shifted(prior: Gaussian, means: Floats, variances: Floats) -> Gaussian:
    """With an independent Gaussian added to each of the first parameters."""
    mean, covariance, at = prior.mean.copy(), prior.covariance.copy(), np.arange(len(means))
    mean[at] += means
    covariance[at, at] += variances
    return Gaussian(mean, covariance)


def _inverse(lower: Floats) -> Floats:
    return np.asarray(linalg.lapack.dtrtri(lower, lower=True)[0])


def _compressed(rows: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """The same information in no more rows than parameters, so the cost is linear in answers."""
    if len(rows) <= rows.shape[1]:
        return rows, residuals
    lower = np.linalg.cholesky(rows.T @ rows + _LEAST_PRECISION * np.eye(rows.shape[1]))
    return lower.T, _inverse(lower) @ (residuals @ rows)


def fit_probit(
    prior: Gaussian, seen: Observations, noise: float | Floats, tails: Tails = NO_TAILS
) -> Gaussian:
    is_bound, noises = seen.bounds != 0, np.broadcast_to(noise, seen.values.shape)
    values, precisions = seen.values.copy(), np.where(is_bound, _LEAST_PRECISION, noises**-2.0)
    bounds = Observations(*(column[is_bound] for column in seen))
    stand_ins = np.outer(tails.moments(), np.ones(tails.size))
    last_mean = np.full(len(prior.mean), np.inf)
    for _ in range(_MOST_ITERATIONS):
        current = shifted(prior, *stand_ins)
        rows, residuals = _whitened(current, seen.rows, values, precisions)
        posterior = _updated(current, rows, residuals)
        if np.abs(posterior.mean - last_mean).max() < _TOLERANCE:
            break
        last_mean = posterior.mean
        if tails.size:
            better = _tail_sites(tails, stand_ins, rows[:, : tails.size], residuals)
            stand_ins += _DAMPING * (better - stand_ins)
        if len(bounds.rows):
            values[is_bound], precisions[is_bound] = _bound_sites(
                posterior, bounds, values[is_bound], precisions[is_bound], noises[is_bound]
            )
    return posterior


def _bound_sites(
    posterior: Gaussian, seen: Observations, values: Floats, precisions: Floats, noises: Floats
) -> tuple[Floats, Floats]:
    """One damped step for the values and precisions that stand in for bounds."""
    (mean, variance), sides = _marginals(posterior, seen.rows), seen.bounds
    shift = precisions * values
    cavity_variance = 1 / (1 / variance - precisions).clip(_LEAST_PRECISION)
    cavity_mean = cavity_variance * (mean / variance - shift)
    spread = np.sqrt(cavity_variance + noises**2)
    margin = sides * (cavity_mean - seen.values) / spread
    ratio = np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))
    curvature = ratio * (ratio + margin) / spread**2
    shrink = 1 - cavity_variance * curvature
    precisions = precisions + _DAMPING * (curvature / shrink - precisions)
    shift += _DAMPING * ((sides * ratio / spread + cavity_mean * curvature) / shrink - shift)
    return shift / precisions.clip(1e-300), precisions


def _tail_sites(tails: Tails, stand_ins: Floats, rows: Floats, residuals: Floats) -> Floats:
    """The means and variances of Gaussians that give each tail its true posterior moments."""
    means, variances = stand_ins
    # All else being as it is, the answers measure a tail as `measured`, with variance `error`.
    information = np.einsum("ij,ij->j", rows, rows).clip(_LEAST_PRECISION)
    measured = means + residuals @ rows / information
    error = (1 / information - variances).clip(_LEAST_PRECISION)
    total = error + tails.variance
    misfits = measured**2 / error - (measured - tails.mean) ** 2 / total + np.log(error / total)
    chance = special.expit(special.logit(tails.chance) + misfits / 2)
    mean_if_added = (tails.mean * error + measured * tails.variance) / total
    mean = chance * mean_if_added
    variance = chance * (tails.variance * error / total + mean_if_added**2) - mean**2
    # No Gaussian prior can widen a posterior, so there the widest one stands in.
    precision = (1 / variance.clip(_LEAST_PRECISION) - 1 / error).clip(1 / tails.variance)
    return np.array([mean + (mean - measured) / (precision * error), 1 / precision])


def fit_logistic(prior: Gaussian, seen: Observations) -> Gaussian:
    """The mode and its curvature, where an exact logit counts as a fractional win."""
    is_bound = seen.bounds != 0
    wins = np.where(is_bound, seen.bounds > 0, special.expit(seen.values))
    limits = np.where(is_bound, seen.values, 0.0)
    posterior, at = prior, limits
    for _ in range(_MOST_ITERATIONS):
        chance = special.expit(at - limits)
        precisions = (chance * (1 - chance)).clip(_LEAST_PRECISION)
        posterior = condition(prior, seen.rows, at + (wins - chance) / precisions, precisions)
        step = seen.rows @ posterior.mean - at
        if np.abs(step).max() < _TOLERANCE:
            break
        at = at + step
    return posterior


def _marginals(posterior: Gaussian, rows: Floats) -> tuple[Floats, Floats]:
    return rows @ posterior.mean, np.einsum("ij,ij->i", rows @ posterior.covariance, rows)


def log_evidence(
    prior: Gaussian, rows: Floats, logits: Floats, scales: Floats, noises: Floats
) -> Floats:
    """The log-likelihood of exact logits, for every scale (first axis) and noise (second)."""
    spectrum, basis = np.linalg.eigh(rows @ prior.covariance @ rows.T)
    variances = spectrum.clip(0) + noises[:, None] ** 2
    residuals = (logits / scales[:, None] - rows @ prior.mean) @ basis
    misfit = residuals**2 @ (1 / variances).T + np.log(variances).sum(1)
    return np.asarray(-0.5 * misfit - len(logits) * np.log(scales)[:, None])
