"""Bayesian inference for a linear model seen through exact logits and bounds on them.

Each answer measures `row @ parameters`. An exact logit is a Gaussian measurement. A bound, such
as a bare verdict, is replaced by the Gaussian one that best stands in for it: by expectation
propagation for a probit likelihood, or by a Laplace fit for a logistic one.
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


def condition(prior: Gaussian, rows: Floats, values: Floats, precisions: Floats) -> Gaussian:
    root = np.sqrt(precisions)
    rows, residuals = _compressed(rows * root[:, None], root * (values - rows @ prior.mean))
    reach = rows @ prior.covariance
    lower = np.linalg.cholesky(reach @ rows.T + np.eye(len(rows)))
    whitened = _inverse(lower) @ np.column_stack([residuals, reach])
    surprise, gain = whitened[:, 0], whitened[:, 1:]
    return Gaussian(prior.mean + surprise @ gain, prior.covariance - gain.T @ gain)


def _inverse(lower: Floats) -> Floats:
    return np.asarray(linalg.lapack.dtrtri(lower, lower=True)[0])


def _compressed(rows: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """The same information in no more rows than parameters, so the cost is linear in answers."""
    if len(rows) <= rows.shape[1]:
        return rows, residuals
    lower = np.linalg.cholesky(rows.T @ rows + _LEAST_PRECISION * np.eye(rows.shape[1]))
    return lower.T, _inverse(lower) @ (residuals @ rows)


def fit_probit(prior: Gaussian, seen: Observations, noise: float) -> Gaussian:
    is_bound = seen.bounds != 0
    values, precisions = seen.values.copy(), np.where(is_bound, _LEAST_PRECISION, noise**-2)
    posterior = condition(prior, seen.rows, values, precisions)
    rows, limits, sides = (column[is_bound] for column in seen)
    for _ in range(_MOST_ITERATIONS if len(rows) else 0):
        mean, variance = _marginals(posterior, rows)
        precision, shift = precisions[is_bound], (precisions * values)[is_bound]
        cavity_variance = 1 / (1 / variance - precision).clip(_LEAST_PRECISION)
        cavity_mean = cavity_variance * (mean / variance - shift)
        spread = np.sqrt(cavity_variance + noise**2)
        margin = sides * (cavity_mean - limits) / spread
        ratio = np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))
        curvature = ratio * (ratio + margin) / spread**2
        shrink = 1 - cavity_variance * curvature
        precision += _DAMPING * (curvature / shrink - precision)
        shift += _DAMPING * ((sides * ratio / spread + cavity_mean * curvature) / shrink - shift)
        precisions[is_bound], values[is_bound] = precision, shift / precision.clip(1e-300)
        posterior = condition(prior, seen.rows, values, precisions)
        if np.abs(rows @ posterior.mean - mean).max() < _TOLERANCE:
            break
    return posterior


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
