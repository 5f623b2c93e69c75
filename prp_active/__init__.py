"""Finds the best k passages with few pairwise LLM calls. Start at `Reranker`."""

from importlib import import_module
from typing import TYPE_CHECKING

from prp_active.errors import JudgeError, UnreadableQueryError
from prp_active.result import Attribution, Call, Estimate, Hit, Result

if TYPE_CHECKING:
    from prp_active.calibration import calibrate
    from prp_active.model.profile import Profile
    from prp_active.reranker import Reranker
else:
    # NumPy and SciPy take most of a second to import, which `--help` should not pay.
    _HOMES = {"Reranker": "reranker", "Profile": "model.profile", "calibrate": "calibration"}

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


__all__ = [
    "Attribution",
    "Call",
    "Estimate",
    "Hit",
    "JudgeError",
    "Profile",
    "Reranker",
    "Result",
    "UnreadableQueryError",
    "calibrate",
]
