"""The endpoint's Prometheus metrics. Every label's values come from a fixed set."""

import os
import re
from collections.abc import Awaitable, Callable
from time import monotonic

from prp_active.engine.events import CallEnded, Event, Stopped
from prp_active.errors import needs_extra
from prp_active.result import Call

with needs_extra("server"):
    from fastapi import HTTPException, Response
    from prometheus_client import (
        CONTENT_TYPE_LATEST,
        CollectorRegistry,
        Counter,
        Gauge,
        Histogram,
        generate_latest,
    )
    from prometheus_client.multiprocess import MultiProcessCollector

#: Where it is set as a process starts, prometheus-client keeps that process's values in the folder.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120)
# A judge of the user's own may give any words as a cause, so only these become labels.
_KNOWN_CAUSE = re.compile(
    r"HTTP [1-5][0-9][0-9]|rate limit|timeout|straggler|unusable answer|connection error"
    r"|context length exceeded|bad reply|negotiation|the rerank ended"
)


class Metrics:
    """One application's, in a registry of its own."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, meaning: str, label: str) -> Counter:
            return Counter(f"prp_active_{name}", meaning, [label], registry=registry)

        self._requests = counter("requests", "Rerank requests, by HTTP status.", "status")
        self._stops = counter("reranks", "Reranks, by the reason that they stopped.", "stop_reason")
        self._calls = counter("calls", "Judge calls: answered, cached or lost.", "outcome")
        self._lost = counter("lost_calls", "Judge calls that gave no answer.", "cause")
        self._tokens = counter("tokens", "Tokens of the calls that were sent.", "kind")
        self._seconds = Histogram(
            "prp_active_request_seconds",
            "The time to answer a rerank request.",
            ["status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.queue = Gauge(
            "prp_active_queue", "Requests in hand.", multiprocess_mode="livesum", registry=registry
        )

    async def measured(self, respond: Callable[[], Awaitable[Response]]) -> Response:
        started, status = monotonic(), 500
        try:
            response = await respond()
            status = response.status_code
            return response
        except HTTPException as refusal:
            status = refusal.status_code
            raise
        finally:
            self._requests.labels(status).inc()
            self._seconds.labels(status).observe(monotonic() - started)

    def note(self, event: Event) -> None:
        if isinstance(event, Stopped):
            self._stops.labels(event.reason).inc()
        elif isinstance(event, CallEnded):
            self._count(event.call)

    def _count(self, call: Call) -> None:
        if call.cached:
            self._calls.labels("cached").inc()
            return
        self._calls.labels("lost" if call.lost else "answered").inc()
        self._tokens.labels("prompt").inc(call.prompt_tokens)
        self._tokens.labels("completion").inc(call.completion_tokens)
        if call.lost:
            known = _KNOWN_CAUSE.match(call.lost)
            self._lost.labels(known[0] if known else "other").inc()

    def page(self) -> Response:
        """Summed over all workers, where there are several."""
        registry = self._registry
        if SHARED_FOLDER_VARIABLE in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
