"""A LangChain chat model as the judge."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

from prp_active.judges.chat import Completion
from prp_active.judges.framework import FrameworkJudge, innermost
from prp_active.judges.openai_api import first_alternatives

# The callbacks of the chain that this rerank is part of.
chain_callbacks: ContextVar[Any] = ContextVar("chain_callbacks", default=None)


class LangChainJudge(FrameworkJudge):
    def call(self, llm: Any, prompt: str) -> Completion:
        from langchain_core.language_models import BaseChatModel

        # The tag hides the call from LangGraph's stream, and the setting from every other.
        config = {"callbacks": chain_callbacks.get(), "tags": ["nostream"]}
        is_chat_model = isinstance(innermost(llm), BaseChatModel)
        message = llm.invoke(prompt, config, **({"stream": False} if is_chat_model else {}))
        if isinstance(message, str):
            return Completion(message)
        details, usage = message.response_metadata, message.usage_metadata or {}
        return Completion(
            str(message.text),
            first_alternatives(details.get("logprobs")),
            "length" in (details.get("finish_reason"), details.get("done_reason")),
            usage.get("input_tokens", 0),
            usage.get("output_tokens", 0),
        )
