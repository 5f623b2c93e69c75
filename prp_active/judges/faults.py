"""Sorts a hosted model's errors into those that cost one call and those that end the rerank.

It goes by attributes, which the openai, anthropic and ollama clients share.
"""

from __future__ import annotations

import math
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from prp_active.errors import JudgeError
from prp_active.judges.base import CallFailed

_NO_QUOTA = re.compile(r"insufficient_quota|billing_hard_limit|credit balance")
_NO_MODEL = re.compile(r"model_not_found|invalid model|not a valid model|unknown model", re.I)
_DEFAULT_PAUSE = 0.25


def status_of(error: Exception) -> int | None:
    status = getattr(error, "status_code", None)
    status = status or getattr(getattr(error, "response", None), "status_code", None)
    return status if isinstance(status, int) else None


def classify(error: Exception, judge: str) -> Exception:
    """The server's own words are left out: they may quote the key or the passages."""
    status, said = status_of(error), f"{getattr(error, 'code', '')} {error}"
    if status in (401, 403):
        return JudgeError(f"{judge} refused the API key (HTTP {status}); check it and its rights")
    if status == 402 or (status and _NO_QUOTA.search(said)):
        return JudgeError(f"{judge} has no quota left (HTTP {status}); check the plan and billing")
    if status == 404 or (status == 400 and _NO_MODEL.search(said)):
        return JudgeError(
            f"{judge}: model not found (HTTP {status}); check its name, and the base URL, "
            "which usually ends in /v1"
        )
    if status == 429:
        return CallFailed("rate limit", retry_after=_retry_after(error) or _DEFAULT_PAUSE)
    if status is not None:
        is_passing = status >= 500 or status in (408, 409)
        return CallFailed(f"HTTP {status}", retry=is_passing, retry_after=_retry_after(error))
    # The deepest cause decides: openai's aiohttp transport wraps a lost connection as a timeout.
    for cause in reversed(_causes(error)):
        names = " ".join(kind.__name__ for kind in type(cause).__mro__)
        if "Timeout" in names:
            return CallFailed("timeout", retry=False)
        if re.search("Connect|Transport|OSError", names):
            return CallFailed("connection error")
    return CallFailed(f"bad reply: {type(error).__name__}")


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__)] if error else []


def _retry_after(error: Exception) -> float | None:
    headers: Any = getattr(getattr(error, "response", None), "headers", None) or {}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            is_date = ":" in value
            seconds = (
                parsedate_to_datetime(value).timestamp() - time.time()
                if is_date
                else float(value) * unit
            )
        except ValueError:
            continue
        if 0 <= seconds < math.inf:
            return seconds
    return None
