"""Measures a judge against trusted labels, and decides which corrections they justify."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from prp_active.calibration import shares
from prp_active.calibration.labels import LEAST_PAIRS, LabelledPair
from prp_active.engine.asking import compare
from prp_active.engine.cache import AnswerCache
from prp_active.engine.events import Progress
from prp_active.features.covariates import BUILT_IN, Covariates, measure, resolve_covariates
from prp_active.features.first_stage import Scorer
from prp_active.judges.resolve import resolve_judge, resolve_prior
from prp_active.model.arrays import Floats
from prp_active.model.inference import Gaussian, Observations, fit_probit
from prp_active.model.profile import Estimate, Profile

# The chance of correcting a judge that has no bias, over all covariates together.
_FALSE_ALARM_RATE = 0.04
# In the model's units: the usual gap in a pair whose labels differ, and what labels leave of it.
_USUAL_GAP, _UNEXPLAINED = 2.0, 1.4


@dataclass(frozen=True)
class Calibration:
    #: None where the labels were too few to change anything.
    profile: Profile | None
    #: What was found and how surely, in plain words.
    findings: list[str]


def calibrate(
    judge: Any,
    pairs: Iterable[LabelledPair | tuple[str, str, str]],
    *,
    covariates: Covariates = tuple(BUILT_IN),
    prior: str | Scorer | None = None,
    cache: str | os.PathLike[str] | None = None,
    on_progress: Progress | None = None,
    **judge_options: Any,
) -> Calibration:
    """Asks about each (query, better, worse) in both directions: two calls a pair.

    `judge`, `cache` and `judge_options` are as for `Reranker`, and `covariates` are the traits to
    test for a bias. A `prior` that is a scorer has its say weighed against the judge's. Returns the
    profile and the findings. Raises `JudgeError` if the judge fails.
    """
    distinct = [*dict.fromkeys(LabelledPair(*pair) for pair in pairs)]
    labelled = [pair for pair in distinct if pair.better.strip() != pair.worse.strip()]
    functions = resolve_covariates(covariates)
    if len(labelled) < LEAST_PAIRS:
        return _too_few(f"There are {len(labelled)} distinct labelled pairs")
    judge, scorer = resolve_judge(judge, **judge_options), resolve_prior(prior)
    shown = [each for pair in labelled for each in pair.both_ways()]
    given = compare(judge, shown, None if cache is None else AnswerCache(cache), on_progress)
    answered = [
        (pair, (forward, backward))
        for pair, forward, backward in zip(labelled, given[::2], given[1::2], strict=True)
        if forward and backward
    ]
    if len(answered) < LEAST_PAIRS:
        return _too_few(f"The judge answered {len(answered)} pairs in both directions")
    labelled = [pair for pair, _ in answered]
    logits, bounds = np.array([both for _, both in answered], dtype=float).transpose(2, 0, 1)
    chances = np.array([[evidence.probability for evidence in both] for _, both in answered])
    agreement = (chances[:, 0] + 1 - chances[:, 1]) / 2

    are_verdicts = np.mean((bounds != 0) & (logits == 0)) > 0.5
    profile, findings = _verdict_habits(chances) if are_verdicts else _logit_habits(logits)
    share_right = np.mean(np.sign(agreement - 0.5) + 1) / 2
    findings.insert(
        0, f"{judge.name} agrees with {share_right:.0%} of {len(labelled)} labelled pairs."
    )
    logits /= profile.scale or 1.0

    better = measure(functions, [pair.better for pair in labelled])
    worse = measure(functions, [pair.worse for pair in labelled])
    gaps = {name: better[name] - worse[name] for name in functions}
    biased = {}
    tests = sum(bool(gap.any()) for gap in gaps.values())
    for name, gap in gaps.items():
        is_biased, finding = _bias_test(name, gap, agreement, tests)
        findings.append(finding)
        if is_biased:
            biased[name] = _coefficient(gap, logits, bounds)
    margins = (
        (2 * agreement - 1) * _USUAL_GAP if are_verdicts else (logits[:, 0] - logits[:, 1]) / 2
    )
    margins -= sum(estimate.value * gaps[name] for name, estimate in biased.items())
    share, finding = shares.of_first_stage(margins, labelled)
    profile = replace(profile, judge=judge.name, covariates=biased, first_stage_share=share)
    findings.append(finding)
    if callable(scorer):
        share, finding = shares.of_scorer(margins, labelled, scorer)
        profile = replace(profile, scorer_share=share)
        findings.append(finding)
    return Calibration(profile, findings)


def _too_few(cause: str) -> Calibration:
    return Calibration(
        None, [f"{cause}, too few: at least {LEAST_PAIRS} are needed. Nothing changes."]
    )


def _mean(values: Floats) -> Estimate:
    return Estimate(float(values.mean()), float(stats.sem(values)))


def _logit_habits(logits: Floats) -> tuple[Profile, list[str]]:
    """A pair's two logits differ by twice its gap, and their mean is position bias plus noise."""
    bias = _mean(logits.mean(1))
    scale = max(0.5, float(np.sqrt(np.mean((logits[:, 0] - logits[:, 1]) ** 2))) / 2 / _USUAL_GAP)
    noise = max(0.02 * scale, float(logits.mean(1).std(ddof=1) * np.sqrt(2)))
    accuracy = f"to within about {2 / np.sqrt(2 * len(logits)):.0%}"
    return (
        Profile(
            scale=scale,
            noise=noise / scale,
            position_bias=Estimate(bias.value / scale, bias.error / scale),
        ),
        [
            f"Position: it adds {bias.value:+.2f} ± {2 * bias.error:.2f} logits for the passage "
            "shown first (95% interval). This is always corrected.",
            f"Scale: a unit of worth is {scale:.2f} of its logits, {accuracy}.",
            f"Noise: {noise:.2f} logits an answer, {accuracy}.",
        ],
    )


def _verdict_habits(chances: Floats) -> tuple[Profile, list[str]]:
    first = _mean(chances.mean(1))
    lean = float(stats.norm.ppf(np.clip(first.value, 0.02, 0.98)))
    density = float(stats.norm.pdf(lean))
    return (
        Profile(position_bias=Estimate(_USUAL_GAP * lean, _USUAL_GAP * first.error / density)),
        [
            f"Position: it picks the passage shown first {first.value:.0%} ± {2 * first.error:.0%} "
            "of the time (95% interval). This is always corrected.",
            "Scale and noise: not measured, since it gives bare verdicts.",
        ],
    )


def _bias_test(name: str, gaps: Floats, agreement: Floats, tests: int) -> tuple[bool, str]:
    """Biased where the judge's errors favour the trait, and so do its answers as a whole.

    Where the trait really is quality, even a fair judge's errors lean against it, simply because
    the labels lean towards it. The second condition prevents a correction there.
    """
    errors = (agreement - 1) * gaps
    if not gaps.any():
        return False, f"{name.capitalize()}: the pairs do not differ in it. Not corrected."
    z = errors.sum() / max(np.linalg.norm(errors), 1e-12)
    p_value = float(2 * stats.norm.sf(abs(z)))
    if p_value >= _FALSE_ALARM_RATE / tests:
        return False, f"{name.capitalize()}: no bias shown (p = {p_value:.2g}). Not corrected."
    if z * ((agreement - 0.5) @ gaps) <= 0:
        return (
            False,
            f"{name.capitalize()}: the labels follow it more than the judge does. Not corrected.",
        )
    side = "more" if z > 0 else "less"
    return True, (
        f"{name.capitalize()}: it favours passages with {side} of it, beyond what the labels "
        f"justify (p = {p_value:.2g}). This will be corrected."
    )


def _coefficient(gaps: Floats, logits: Floats, bounds: Floats) -> Estimate:
    """Regress the answers on the covariate, the label and the position."""
    sides = np.tile([1.0, -1.0], len(gaps))
    rows = np.column_stack([sides * gaps.repeat(2), sides, np.ones(len(sides))])
    prior = Gaussian(np.zeros(3), 9 * np.diag([1 / np.mean(gaps**2), 1, 1]))
    fit = fit_probit(prior, Observations(rows, logits.ravel(), bounds.ravel()), _UNEXPLAINED)
    # A pair's two answers are nearly one measurement.
    return Estimate(float(fit.mean[0]), float(np.sqrt(2 * fit.covariance[0, 0])))
