"""A model that grades passages, one at a time and with no word of who ranked them."""

import os
import re
from collections.abc import Sequence
from typing import Any

from prp_active.engine.asking import ask_all
from prp_active.engine.cache import AnswerCache
from prp_active.engine.events import Progress
from prp_active.errors import JudgeError
from prp_active.evidence import Choices
from prp_active.judges.base import Judge
from prp_active.judges.forms.grade import GRADE
from prp_active.judges.function import FunctionJudge
from prp_active.judges.prompts import PromptJudge
from prp_active.judges.resolve import resolve_judge

# A grader that read only a local judge's short excerpt would miss just what that judge missed.
_LEAST_PASSAGE_TOKENS = 1400
# What a provider adds to a model's name: a snapshot's date, or a tag that means "as usual".
_SNAPSHOT = re.compile(r"(-\d{4}-\d\d-\d\d|[-@]\d{8}|[-:]latest)\Z")


class Grader:
    """Takes whatever a judge may be. A function is `(query, passage)`, and returns 0 to 3."""

    def __init__(self, grader: Any, judge: Judge, cache: str | os.PathLike[str] | None) -> None:
        if isinstance(grader, str) and not re.match(r"(hf|openai):\s*\S", grader):
            raise ValueError(f'unknown grader {grader!r}; use "openai:MODEL" or "hf:MODEL"')
        model = resolve_judge(grader)
        if isinstance(model, PromptJudge):
            if model is not grader:
                shown = getattr(judge, "passage_tokens", 0)
                model.passage_tokens = max(_LEAST_PASSAGE_TOKENS, shown)
            criterion = judge.wording.criterion if isinstance(judge, PromptJudge) else None
            if criterion and not model.wording.criterion:
                model = model.reworded(criterion)
        elif not isinstance(model, FunctionJudge) and GRADE not in model.forms:
            raise TypeError(f"{model.name} cannot grade; give a language model or a function")
        self._model, self.name = model, model.name
        self._cache = None if cache is None else AnswerCache(cache)
        self.calls = self.tokens = 0

    def is_same_model(self, judge: Judge) -> bool:
        """By name, whichever client or provider each is reached through."""
        are_models = all(isinstance(each, PromptJudge) for each in (judge, self._model))
        return judge is self._model or (
            are_models and _model_name(judge) == _model_name(self._model)
        )

    def grade(
        self, pairs: Sequence[tuple[str, str]], on_progress: Progress | None = None
    ) -> list[int | None]:
        """For each (query, passage). None where a call was lost; raises if most were."""
        try:
            self._model.load()
            answers = ask_all(self._model, pairs, self._cache, on_progress, GRADE)
        except JudgeError as error:
            raise JudgeError(f"the grader failed: {error}") from error.__cause__
        self.calls, self.tokens = self.calls + answers.calls, self.tokens + answers.tokens
        grades = [each.order[0] if isinstance(each, Choices) else None for each in answers.readings]
        if grades.count(None) > len(grades) / 2:
            raise JudgeError(
                f"the grader {self.name} left {grades.count(None)} of {len(grades)} passages "
                f"ungraded{answers.losses}"
            )
        return grades


def _model_name(judge: Judge) -> str:
    name = judge.name.partition(":")[2] or judge.name
    return _SNAPSHOT.sub("", name.rstrip("/").rpartition("/")[2].lower())
