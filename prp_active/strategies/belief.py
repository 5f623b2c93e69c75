"""The model of a judge, and its posterior given one query's answers.

    logit(a shown first wins) / scale = worth[a] - worth[b] + position bias
                                        + coefficients . (covariates[a] - covariates[b]) + noise
    logit(a is relevant) / scale      = worth[a] + offset + coefficients . covariates[a] + noise

The constants were tuned on TREC DL 2019 and 2020 and on Cranfield.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from prp_active.errors import check_choice, check_not_negative, check_positive
from prp_active.evidence import Answer, Question
from prp_active.posterior import Gaussian, Observations, fit_logistic, fit_probit, log_evidence
from prp_active.prior import Floats, Indexes, standardised
from prp_active.strategies import kernel
from prp_active.strategies.base import Task

# The worth that a unit of first-stage strength, and of support, predicts; and how surely.
_SLOPES, _SLOPE_SDS = np.array([0.3, 0.38]), np.array([0.3, 0.25])
_OFFSET, _OFFSET_SD = -0.5, 2.0
NOISE = 0.7
FIRST_STAGE_SHARE = 0.25
_LOGIT_CEILING = 40.0
_MOST_ANSWERS_FOR_SCALE = 150
_SCALES = np.geomspace(0.5, 16, 21)
_NOISES = np.array([0.02, 0.08, 0.25, 0.5, NOISE, 1.0])
_LOG_NOISE_PRIOR = np.log([0.002, 0.002, 0.016, 0.2, 0.6, 0.18])
_LOG_SCALE_PRIOR = -0.5 * (np.log(_SCALES / 1.3) / 0.8) ** 2


@dataclass(frozen=True, kw_only=True)
class Model:
    """The model's options. docs/options.md describes each."""

    spread: float = 1.1
    similarity: float = 0.9
    feedback: bool = True
    first_stage_share: float | None = None
    likelihood: str = "gaussian"
    tau: float = 1.0

    def __post_init__(self) -> None:
        check_positive("spread", self.spread)
        check_positive("tau", self.tau)
        check_choice("likelihood", self.likelihood, ("gaussian", "logistic"))
        if not 0 <= self.similarity < 1:
            raise ValueError(f"similarity must be from 0 to below 1, not {self.similarity}")
        check_not_negative("first_stage_share", self.first_stage_share)


class Belief:
    """Over the first `size` candidates' worths, then position bias, offset and coefficients."""

    def __init__(self, task: Task, model: Model, size: int) -> None:
        self._task, self._model, self.size = task, model, size
        self._position, self._offset = size, size + 1
        strength = standardised(task.strength[:size])
        cosines = task.similarity(size) if model.similarity or model.feedback else np.eye(size)
        support = kernel.support(cosines, strength) * model.feedback
        self._first_stage = np.column_stack([strength, support])

        columns = [values[:size] for values in task.covariates.values()]
        covariates = np.array(columns).reshape(-1, size).T
        #: Row i gives how good candidate i looks to the judge.
        self.looks = np.hstack([np.eye(size, size + 2), covariates - covariates.mean(0)])
        self._prior = self.posterior = self._build_prior(cosines, covariates.std(0))
        self.answers: list[Answer] = []
        self._seen = Observations(np.empty((0, self.looks.shape[1])), np.empty(0), np.empty(0))
        self.scale = task.profile.scale or 1.0
        self.noise = task.profile.noise or NOISE

    def _build_prior(self, cosines: Floats, covariate_spreads: Floats) -> Gaussian:
        profile, model, size = self._task.profile, self._model, self.size
        known = profile.position_bias
        # A profile's bias is a mean over queries, and each query departs from it.
        position = (known.value, np.hypot(known.error, 0.3)) if known else (0.0, model.tau)
        biases = [position, (_OFFSET, _OFFSET_SD)]
        for name, spread in zip(self._task.covariates, covariate_spreads, strict=True):
            known = profile.covariates.get(name)
            biases.append(
                (known.value, known.error) if known else (0, model.tau / max(spread, 1e-9))
            )
        means, deviations = np.array(biases).T
        shared = model.similarity * kernel.correlations(cosines)
        covariance = np.diag(np.append(np.zeros(size), deviations**2))
        covariance[:size, :size] = model.spread**2 * (
            shared + (1 - model.similarity) * np.eye(size)
        )
        covariance[:size, :size] += (self._first_stage * _SLOPE_SDS**2) @ self._first_stage.T
        return Gaussian(np.append(self._first_stage @ _SLOPES, means), covariance)

    def row(self, shown: Question) -> Floats:
        row: Floats = self.looks[shown[0]].copy()
        if len(shown) == 1:
            row[self._offset] = 1
        else:
            row -= self.looks[shown[1]]
            row[self._position] = 1
        return row

    def update(self, answers: Sequence[Answer]) -> None:
        usable = [answer for answer in answers if answer.evidence]
        if not usable:
            return
        self.answers += usable
        logits, bounds = np.array([answer.evidence for answer in usable], dtype=float).T
        rows = np.array([self.row(answer.shown) for answer in usable])
        added = rows, logits.clip(-_LOGIT_CEILING, _LOGIT_CEILING), bounds
        self._seen = seen = Observations(*map(np.concatenate, zip(self._seen, added, strict=True)))
        if self._model.likelihood == "logistic":
            self.posterior = fit_logistic(self._prior, seen)
        else:
            self._learn_scale_and_noise()
            scaled = seen._replace(values=seen.values / self.scale)
            self.posterior = fit_probit(self._prior, scaled, self.noise)

    def _learn_scale_and_noise(self) -> None:
        """Chat models' logits are several times wider than Flan-T5's, so both are estimated."""
        rows, logits, bounds = self._seen
        telling = np.flatnonzero((bounds == 0) | (logits != 0))[:_MOST_ANSWERS_FOR_SCALE]
        if not len(telling):
            return
        profile = self._task.profile
        log_chance = log_evidence(self._prior, rows[telling], logits[telling], _SCALES, _NOISES)
        log_chance += _around(profile.scale, _SCALES, _LOG_SCALE_PRIOR)[:, None]
        log_chance += _around(profile.noise, _NOISES, _LOG_NOISE_PRIOR)
        chance = np.exp(log_chance - log_chance.max())
        chance /= chance.sum()
        self.scale = float(np.exp(chance.sum(1) @ np.log(_SCALES)))
        self.noise = float(np.exp(chance.sum(0) @ np.log(_NOISES)))

    @property
    def verdict_share(self) -> float:
        """The share of answers that told only which side won."""
        return float(np.mean(self._seen.bounds != 0)) if self.answers else 0.0

    @property
    def position_bias(self) -> float:
        return float(self.posterior.mean[self._position])

    def scores(self) -> Floats:
        """Each candidate's expected worth, plus the first stage's lasting share.

        A judge's mistakes about a passage repeat in every comparison, so the first stage stays
        evidence however many calls are made. A judge that is never noisy gets all the say.
        """
        share = self._model.first_stage_share
        share = self._task.profile.first_stage_share if share is None else share
        if share is None:
            share = FIRST_STAGE_SHARE * min(1, self.noise / 0.5) ** 2
        return np.asarray(self.posterior.mean[: self.size] + share * self._first_stage.sum(1))

    def upset_chances(self, above: Indexes, below: Indexes) -> Floats:
        """The chance that each of `below` really scores higher than its partner in `above`."""
        scores, covariance = self.scores(), self.posterior.covariance
        variances = (
            covariance[above, above] + covariance[below, below] - 2 * covariance[above, below]
        )
        margins = (scores[below] - scores[above]) / np.sqrt(variances.clip(1e-12))
        return np.asarray(special.ndtr(margins))

    def relevance_logits(self) -> Floats:
        mean = self.posterior.mean
        return np.asarray(self.scale * (self.looks @ mean + mean[self._offset]))

    def margin(self, answer: Answer) -> float:
        """An exact answer's logit for the first passage, less every bias."""
        assert answer.evidence
        biases = self.row(answer.shown)[self.size :] @ self.posterior.mean[self.size :]
        return float(answer.evidence.logit - self.scale * biases)


def _around(known: float | None, grid: Floats, otherwise: Floats) -> Floats:
    return otherwise if known is None else -0.5 * (np.log(grid / known) / 0.3) ** 2
