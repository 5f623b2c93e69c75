"""The headers of a client that may choose which model answers, for the cache's key."""

import re
from collections.abc import Mapping
from typing import Any

# What every client sends, and the keys, which change without changing the answers.
_ORDINARY = re.compile(
    r"accept.*|connection|content-type|user-agent|authorization|(x-(goog-)?)?api-key"
    r"|x-stainless-.*|x-goog-api-client"
)


def routing_headers(*sources: Any) -> dict[str, str]:
    """Sources that are no mapping are skipped."""
    return {
        name.lower(): value
        for headers in sources
        if isinstance(headers, Mapping)
        for name, value in headers.items()
        if isinstance(value, str) and not _ORDINARY.fullmatch(name.lower())
    }
