"""A plain function as the judge."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from prp_active import runtime
from prp_active.evidence import Evidence
from prp_active.judges.base import DEFAULT_CONCURRENCY, CallFailed, Judge, Reply, Request


class FunctionJudge(Judge):
    """`function(query, first, second)`, sync or async, gives the chance that `first` is better.

    It is called from many threads at once unless `max_concurrency` is 1. Exactly 0 or 1 is a bare
    verdict, and None is no answer. A `name` lets its answers be cached.
    """

    def __init__(
        self,
        function: Callable[[str, str, str], Any],
        *,
        name: str | None = None,
        max_concurrency: int = DEFAULT_CONCURRENCY,
    ) -> None:
        own_name = getattr(function, "__name__", type(function).__name__)
        super().__init__(name or f"function:{own_name}", max_concurrency)
        self._function: Any = function
        self._fingerprint = name and f"function:{name}"
        self.rates_passages = callable(getattr(function, "relevance", None))

    def fingerprint(self) -> str:
        return self._fingerprint or super().fingerprint()

    async def ask(self, request: Request) -> Reply:
        function = self._function if request.is_pair else self._function.relevance
        value = await runtime.blocking_call(lambda: function(*request.texts), timeout=None)
        if inspect.isawaitable(value):
            loop = runtime.caller_loop.get() or asyncio.get_running_loop()
            value = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_wait(value), loop))
        if value is None:
            return Reply(None)
        if not hasattr(value, "__float__") or not 0 <= float(value) <= 1:
            raise CallFailed("return value not a probability in 0..1", retry=False)
        return Reply(Evidence.from_probability(float(value)))


async def _wait(value: Awaitable[Any]) -> Any:
    return await value
