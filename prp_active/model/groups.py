"""The belief, where a call shows a group of passages.

    value(slot j) / scale = worth[candidate] + slot bias[j] + the call's offset + noise[j]

Label logits give the differences between a call's values, and a ranked list their signs. Either
way the offset cancels, and two contrasts that have a slot in common share its noise.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

import numpy as np

from prp_active.evidence import Answer, Question
from prp_active.model.arrays import Floats
from prp_active.model.belief import Belief, Model
from prp_active.model.inference import (
    ExpectationPropagation,
    Gaussian,
    Observations,
    Tails,
    matched_sites,
    whitened,
)
from prp_active.model.task import Task

# Beside a slope along the slots: how far a judge may favour the middle, and each slot alone.
_BOW_SD, _SLOT_SD = 0.4, 0.15
# A group's noise over a pair's.
_CROWDING = 1.2
# A ranked list follows its values exactly, but propagation is steadier with a soft edge.
_EDGE = 0.05
# How often a judge's lists put two passages in the same order again: by chance, and where it is
# trusted. Then the factors on the first stage's share at those two ends.
_REPEATABILITY, _SHARE_FACTOR = (0.5, 0.62), (1.05, 0.73)
# The factor on its lead, where a trusted judge rejects none of the leaders, some, and all.
_LEAD_FACTORS = 0.35, 0.55, 1.2


class Calls:
    """Which contrasts came from one call, padded to one count so that all are solved at once."""

    def __init__(self) -> None:
        self._blocks: list[Floats] = []

    def extend(self, calls: Iterable[Floats]) -> None:
        """Each has a row for each of its contrasts, with +1 and -1 at that contrast's slots."""
        for signs in calls:
            units = signs / np.linalg.norm(signs, axis=1, keepdims=True)
            self._blocks.append(units @ units.T)
        counts = np.array([*map(len, self._blocks)], dtype=int)
        most = counts.max(initial=0)
        self._is_real = np.arange(most) < counts[:, None]
        self._correlations = np.zeros((len(counts), most, most))
        for padded, block in zip(self._correlations, self._blocks, strict=True):
            padded[: len(block), : len(block)] = block

    def whitener(self, noises: Floats, variances: Floats) -> Floats:
        """For each call W, where W'W inverts its noise's covariance plus a diagonal of these."""
        noises, own = self._padded(noises), self._padded(variances) + ~self._is_real
        covariances = self._correlations * noises[:, :, None] * noises[:, None]
        covariances += own[:, :, None] * np.eye(own.shape[1])
        return np.asarray(np.linalg.inv(np.linalg.cholesky(covariances)))

    def times(self, blocks: Floats, rows: Floats) -> Floats:
        """The product of a block-diagonal matrix and these rows, or this vector."""
        product = blocks @ self._padded(rows.reshape(len(rows), -1))
        return np.asarray(product[self._is_real].reshape(rows.shape))

    def diagonal(self, blocks: Floats) -> Floats:
        return np.asarray(blocks.diagonal(axis1=1, axis2=2)[self._is_real])

    def _padded(self, rows: Floats) -> Floats:
        padded = np.zeros(self._is_real.shape + rows.shape[1:])
        padded[self._is_real] = rows
        return padded


class GroupPropagation(ExpectationPropagation):
    """Here a site stands on a contrast with its noise, since that noise is not its own."""

    most_sweeps = 14

    def __init__(self, prior: Gaussian, tails: Tails, calls: Calls) -> None:
        super().__init__(prior, tails)
        self._calls = calls

    def _whitened(self, prior: Gaussian, seen: Observations, noises: Floats) -> tuple[Floats, ...]:
        self._values, self._variances = seen.values.copy(), np.zeros(len(noises))
        is_bound = seen.bounds != 0
        self._values[is_bound] = self._bound_sites[0]
        self._variances[is_bound] = 1 / self._bound_sites[1]
        self._whitener = self._calls.whitener(noises, self._variances)
        rows, values = (self._calls.times(self._whitener, x) for x in (seen.rows, self._values))
        return whitened(prior, rows, values, np.ones(len(rows)))

    def _better_bounds(self, posterior: Gaussian, seen: Observations, noises: Floats) -> Floats:
        """A cavity is a leave-one-out prediction (Rasmussen and Williams 2006, section 5.4.2).

        With Q the inverse of the noise's and the sites' covariance, that of the values y is
        A = Q - Q H C H' Q for the posterior N(m, C). Contrast i's cavity then has the mean
        y[i] - (Q (y - Hm))[i] / A[i, i], and the variance 1 / A[i, i] less its site's.
        """
        calls, is_bound = self._calls, seen.bounds != 0
        precision = self._whitener.transpose(0, 2, 1) @ self._whitener
        rows = calls.times(precision, seen.rows)
        kept = calls.diagonal(precision) - np.einsum("ij,ij->i", rows @ posterior.covariance, rows)
        mean = (
            self._values - calls.times(precision, self._values - seen.rows @ posterior.mean) / kept
        )
        variance = (1 / kept - self._variances).clip(_EDGE**2)
        bounds = Observations(*(column[is_bound] for column in seen))
        better = matched_sites(mean[is_bound], variance[is_bound], bounds, self._bound_sites, _EDGE)
        # A bound that is far from tight says nothing, and its site's value means nothing.
        return np.where(better[1] > 1e-4, better, np.array([[0], [1e-4]]))


@cache
def _slot_features(size: int, slots: int) -> Floats:
    """For each slot of a group: its share of the position bias, of the bow, and its own bias."""
    along = np.linspace(0.5, -0.5, size)
    return np.column_stack([along, -4 * along**2, np.eye(size, slots)])


def _signs(call: Question, contrasts: Collection[Answer]) -> Floats:
    signs = np.zeros((len(contrasts), len(call)))
    for row, answer in zip(signs, contrasts, strict=True):
        row[[*map(call.index, answer.shown)]] = (1, -1)[: len(answer.shown)]
    return signs


class GroupBelief(Belief):
    def __init__(self, task: Task, model: Model, size: int, slots: int) -> None:
        self._calls, self._slots = Calls(), slots
        self._heard: set[Question] = set()
        #: `[a, b]` counts the ranked lists that put a above b.
        self._listed_above = np.zeros((size, size))
        super().__init__(task, model, size, [_BOW_SD, *[_SLOT_SD] * slots])

    def _start_propagation(self, prior: Gaussian, tails: Tails) -> ExpectationPropagation:
        return GroupPropagation(prior, tails, self._calls)

    def update(self, answers: Sequence[Answer]) -> None:
        by_call: dict[Question, dict[Answer, None]] = {}
        for answer in answers:
            # A call that is shown again as it was has the same noise, and adds nothing.
            if answer.evidence and (call := answer.group or answer.shown) not in self._heard:
                by_call.setdefault(call, {})[answer] = None
        self._heard.update(by_call)
        self._calls.extend(_signs(call, contrasts) for call, contrasts in by_call.items())
        for contrasts in by_call.values():
            self._note_list(contrasts)
        super().update([answer for contrasts in by_call.values() for answer in contrasts])

    def _note_list(self, contrasts: Iterable[Answer]) -> None:
        above: dict[int, list[int]] = {}
        for answer in contrasts:
            if answer.group and answer.evidence and answer.evidence.is_verdict:
                winner, loser = answer.shown
                above[loser] = [*above.get(winner, ()), winner]
                self._listed_above[above[loser], loser] += 1

    def _distrust(self) -> tuple[float, float]:
        """Lists have no logits to learn the noise from, but a weak judge contradicts itself.

        And its order among passages that it calls irrelevant is worth little, however consistent.
        """
        wins = self._listed_above
        if not wins.any():
            return super()._distrust()
        same, opposite = (wins * (wins - 1)).sum(), (wins * wins.T).sum()
        repeatability = (same + 3) / (same + opposite + 5)
        lead_factor = _LEAD_FACTORS[any(self.rejections.values()) + self.rejects_leaders]
        return (
            float(np.interp(repeatability, _REPEATABILITY, _SHARE_FACTOR)),
            float(np.interp(repeatability, _REPEATABILITY, (_LEAD_FACTORS[-1], lead_factor))),
        )

    def _row_of(self, answer: Answer) -> Floats:
        row = self.row(answer.shown)
        if answer.group:
            features = _slot_features(len(answer.group), self._slots)
            above, below = map(answer.group.index, answer.shown)
            gap = features[above] - features[below]
            row[self._position], row[-self._slots - 1 :] = gap[0], gap[1:]
        return row

    def _noises(self) -> Floats:
        return super()._noises() * self._crowding()

    def _crowding(self) -> Floats:
        return np.array([_CROWDING if answer.group else 1.0 for answer in self.answers])

    def _telling(self) -> tuple[Floats, Floats]:
        rows, logits, bounds = self._seen
        is_telling = (bounds == 0) & (logits != 0)
        whitener = self._calls.whitener(self._crowding() * is_telling, 1.0 * ~is_telling)
        rows, logits = (self._calls.times(whitener, each)[is_telling] for each in (rows, logits))
        return rows, logits


class SampledGroupBelief(GroupBelief):
    """For a budget that shows only some candidates, which suits lists with many alike answers."""

    _chance_to_stand_out, _neighbours_share = 0.008, 1.3
