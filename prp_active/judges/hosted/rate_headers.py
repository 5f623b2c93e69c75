"""What a response's headers say about the server's rate limit."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from prp_active.judges.base import Quota

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|)")


def seconds(value: str) -> float | None:
    """From a number of seconds, a duration such as "6m0.5s", or an HTTP date."""
    if ":" in value:
        try:
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        except ValueError:
            return None
    if not value or _AMOUNT.sub("", value):
        return None
    total = sum(float(amount) * _UNITS[unit] for amount, unit in _AMOUNT.findall(value))
    return total if total < math.inf else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    if (precise := seconds(headers.get("retry-after-ms", "") + "ms")) is not None:
        return precise
    return seconds(headers.get("retry-after", ""))


def quota(headers: Mapping[str, str], tokens: int) -> Quota | None:
    """The tighter of OpenAI's limits on requests and on tokens, for calls of `tokens` tokens."""
    found = []
    for unit, cost in (("requests", 1), ("tokens", tokens)):
        limit, remaining, reset = (
            seconds(headers.get(f"x-ratelimit-{name}-{unit}", ""))
            for name in ("limit", "remaining", "reset")
        )
        if cost and limit and remaining is not None and reset is not None:
            found.append(Quota(limit / cost, remaining / cost, reset))
    return min(found, key=lambda each: each.remaining, default=None)
