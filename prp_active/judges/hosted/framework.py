"""What LlamaIndex's and LangChain's LLMs share as judges. Both are pydantic models."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from prp_active import runtime
from prp_active.judges.hosted import overrides
from prp_active.judges.hosted.chat import ChatJudge, ChatOptions
from prp_active.judges.hosted.completion import Completion
from prp_active.judges.hosted.negotiation import Dialect
from prp_active.judges.hosted.overrides import copy_for, fields_of, innermost
from prp_active.judges.hosted.routing import routing_headers

_SECRET = re.compile(r"key|secret|password|credential|_token$|header")
_CLIENTS = "client", "async_client"


class FrameworkJudge(ChatJudge):
    """Calls a copy of the caller's LLM, through its sync method, in a thread.

    An LLM's async client belongs to the application's event loop, and breaks on any other.
    """

    def __init__(self, llm: Any, **options: Unpack[ChatOptions]) -> None:
        self._llm = llm
        core = innermost(llm)
        names = (getattr(core, name, None) for name in ("model_name", "model", "model_id"))
        model = next((name for name in names if isinstance(name, str)), "")
        super().__init__(
            f"{type(core).__name__}:{model}".rstrip(":"),
            overrides.first_dialect(llm),
            overrides.can_set_effort(llm),
            **options,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_llm": _Settings(self._llm)}

    def _settled(self) -> Any:
        """The LLM as it was at first use, so that the cache's key names the model that answers."""
        return runtime.resource(self, "llm", lambda: _snapshot(self._llm))

    def fingerprint(self) -> str:
        def describe(value: Any) -> Any:
            # Such as the model inside a LangChain binding.
            fields = {name: getattr(value, name) for name in fields_of(value)}
            public = {name: value for name, value in fields.items() if not _SECRET.search(name)}
            headers = [value for name, value in fields.items() if "header" in name]
            routes = routing_headers(getattr(value, "headers", None), *headers)
            url = str(getattr(value, "base_url", ""))
            return [type(value).__name__, public, url, *filter(None, [routes])]

        return json.dumps(self._settled(), default=describe, sort_keys=True, skipkeys=True)

    async def complete(self, prompt: str, dialect: Dialect) -> Completion:
        def call() -> Completion:
            llm = runtime.resource(self, repr(dialect), lambda: copy_for(self._settled(), dialect))
            overrides.stops_retries.set(dialect.stops_retries)
            return self.call(llm, prompt)

        return await runtime.blocking_call(call, self.request_timeout)

    @abstractmethod
    def call(self, llm: Any, prompt: str) -> Completion: ...


class _Settings:
    """Pickles an LLM as its settings: it holds clients, and LlamaIndex's own pickling harms it."""

    def __init__(self, llm: Any) -> None:
        self._llm = llm

    def __reduce__(self) -> tuple[Any, ...]:
        llm = self._llm
        settings = {
            name: _Settings(llm.bound) if name == "bound" else getattr(llm, name)
            for name, field in fields_of(llm).items()
            if name in llm.model_fields_set and not (field.exclude or name in _CLIENTS)
        }
        kind: Callable[..., Any] = type(llm)
        return partial(kind, **settings), ()


def _snapshot(llm: Any) -> Any:
    if "bound" in fields_of(llm):
        return llm.model_copy(update={"bound": _snapshot(llm.bound)})
    return llm.model_copy() if fields_of(llm) else llm
