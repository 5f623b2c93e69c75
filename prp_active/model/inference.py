"""Bayesian inference for a linear model seen through exact logits and bounds on them.

Each answer measures `row @ parameters`. An exact logit is a Gaussian measurement. A bound, such
as a bare verdict, is replaced by the Gaussian one that best stands in for it: by expectation
propagation for a probit likelihood, or by a Laplace fit for a logistic one. A heavy-tailed
part of the prior is replaced in the same way.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from prp_active.model.arrays import Floats

_MOST_ITERATIONS = 30
_TOLERANCE = 0.02
_DAMPING = 0.8
_SWEEP_TOLERANCE = 0.05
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
    """The posterior of N(m, C), given values y = Hx + noise with these precisions P.

    With S = HCH' + P^-1, its mean is m + CH' S^-1 (y - Hm) and its covariance C - CH' S^-1 HC.
    """
    return _updated(prior, *whitened(prior, rows, values, precisions))


def whitened(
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


def _inverse(lower: Floats) -> Floats:
    return np.asarray(linalg.lapack.dtrtri(np.asarray(lower, np.float64), lower=True)[0])


def _compressed(rows: Floats, residuals: Floats) -> tuple[Floats, Floats]:
    """The same information in no more rows than parameters, so the cost is linear in answers."""
    if len(rows) <= rows.shape[1]:
        return rows, residuals
    lower = np.linalg.cholesky(rows.T @ rows + _LEAST_PRECISION * np.eye(rows.shape[1]))
    return lower.T, _inverse(lower) @ (residuals @ rows)


class ExpectationPropagation:
    """Keeps its sites, so that a fit with more observations starts where the last one ended."""

    #: It has nearly converged by then, and on a long list a few sites never quite do.
    most_sweeps = 8

    def __init__(self, prior: Gaussian, tails: Tails = NO_TAILS) -> None:
        self._prior, self._tails = prior, tails
        #: The means and variances that stand in for the tails.
        self._tail_sites: Floats = np.outer(tails.moments(), np.ones(tails.size))
        #: The values and precisions that stand in for the bounds.
        self._bound_sites: Floats = np.empty((2, 0))

    def gaussian_prior(self) -> Gaussian:
        """The prior, with the tails as their sites now have them."""
        mean, covariance = self._prior.mean.copy(), self._prior.covariance.copy()
        at = np.arange(self._tails.size)
        mean[at] += self._tail_sites[0]
        covariance[at, at] += self._tail_sites[1]
        return Gaussian(mean, covariance)

    def fit(self, seen: Observations, noise: float | Floats) -> Gaussian:
        """`seen` starts with the observations of the last fit."""
        noises = np.broadcast_to(noise, seen.values.shape)
        new = np.count_nonzero(seen.bounds) - self._bound_sites.shape[1]
        self._bound_sites = np.hstack([self._bound_sites, np.full((2, new), _LEAST_PRECISION)])
        last_mean = np.full(len(self._prior.mean), np.inf)
        for _ in range(self.most_sweeps):
            prior = self.gaussian_prior()
            rows, residuals = self._whitened(prior, seen, noises)
            posterior = _updated(prior, rows, residuals)
            if np.abs(posterior.mean - last_mean).max() < _SWEEP_TOLERANCE:
                break
            last_mean = posterior.mean
            own_rows = rows[:, : self._tails.size]
            better = _tail_sites(self._tails, self._tail_sites, own_rows, residuals)
            self._tail_sites += _DAMPING * (better - self._tail_sites)
            if self._bound_sites.size:
                self._bound_sites = self._better_bounds(posterior, seen, noises)
        return posterior

    def _whitened(self, prior: Gaussian, seen: Observations, noises: Floats) -> tuple[Floats, ...]:
        sites = np.array([seen.values, noises**-2.0])
        sites[:, seen.bounds != 0] = self._bound_sites
        return whitened(prior, seen.rows, sites[0], sites[1])

    def _better_bounds(self, posterior: Gaussian, seen: Observations, noises: Floats) -> Floats:
        is_bound, (values, precisions) = seen.bounds != 0, self._bound_sites
        bounds = Observations(*(column[is_bound] for column in seen))
        mean, variance = _marginals(posterior, bounds.rows)
        cavity_variance = 1 / (1 / variance - precisions).clip(_LEAST_PRECISION)
        cavity_mean = cavity_variance * (mean / variance - precisions * values)
        return matched_sites(
            cavity_mean, cavity_variance, bounds, self._bound_sites, noises[is_bound]
        )


def fit_probit(prior: Gaussian, seen: Observations, noise: float) -> Gaussian:
    return ExpectationPropagation(prior).fit(seen, noise)


def matched_sites(
    cavity_mean: Floats,
    cavity_variance: Floats,
    seen: Observations,
    sites: Floats,
    noises: float | Floats,
) -> Floats:
    """One damped step for the values and precisions that stand in for bounds.

    For a cavity N(m, v), with s^2 = v + noise^2, z = side (m - bound) / s and r = pdf(z) / cdf(z),
    the tilted mean is m + side v r / s and the tilted variance v - v^2 r (r + z) / s^2.
    """
    (values, precisions), sides = sites, seen.bounds
    shift = precisions * values
    spread = np.sqrt(cavity_variance + noises**2)
    margin = sides * (cavity_mean - seen.values) / spread
    ratio = np.sqrt(2 / np.pi) / special.erfcx(-margin / np.sqrt(2))
    curvature = ratio * (ratio + margin) / spread**2
    shrink = 1 - cavity_variance * curvature
    precisions = precisions + _DAMPING * (curvature / shrink - precisions)
    shift += _DAMPING * ((sides * ratio / spread + cavity_mean * curvature) / shrink - shift)
    return np.array([shift / precisions.clip(1e-300), precisions])


def _tail_sites(tails: Tails, sites: Floats, rows: Floats, residuals: Floats) -> Floats:
    """The means and variances of Gaussians that give each tail its true posterior moments.

    For a cavity likelihood N(y; t, e), the odds that the tail t was added are its prior odds times
    N(y; mean, e + variance) / N(y; 0, e). The site is the matched Gaussian over that likelihood.
    """
    means, variances = sites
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
    """The mode and its curvature, where an exact logit counts as a fractional win.

    Newton's method: with p = expit(f), a step conditions on f + (win - p) / w at precision
    w = p (1 - p).
    """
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
    """The log-likelihood of exact logits, for every scale (first axis) and noise (second).

    It is log N(logits; scale Hm, scale^2 (HCH' + noise^2 I)), less the constant in 2 pi.
    One eigendecomposition of HCH' serves the whole grid.
    """
    spectrum, basis = np.linalg.eigh(rows @ prior.covariance @ rows.T)
    variances = spectrum.clip(0) + noises[:, None] ** 2
    residuals = (logits / scales[:, None] - rows @ prior.mean) @ basis
    misfit = residuals**2 @ (1 / variances).T + np.log(variances).sum(1)
    return np.asarray(-0.5 * misfit - len(logits) * np.log(scales)[:, None])
