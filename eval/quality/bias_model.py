"""Simulated: the controlled setting of arXiv 2607.02104, and the bias test on that generator."""

import numpy as np
from scipy.special import expit

from eval.common import save
from prp_active import Reranker, calibrate
from prp_active.strategies import BiasAware

ITEMS, TOP, SEEDS, POSITION_BIAS = 30, 5, 200, 0.5


class World:
    """`length_is_quality` is the correlation between the two."""

    def __init__(self, seed, length_bias=2.0, length_is_quality=0.0, is_soft=False):
        self.rng = rng = np.random.default_rng(seed)
        self.texts = [str(item) for item in range(ITEMS)]
        self.quality = rng.normal(0, 2, ITEMS)
        length = length_is_quality * self.quality / 2 + rng.normal(
            0, np.sqrt(1 - length_is_quality**2), ITEMS
        )
        self.covariates = {"length": lambda text: length[int(text)]}
        looks = self.quality + length_bias * length
        chances = expit(looks[:, None] - looks + POSITION_BIAS)
        self._answers = chances if is_soft else rng.random(chances.shape) < chances

    def judge(self, query, first, second):
        return float(self._answers[int(first), int(second)])

    def recall(self, order):
        return len(set(order[:TOP]) & set(np.argsort(-self.quality)[:TOP])) / TOP

    def labelled_pairs(self, count):
        ranked = [self.texts[item] for item in np.argsort(-self.quality)]
        pairs = np.transpose(np.triu_indices(ITEMS, 1))
        return [
            ("q", ranked[a], ranked[b]) for a, b in self.rng.choice(pairs, count, replace=False)
        ]


def gate_opens(world):
    found = calibrate(world.judge, world.labelled_pairs(40), covariates=world.covariates)
    return bool(found.profile.covariates)


def recall(seed, options, calls=120, corrects=True, **world):
    world = World(seed, **world)
    covariates = world.covariates if corrects else ()
    reranker = Reranker(
        world.judge,
        TOP,
        calls,
        BiasAware.published(**options),
        seed,
        prior=None,
        covariates=covariates,
    )
    return world.recall(reranker.rerank("q", world.texts).order)


def rows():
    # Round-robin ignores the answers, so one round gives the same result as many.
    scheduled = {"acquisition": "round-robin", "round_size": 435}
    wins = {**scheduled, "count_wins": True}
    recalls = {
        "top-k rule": ({}, {}),
        "D-optimal": ({"acquisition": "d-optimal"}, {}),
        "round-robin": (scheduled, {}),
        "win counting": (wins, {}),
        "win counting, all 435 pairs": (wins, {"calls": 435}),
        "unbiased judge, corrected": ({}, {"length_bias": 0}),
        "unbiased judge, not corrected": ({}, {"length_bias": 0, "corrects": False}),
    }
    for name, (options, setting) in recalls.items():
        yield _row(
            f"recall: {name}",
            lambda seed, soft, o=options, s=setting: recall(seed, o, is_soft=soft, **s),
        )
    gates = {
        "biased judge": {},
        "unbiased judge": {"length_bias": 0},
        "unbiased judge, length is quality": {"length_bias": 0, "length_is_quality": 0.8},
    }
    for name, setting in gates.items():
        yield _row(
            f"bias found: {name}",
            lambda seed, soft, s=setting: gate_opens(World(seed, is_soft=soft, **s)),
        )


def _row(name, measure):
    row = {"figure": name}
    for kind, is_soft in (("verdicts", False), ("soft", True)):
        values = [measure(seed, is_soft) for seed in range(SEEDS)]
        row |= {kind: float(np.mean(values)), f"{kind} s.e.": float(np.std(values) / SEEDS**0.5)}
    return row


if __name__ == "__main__":
    save("bias_model", rows())
