"""The model of a judge, and its posterior given one query's answers.

    logit(a shown first wins) / scale = worth[a] - worth[b] + position bias
                                        + coefficients . (covariates[a] - covariates[b]) + noise
    logit(a is relevant) / scale      = worth[a] + offset + coefficients . covariates[a] + noise

The constants were tuned on the tuning sets that docs/results.md names.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from prp_active.errors import check_choice, check_not_negative, check_positive
from prp_active.evidence import TIE, Answer, Question
from prp_active.model import first_evidence, kernel
from prp_active.model.arrays import Floats, Indexes
from prp_active.model.inference import (
    NO_TAILS,
    ExpectationPropagation,
    Gaussian,
    Observations,
    Tails,
    fit_logistic,
    log_evidence,
)
from prp_active.model.task import Task

_OFFSET, _OFFSET_SD = -0.5, 2.0
NOISE = 0.7
# An answer can stand far above passages that look like it: by this mean and variance.
_STANDING_OUT = 2.0, 3.0
FIRST_STAGE_SHARE = 0.25
_VERDICT_SCALE = 2.0
# Where the judge's worths follow a scorer at these slopes, it has no say, and all of its say.
_SCORER_SLOPES = -0.1, 0.1
# Against a judge whose logits are wider than this, its say shrinks in proportion.
_UNSURE_SCALE = 1.5
_LOGIT_CEILING = 40.0
_TIE_NOISE = 1.0
_MOST_ANSWERS_FOR_SCALE = 150
_SCALES = np.geomspace(0.5, 16, 21)
_NOISES = np.array([0.02, 0.08, 0.25, 0.5, NOISE, 1.0])
_LOG_NOISE_PRIOR = np.log([0.002, 0.002, 0.016, 0.2, 0.6, 0.18])
_LOG_SCALE_PRIOR = -0.5 * (np.log(_SCALES / 1.3) / 0.8) ** 2


@dataclass(frozen=True, kw_only=True)
class Model:
    """The model's options. docs/options.md describes each."""

    spread: float = 1.1
    similarity: float = 0.95
    feedback: bool = True
    heavy_tails: bool = True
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
    """Over the first `size` candidates' worths, then the position bias, the offset, the scorer's
    slope, the covariates' coefficients, and a further bias for each of `bias_sds`.
    """

    _chance_to_stand_out, _neighbours_share = 0.03, 0.8

    def __init__(self, task: Task, model: Model, size: int, bias_sds: Sequence[float] = ()) -> None:
        self._task, self._model, self.size = task, model, size
        self._position, self._offset, self._scorer_slope = range(size, size + 3)
        cosines = task.similarity(size) if model.similarity or model.feedback else np.eye(size)
        self._neighbours = kernel.neighbour_weights(cosines) * model.similarity
        self._features = first_evidence.features(task, cosines, self._neighbours, model.feedback)
        self._weights = first_evidence.weights(task)
        self._scorers_lead = first_evidence.scorers_lead(task, size)

        columns = [values[:size] for values in task.covariates.values()]
        covariates = np.array(columns).reshape(-1, size).T
        #: Row i gives how good candidate i looks to the judge.
        self.design_matrix = np.hstack(
            [
                np.eye(size, size + 3),
                covariates - covariates.mean(0),
                np.zeros((size, len(bias_sds))),
            ]
        )
        tails = Tails(size, self._chance_to_stand_out, *_STANDING_OUT)
        prior = self._build_prior(cosines, covariates.std(0), bias_sds)
        self._propagation = self._start_propagation(prior, tails if model.heavy_tails else NO_TAILS)
        self._prior = self.posterior = self._propagation.gaussian_prior()
        self.answers: list[Answer] = []
        self._seen = Observations(
            np.empty((0, self.design_matrix.shape[1])), np.empty(0), np.empty(0)
        )
        self.scale = task.profile.scale or 1.0
        self._has_scale = False
        self.noise = task.profile.noise or NOISE

    def _start_propagation(self, prior: Gaussian, tails: Tails) -> ExpectationPropagation:
        return ExpectationPropagation(prior, tails)

    def _build_prior(
        self, cosines: Floats, covariate_spreads: Floats, bias_sds: Sequence[float]
    ) -> Gaussian:
        slopes, slope_sds, *_ = self._weights
        profile, model, size = self._task.profile, self._model, self.size
        known = profile.position_bias
        # A profile's bias is a mean over queries, and each query departs from it.
        position = (known.value, np.hypot(known.error, 0.3)) if known else (0.0, model.tau)
        biases = [position, (_OFFSET, _OFFSET_SD), (slopes[-1], slope_sds[-1])]
        for name, spread in zip(self._task.covariates, covariate_spreads, strict=True):
            known = profile.covariates.get(name)
            biases.append(
                (known.value, known.error) if known else (0, model.tau / max(spread, 1e-9))
            )
        means, deviations = np.array([*biases, *((0, sd) for sd in bias_sds)]).T
        shared = model.similarity * kernel.correlations(cosines)
        covariance = np.diag(np.append(np.zeros(size), deviations**2))
        covariance[:size, :size] = model.spread**2 * (
            shared + (1 - model.similarity) * np.eye(size)
        )
        with_slopes = self._features * slope_sds**2
        covariance[:size, :size] += with_slopes @ self._features.T
        covariance[:size, self._scorer_slope] = with_slopes[:, -1]
        covariance[self._scorer_slope, :size] = with_slopes[:, -1]
        return Gaussian(np.append(self._features @ slopes, means), covariance)

    def row(self, shown: Question) -> Floats:
        if len(shown) > 2:
            raise ValueError(f"a contrast is of one or two candidates, not {len(shown)}")
        row: Floats = self.design_matrix[shown[0]].copy()
        if len(shown) == 1:
            row[self._offset] = 1
        else:
            row -= self.design_matrix[shown[1]]
            row[self._position] = 1
        return row

    def _row_of(self, answer: Answer) -> Floats:
        return self.row(answer.shown)

    def update(self, answers: Sequence[Answer]) -> None:
        usable = [answer for answer in answers if answer.evidence]
        if not usable:
            return
        self.answers += usable
        logits, bounds = np.array([answer.evidence for answer in usable], dtype=float).T
        rows = np.array([*map(self._row_of, usable)])
        # "Neither" is said in either order, so it holds no position bias.
        rows[[answer.evidence == TIE for answer in usable], self._position] = 0
        added = rows, logits.clip(-_LOGIT_CEILING, _LOGIT_CEILING), bounds
        self._seen = seen = Observations(*map(np.concatenate, zip(self._seen, added, strict=True)))
        if self._model.likelihood == "logistic":
            self.posterior = fit_logistic(self._prior, seen)
        else:
            self._learn_scale_and_noise()
            scaled = seen._replace(values=seen.values / self.scale)
            self.posterior = self._propagation.fit(scaled, self._noises())

    def _noises(self) -> Floats:
        is_tie = (self._seen.values == 0) & (self._seen.bounds == 0)
        return np.where(is_tie, _TIE_NOISE, self.noise)

    def _telling(self) -> tuple[Floats, Floats]:
        """The rows and logits that show the judge's scale, each with a noise of its own."""
        rows, logits, _ = self._seen
        return rows[logits != 0], logits[logits != 0]

    def _learn_scale_and_noise(self) -> None:
        """Chat models' logits are several times wider than Flan-T5's, so both are estimated."""
        rows, logits = (each[:_MOST_ANSWERS_FOR_SCALE] for each in self._telling())
        if not len(logits):
            return
        profile = self._task.profile
        self._has_scale = True
        log_chance = log_evidence(self._prior, rows, logits, _SCALES, _NOISES)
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

    @property
    def scorer_trust(self) -> float:
        """From 0 to 1: how far the judge's answers have borne the scorer out."""
        return float(np.interp(self.posterior.mean[self._scorer_slope], _SCORER_SLOPES, (0, 1)))

    @property
    def rejections(self) -> dict[int, bool]:
        """For each rated candidate, whether the judge called it irrelevant."""
        return {a.shown[0]: a.evidence.lean < 0 for a in self.answers if a.is_rating and a.evidence}

    @property
    def rejects_leaders(self) -> bool:
        return {*self.rejections.values()} == {True}

    @property
    def scorer_suffices(self) -> bool:
        """Not if the judge seeks something else, or is sure and finds no answer in its leaders."""
        is_sure = self.scale > _UNSURE_SCALE
        return self.scorer_trust > 0.75 and not (is_sure and self.rejects_leaders)

    def scores(self) -> Floats:
        """Each candidate's expected worth, plus what its neighbours and the first stage say.

        A judge's mistakes about a passage repeat in every comparison, so both stay evidence
        however many calls are made. The first stage's lead is weighed in logits, so it holds
        against an unsure judge and yields to a sure one. A judge that is never noisy gets all
        the say.
        """
        return np.asarray(self.posterior.mean[: self.size] + sum(self._lasting_evidence()))

    def _distrust(self) -> tuple[float, float]:
        """Factors on the first stage's share and lead, for what the noise does not show."""
        return 1.0, 1.0

    def _lasting_evidence(self) -> tuple[Floats, Floats, Floats]:
        """From similar passages, the first stage and the scorer."""
        task, weights = self._task, self._weights
        doubt = min(1, self.noise / 0.5) ** 2
        logit = 1 / (self.scale if self._has_scale else _VERDICT_SCALE)
        worths = self.posterior.mean[: self.size]
        neighbours = doubt * self._neighbours_share * self._neighbours @ (worths - worths.mean())

        share = self._model.first_stage_share
        share = task.profile.first_stage_share if share is None else share
        says = doubt * np.array(self._distrust())
        if share is not None:
            says[:] = share / FIRST_STAGE_SHARE
        lead = weights.lead_logits * logit * first_evidence.decisive(task.lead[: self.size])
        first_stage = says @ [self._features[:, :-1] @ weights.lasting[:-1], lead]

        say = task.profile.scorer_share
        if say is None or not task.has_apt_scorer:
            say = doubt * self.scorer_trust * weights.lasting[-1] * min(1, _UNSURE_SCALE * logit)
        return neighbours, first_stage, say * (self._features[:, -1] + logit * self._scorers_lead)

    def score_parts(self) -> Floats:
        """Rows that sum to the scores: own answers, similar passages, first stage, scorer.

        The posterior mean is m + K w, where w[i] is the pull of the answers about candidate i.
        K's diagonal carries a candidate's own pull, and the first stage's slopes are part of K.
        """
        mean, covariance = self._propagation.gaussian_prior()
        size, features, (slopes, slope_sds, *_) = self.size, self._features, self._weights
        moved = self.posterior.mean[:size] - mean[:size]
        pulls = np.linalg.solve(covariance[:size, :size], moved)
        learned = slope_sds**2 * (pulls @ features)
        own = (covariance.diagonal()[:size] - features**2 @ slope_sds**2) * pulls
        neighbours, first_stage, scorer = self._lasting_evidence()
        similar = moved - own - features @ learned + neighbours
        predicted = features * (slopes + learned)
        own += mean[:size] - features @ slopes
        return np.array(
            [own, similar, predicted[:, :-1].sum(1) + first_stage, predicted[:, -1] + scorer]
        )

    def upset_chances(self, above: Indexes, below: Indexes) -> Floats:
        """The chance that each of `below` really scores higher than its partner in `above`."""
        scores, covariance = self.scores(), self.posterior.covariance
        variances = (
            covariance[above, above] + covariance[below, below] - 2 * covariance[above, below]
        )
        margins = (scores[below] - scores[above]) / np.sqrt(variances.clip(1e-12))
        return np.asarray(special.ndtr(margins))

    def worths(self) -> Floats:
        """How good each candidate looks to the judge."""
        return np.asarray(self.design_matrix @ self.posterior.mean)

    def margins(self) -> Floats:
        """Each answer's logit for the first passage, less every bias. A verdict's is infinite."""
        rows, logits, bounds = self._seen
        biases = rows[:, self.size :] @ self.posterior.mean[self.size :]
        return np.where(bounds == 0, logits - self.scale * biases, np.copysign(np.inf, bounds))


def _around(known: float | None, grid: Floats, otherwise: Floats) -> Floats:
    return otherwise if known is None else -0.5 * (np.log(grid / known) / 0.3) ** 2
