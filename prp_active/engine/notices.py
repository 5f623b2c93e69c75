"""What the log says of a rerank that went less well than it might have."""

from __future__ import annotations

import logging

from prp_active import runtime
from prp_active.judges.base import Judge
from prp_active.judges.prompts import PromptJudge
from prp_active.result import Result

_log = logging.getLogger(__name__)


def log_notices(judge: Judge, result: Result, answers: int) -> None:
    if result.error:
        _log.warning("kept the first stage's order: %s", result.error)
    elif result.degraded:
        _log.warning("the ranking is degraded: %s", result.degraded)
    elif result.failures:
        _log.info("%s lost calls: %s", judge.name, result.failures)
    if result.verdicts > answers / 2:
        # Whoever wrote a function knows what it returns.
        level = logging.WARNING if isinstance(judge, PromptJudge) else logging.INFO
        message = "%s gives bare verdicts, not probabilities, so it needs more calls"
        runtime.resource(judge, "verdicts notice", lambda: _log.log(level, message, judge.name))
