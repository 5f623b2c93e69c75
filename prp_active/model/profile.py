"""A judge profile: what `calibrate` measured, as a small versioned JSON file."""

import json
import os
from dataclasses import asdict, field
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

# Version 1 is version 2 without `scorer_share`.
FORMAT_VERSION, _READ_VERSIONS = 2, (1, 2)
_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)
_Number = Annotated[float, Field(strict=True)]
_Positive = Annotated[_Number, Field(gt=0)]
_NotNegative = Annotated[_Number, Field(ge=0)]


@dataclass(frozen=True, config=_CONFIG)
class Estimate:
    """A measured value, and its standard error."""

    value: _Number
    error: _NotNegative


@dataclass(frozen=True, config=_CONFIG)
class Profile:
    """What `calibrate` measured of a judge. A field out of its range raises `ValueError`.

    Biases and noise are in units of `scale` logits. What is None is learned on each query.
    """

    #: The name of the judge that was measured. Empty, the profile applies to any.
    judge: str = ""
    scale: _Positive | None = None
    noise: _Positive | None = None
    position_bias: Estimate | None = None
    first_stage_share: _NotNegative | None = None
    #: Only the covariates whose bias the labels showed.
    covariates: dict[str, Estimate] = field(default_factory=dict)
    #: The lasting worth of a standard deviation of the scorer that was the `prior`.
    scorer_share: _NotNegative | None = None

    def check_judge(self, name: str) -> None:
        """Raise `ValueError` if it was made for another model, through whichever client."""
        client, _, model = name.partition(":")
        if self.judge not in ("", name, client) and self.judge.partition(":")[2] != (model or None):
            raise ValueError(
                f"the profile was made for {self.judge}, and the judge is {name}; calibrate this "
                'judge, or empty the profile\'s "judge" if they are the same model'
            )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, in place of any file at `path`."""
        text = json.dumps({"version": FORMAT_VERSION, **asdict(self)}, indent=2)
        Path(path).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Profile:
        """Read what `save` wrote. Raises `OSError`, or a `ValueError` that names the fault."""
        try:
            fields = json.loads(Path(path).read_bytes())
            if not isinstance(fields, dict):
                raise ValueError("it is not a JSON object")
            if (version := fields.pop("version", None)) not in _READ_VERSIONS:
                raise ValueError(
                    f"its version is {version}; this release reads up to {FORMAT_VERSION}"
                )
            return cls(**fields)
        except ValidationError as invalid:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
            problem = "; ".join(faults)
        except ValueError as error:
            problem = str(error)
        raise ValueError(f"{path} is not a usable judge profile: {problem}")
