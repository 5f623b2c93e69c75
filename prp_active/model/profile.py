"""A judge profile: what `calibrate` measured, as a small versioned JSON file."""

from __future__ import annotations

import json
import math
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from prp_active.errors import check_not_negative, check_positive

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.value) and 0 <= self.error < math.inf):
            raise ValueError(f"{self} needs a finite value and an error of 0 or more")


@dataclass(frozen=True)
class Profile:
    """Biases and noise are in units of `scale` logits. What is None is learned on each query."""

    #: The name of the judge that was measured. Empty, the profile applies to any.
    judge: str = ""
    scale: float | None = None
    noise: float | None = None
    position_bias: Estimate | None = None
    first_stage_share: float | None = None
    #: Only the covariates whose bias the labels showed.
    covariates: dict[str, Estimate] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("scale", "noise"):
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        check_not_negative("first_stage_share", self.first_stage_share)

    def check_judge(self, name: str) -> None:
        """Raise `ValueError` if it was made for another model, through whichever client."""
        client, _, model = name.partition(":")
        if self.judge not in ("", name, client) and self.judge.partition(":")[2] != (model or None):
            raise ValueError(
                f"the profile was made for {self.judge}, and the judge is {name}; calibrate this "
                'judge, or empty the profile\'s "judge" if they are the same model'
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        text = json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=2)
        Path(path).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Profile:
        try:
            fields = json.loads(Path(path).read_bytes())
            version = fields.pop("version", None)
            if version != FORMAT_VERSION:
                raise ValueError(f"its version is {version}; this release reads {FORMAT_VERSION}")
            bias, covariates = fields.pop("position_bias", None), fields.pop("covariates", {})
            return cls(
                position_bias=Estimate(**bias) if bias else None,
                covariates={name: Estimate(**found) for name, found in covariates.items()},
                **fields,
            )
        except (ValueError, TypeError, AttributeError) as error:
            raise ValueError(f"{path} is not a usable judge profile: {error}") from error
