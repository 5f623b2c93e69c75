import random
from pathlib import Path

import numpy as np
import pytest
from support import sigmoid

from eval.mock_server import worth
from eval.quality.bias_model import World, gate_opens
from prp_active import Profile, Reranker, calibrate
from prp_active.calibration.labels import LabelledPair
from prp_active.model.profile import Estimate


@pytest.mark.parametrize("is_soft", [False, True])
@pytest.mark.parametrize(
    ("world", "least", "most"),
    [
        ({}, 0.7, 1),
        ({"length_bias": 0}, 0, 0.1),
        ({"length_bias": 0, "length_is_quality": 0.9}, 0, 0.1),
    ],
)
def test_the_bias_test(world, least, most, is_soft):
    opened = [gate_opens(World(seed, is_soft=is_soft, **world)) for seed in range(40)]
    assert least <= np.mean(opened) <= most


def test_a_profile_removes_the_bias_that_the_labels_showed():
    world = World(0, is_soft=True)
    found = calibrate(world.judge, world.labelled_pairs(80), covariates=world.covariates)
    assert found.profile.position_bias.value * found.profile.scale == pytest.approx(0.5, abs=0.01)
    assert found.profile.covariates["length"].value * found.profile.scale == pytest.approx(
        2, abs=0.6
    )
    found.profile.save("profile.json")
    assert Profile.load("profile.json") == found.profile

    def recall(seed, **options):
        other = World(seed, is_soft=True)
        options |= {"covariates": other.covariates} if options else {}
        return other.recall(
            Reranker(other.judge, 5, 80, prior=None, **options).rerank("q", other.texts).order
        )

    assert sum(recall(seed, profile="profile.json") - recall(seed) for seed in range(1, 9)) > 1.5


def test_a_first_stage_that_beats_the_judge_gets_a_larger_share():
    rng = random.Random(0)
    pairs = [
        LabelledPair(
            f"q{n}",
            f"a worth={rng.gauss(0.3, 1):.3f}",
            f"b worth={rng.gauss(0, 1):.3f}",
            rng.gauss(1, 1),
        )
        for n in range(60)
    ]
    found = calibrate(lambda query, a, b: sigmoid(worth(a) - worth(b)), pairs)
    assert found.profile.first_stage_share > 1


def test_the_first_format_opens():
    Path("p.json").write_text(
        '\ufeff{"version": 1, "judge": "j", "scale": 2, "noise": 0.5, "first_stage_share": null, '
        '"position_bias": {"value": 1, "error": 0.1}, '
        '"covariates": {"length": {"value": 3, "error": 1}}}',
        encoding="utf-8",
    )
    assert Profile.load("p.json") == Profile(
        "j", 2, 0.5, Estimate(1, 0.1), None, {"length": Estimate(3, 1)}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 3}', "version is 3"),
        ('{"version": 1, "scale": 0}', "scale"),
        ("[]", "not a JSON object"),
        ('{"version": 1, "noise": NaN}', "noise: .*finite"),
        ('{"version": 1, "scale": "2"}', "scale: .*number"),
        ('{"version": 1, "sacle": 2}', "sacle"),
        ('{"version": 1, "covariates": {"length": {"value": 1}}}', "covariates.length.error"),
    ],
)
def test_a_bad_profile(text, message):
    Path("p.json").write_text(text)
    with pytest.raises(ValueError, match=f"p.json is not a usable judge profile.*{message}"):
        Reranker("openai:m", profile="p.json")
