"""What LlamaIndex's and LangChain's LLMs share as judges. Both are pydantic models."""

from __future__ import annotations

import json
import re
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from prp_active import runtime
from prp_active.judges.chat import ChatJudge, ChatOptions, Completion, Dialect

_SECRET = re.compile(r"key|secret|password|credential|_token$|header")


class FrameworkJudge(ChatJudge):
    """Calls a copy of the caller's LLM, through its sync method, in a thread.

    An LLM's async client belongs to the application's event loop, and breaks on any other.
    """

    def __init__(self, llm: Any, **options: Unpack[ChatOptions]) -> None:
        self._llm = llm
        core = innermost(llm)
        names = (getattr(core, name, None) for name in ("model_name", "model"))
        model = next((name for name in names if isinstance(name, str)), "")
        dialect = Dialect() if "top_logprobs" in _fields(core) else Dialect().for_text()
        super().__init__(f"{type(core).__name__}:{model}".rstrip(":"), dialect, **options)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_llm": _Settings(self._llm)}

    def _settled(self) -> Any:
        """The LLM as it was at first use, so that the cache's key names the model that answers."""
        return runtime.resource(self, "llm", lambda: _snapshot(self._llm))

    def fingerprint(self) -> str:
        def describe(value: Any) -> Any:
            # Such as the model inside a LangChain binding.
            fields = {name: getattr(value, name) for name in _fields(value)}
            public = {name: value for name, value in fields.items() if not _SECRET.search(name)}
            return [type(value).__name__, public, str(getattr(value, "base_url", ""))]

        return json.dumps(self._settled(), default=describe, sort_keys=True, skipkeys=True)

    async def complete(self, prompt: str, dialect: Dialect) -> Completion:
        def call() -> Completion:
            llm = runtime.resource(self, repr(dialect), lambda: _copy_for(self._settled(), dialect))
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
            for name, field in _fields(llm).items()
            if not field.exclude and name in llm.model_fields_set
        }
        kind: Callable[..., Any] = type(llm)
        return partial(kind, **settings), ()


def innermost(llm: Any) -> Any:
    """The model inside LangChain's `bind`, `with_config` and `with_retry`."""
    return innermost(llm.bound) if "bound" in _fields(llm) else llm


def _snapshot(llm: Any) -> Any:
    if "bound" in _fields(llm):
        return llm.model_copy(update={"bound": _snapshot(llm.bound)})
    return llm.model_copy() if _fields(llm) else llm


def _copy_for(llm: Any, dialect: Dialect) -> Any:
    """A copy that asks in this dialect and never retries, which the budget would not see."""
    fields = _fields(llm)
    wanted: dict[str, Any] = {"max_retries": 0, "max_attempt_number": 1}
    if "bound" in fields:
        wanted["bound"] = _copy_for(llm.bound, dialect)
    if dialect.sets_temperature:
        wanted["temperature"] = 0
    if "top_logprobs" in fields:
        wanted["logprobs"] = bool(dialect.top_logprobs) or None
        wanted["top_logprobs"] = dialect.top_logprobs or None
        limit = dialect.max_tokens if dialect.limit_name == "max_tokens" else None
        wanted |= {"max_tokens": limit, "num_predict": limit}
    if not (update := {name: value for name, value in wanted.items() if name in fields}):
        return llm
    copy = llm.model_copy(update=update)
    # A client that exists already has its retries built in.
    for name in () if "bound" in fields else ("_client", "root_client"):
        client: Any = getattr(copy, name, None)
        if hasattr(client, "with_options"):
            object.__setattr__(copy, name, client := client.with_options(max_retries=0))
            if name == "root_client":
                copy.client = client.chat.completions
    return copy


def _fields(model: Any) -> dict[str, Any]:
    return getattr(type(model), "model_fields", {})
