"""A plain function as the judge."""

import asyncio
import inspect
import math
from collections.abc import Awaitable, Callable
from typing import Any

from prp_active import runtime
from prp_active.judges.base import (
    DEFAULT_CONCURRENCY,
    CallFailed,
    Concurrency,
    Judge,
    Reply,
    Request,
)
from prp_active.judges.forms import FORMS
from prp_active.judges.hosted import faults

_HUNG_SECONDS = 30.0
# Each hung call keeps its thread. This many times the concurrency limit may do so.
_MOST_HUNG = 8


class FunctionJudge(Judge):
    """`function(query, first, second)`, sync or async, gives the chance that `first` is better.

    It is called from many threads at once unless `max_concurrency` is 1. Exactly 0 or 1 is a bare
    verdict, and None is no answer. A `name` lets its answers be cached. With a method
    `relevance(query, text)` it can rate a passage, and with `rank(query, texts)`, which returns
    places in `texts`, best first, it can order a group.
    """

    def __init__(
        self,
        function: Callable[[str, str, str], Any],
        *,
        name: str | None = None,
        max_concurrency: int | None = None,
        requests_per_minute: float | None = None,
        request_timeout: float | None = None,
    ) -> None:
        own_name = getattr(function, "__name__", type(function).__name__)
        super().__init__(
            name or f"function:{own_name}",
            DEFAULT_CONCURRENCY if max_concurrency is None else max_concurrency,
        )
        self.set_pace(requests_per_minute, request_timeout)
        self._function: Any = function
        self._fingerprint = name and f"function:{name}"
        # A limit of the user's may be all that keeps the function safe.
        self._is_limit_strict = max_concurrency is not None
        self.forms = [form for form in FORMS if callable(getattr(function, form.method, None))]

    def fingerprint(self) -> str:
        return self._fingerprint or super().fingerprint()

    def concurrency(self) -> Concurrency:
        return Concurrency(
            self.max_concurrency, math.inf if self._is_limit_strict else _HUNG_SECONDS
        )

    async def ask(self, request: Request) -> Reply:
        try:
            value = await self._call(request)
        except Exception as error:
            # It may wrap a provider's client, whose rate limit is paced to like any other.
            if isinstance(error, TimeoutError) or faults.status_of(error) == 429:
                raise faults.Fault.of(error).outcome(self.name) from error
            raise
        if value is None:
            return Reply(None)
        try:
            return Reply(request.form.read_value(value))
        except ValueError as wanted:
            advice = f"return {wanted}, or None for no answer"
            raise CallFailed(f"return value not {wanted}", retry=False, advice=advice) from None

    async def _call(self, request: Request) -> Any:
        function = getattr(self._function, request.form.method)
        running: set[object] = runtime.resource(self, "running", set)
        if len(running) >= (1 + _MOST_HUNG) * self.max_concurrency:
            advice = "give the function's own requests a timeout"
            raise CallFailed("earlier calls still hang", retry=False, advice=advice)

        def call() -> Any:
            running.add(call)
            try:
                return function(*request.form.arguments(request.texts))
            finally:
                running.discard(call)

        linger = _HUNG_SECONDS if self._is_limit_strict else 0
        value = await runtime.blocking_call(call, self.request_timeout, linger)
        if not inspect.isawaitable(value):
            return value
        async with asyncio.timeout(self.request_timeout):
            future = asyncio.run_coroutine_threadsafe(_wait(value), self._loop())
            return await asyncio.wrap_future(future)

    def _loop(self) -> asyncio.AbstractEventLoop:
        """One for each function, so that a client which it keeps always meets the same loop."""
        try:
            return runtime.loop_for(getattr(self._function, "__self__", self._function))
        except TypeError:  # It has slots, and takes no weak reference.
            return runtime.loop_for(self)


async def _wait(value: Awaitable[Any]) -> Any:
    return await value
