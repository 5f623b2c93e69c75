"""Traits of a passage's presentation that may sway a judge."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from prp_active.errors import check_choice
from prp_active.model.arrays import Floats

type Covariate = Callable[[str], float]
type Covariates = Iterable[str] | Mapping[str, Covariate]

_MARKUP = re.compile(r"^[ \t]*(?:[-*\u2022|>]|#+|\d+[.)])[ \t]|\*\*|`+", re.MULTILINE)


def length(text: str) -> float:
    return math.log1p(len(text))


def formatting(text: str) -> float:
    """Grows with the number of bullets, headings, table rows, bold and code marks."""
    return math.log1p(len(_MARKUP.findall(text)))


BUILT_IN: dict[str, Covariate] = {"length": length, "formatting": formatting}


def resolve_covariates(covariates: Covariates) -> dict[str, Covariate]:
    if isinstance(covariates, Mapping):
        return dict(covariates)
    names = [covariates] if isinstance(covariates, str) else list(covariates)
    for name in names:
        check_choice("covariate", name, BUILT_IN)
    return {name: BUILT_IN[name] for name in names}


def measure(covariates: Mapping[str, Covariate], texts: Sequence[str]) -> dict[str, Floats]:
    values = {
        name: np.array([covariate(text) for text in texts], dtype=float)
        for name, covariate in covariates.items()
    }
    for name, column in values.items():
        if not np.isfinite(column).all():
            raise ValueError(f"the covariate {name!r} must give a finite number for every text")
    return values
