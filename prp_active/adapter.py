"""What the LlamaIndex and LangChain adapters share. Both frameworks build on pydantic."""

import os
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from prp_active.reranker import CallOptions, Reranker
from prp_active.result import Result


class Adapter(BaseModel):
    """Takes `Reranker`'s options. Its fields describe them, and never hold a key or a client."""

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    judge: str = Field(frozen=True)
    top_n: int
    budget: int | None
    token_budget: int | None = None
    options: dict[str, Any] = Field(frozen=True)
    #: Called with each rerank's `Result`: its calls, failures and error.
    on_result: Callable[[Result], object] | None = Field(None, exclude=True, repr=False)
    _reranker: Reranker = PrivateAttr()

    def __init__(self, judge: Any, top_n: int = 10, budget: int | None = None, **options: Any):
        # "options" is how a dumped adapter brings them back.
        options = {**options.pop("options", {}), **options}
        own = {name: options.pop(name) for name in type(self).model_fields if name in options}
        reranker = Reranker(judge, top_n, budget, token_budget=own.get("token_budget"), **options)
        super().__init__(
            judge=judge if isinstance(judge, str) else repr(reranker.options.judge),
            top_n=top_n,
            budget=budget,
            options={name: _described(value) for name, value in options.items()},
            **own,
        )
        self._reranker = reranker

    def _call_options(self) -> CallOptions:
        return {"top_n": self.top_n, "budget": self.budget, "token_budget": self.token_budget}

    def _reported(self, result: Result) -> Result:
        if self.on_result:
            self.on_result(result)
        return result


def _described(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_described, value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    is_plain = value is None or isinstance(value, str | int | float)
    # Not a string, which could be read back as a path or a name.
    return value if is_plain else {"object": type(value).__name__}
