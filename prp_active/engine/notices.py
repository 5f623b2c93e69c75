"""What the result and the log say of a rerank that went less well than it might have."""

import logging

from prp_active import runtime
from prp_active.engine.dispatch import Dispatcher
from prp_active.evidence import TIE, Evidence
from prp_active.judges.base import Judge
from prp_active.judges.forms import RATING
from prp_active.judges.prompts import PromptJudge
from prp_active.result import Result, StopReason

_MOST_LOST_SHARE = 0.2
_log = logging.getLogger(__name__)


def why_order_is_kept(dispatcher: Dispatcher, stop: StopReason) -> str | None:
    """Where a judge that did not fail has still left the first stage's order as it was."""
    name, answers = dispatcher.judge.name, dispatcher.evidence
    if not answers and stop == "timeout" and dispatcher.ledger.calls:
        return f"{name} gave no answer before the timeout"
    if not answers and stop == "timeout":
        return "the timeout came before any call could be sent"
    if not answers and stop == "token budget":
        return "the token budget does not pay for one call"
    compared = {evidence for request, evidence in answers.items() if request.form != RATING}
    leans = {each.lean for each in answers.values() if isinstance(each, Evidence) and each != TIE}
    if compared == {TIE} and leans <= {-1}:
        return f"{name} found no passage better than another"
    return None


def damage(dispatcher: Dispatcher, stop: StopReason, unread: int, size: int) -> str | None:
    """What lost calls have cost, where that is enough to matter."""
    lost, calls = dispatcher.failures.total(), dispatcher.ledger.calls
    if not unread and lost <= _MOST_LOST_SHARE * calls:
        return None
    text = f"{dispatcher.judge.name} lost {lost} of {calls} calls"
    if unread:
        text = f"{unread} of {size} passages went unread, and {text}"
    if lost or dispatcher.lockout:
        return text + dispatcher.explain_losses()
    return f"{text}; the {stop if stop in ('timeout', 'token budget') else 'budget'} came first"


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
