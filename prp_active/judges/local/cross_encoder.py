"""A cross-encoder as a `prior`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from prp_active import runtime
from prp_active.errors import check_choice, needs_extra

if TYPE_CHECKING:
    from prp_active.judges.local.scoring_model import ScoringModel

_PRECISIONS = ("auto", "bfloat16", "float16", "float32")


class CrossEncoder:
    """Called with a query and texts, it returns each text's log-odds of being relevant.

    `model` is a sequence classifier's folder, or its name on huggingface.co. `prior="hf:NAME"`
    is short for `prior=CrossEncoder("NAME")`. Raises `JudgeError` if it cannot be loaded.
    """

    def __init__(self, model: str, *, device: str = "auto", precision: str = "auto") -> None:
        check_choice("precision", precision, _PRECISIONS)
        if not model.strip():
            raise ValueError('name the cross-encoder: prior="hf:NAME_OR_FOLDER"')
        self.name = f"hf:{model}"
        self._source = model, device, precision

    def __repr__(self) -> str:
        return f"CrossEncoder({self.name!r})"

    @property
    def model(self) -> ScoringModel:
        return runtime.resource(self, "model", self._load)

    def _load(self) -> ScoringModel:
        with needs_extra("local"):
            from prp_active.judges.local.scoring_model import shared_scoring_model
        return shared_scoring_model(*self._source)

    def load(self) -> None:
        _ = self.model

    def __call__(self, query: str, texts: Sequence[str]) -> list[float]:
        distinct = [*dict.fromkeys(texts)]
        logits = dict(zip(distinct, self.model.logits(query, distinct), strict=True))
        return [logits[text] for text in texts]
