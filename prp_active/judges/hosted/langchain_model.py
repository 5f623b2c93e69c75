"""A LangChain chat model as the judge."""

from contextvars import ContextVar
from typing import Any

from prp_active.judges.hosted.completion import (
    Completion,
    is_cut_short,
    label_alternatives,
    tokens_of,
)
from prp_active.judges.hosted.framework import FrameworkJudge
from prp_active.judges.hosted.overrides import fields_of, innermost, stops_retries

# The callbacks of the chain that this rerank is part of.
chain_callbacks: ContextVar[Any] = ContextVar("chain_callbacks", default=None)


class LangChainJudge(FrameworkJudge):
    def call(self, llm: Any, prompt: str) -> Completion:
        # The tag hides the call from LangGraph's stream.
        config = {"callbacks": chain_callbacks.get(), "tags": ["nostream"]}
        # Cohere's client retries unless each call tells it not to.
        is_cohere = stops_retries.get() and "cohere_api_key" in fields_of(innermost(llm))
        options = {"request_options": {"max_retries": 0}} if is_cohere else {}
        message = llm.invoke(prompt, config, **options)
        if isinstance(message, str):
            return Completion(message)
        details, usage = message.response_metadata, message.usage_metadata or {}
        thoughts = (
            usage.get("output_token_details", {}).get("reasoning"),
            any(block["type"] == "reasoning" for block in message.content_blocks),
        )
        return Completion(
            str(message.text),
            label_alternatives(details.get("logprobs")),
            is_cut_short(
                *map(details.get, ("finish_reason", "done_reason", "stop_reason", "stopReason")),
                (details.get("incomplete_details") or {}).get("reason"),
            ),
            *tokens_of(usage),
            any(thoughts),
        )
