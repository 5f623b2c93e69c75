"""A LlamaIndex LLM as the judge."""

from __future__ import annotations

from typing import Any

from prp_active.judges.chat import Completion
from prp_active.judges.framework import FrameworkJudge


class LlamaIndexJudge(FrameworkJudge):
    def call(self, llm: Any, prompt: str) -> Completion:
        from llama_index.core.llms import ChatMessage

        response = llm.chat([ChatMessage(role="user", content=prompt)])
        choices = getattr(response.raw, "choices", None)
        first_position = response.logprobs[0] if response.logprobs else []
        usage = response.additional_kwargs
        if isinstance(response.raw, dict):
            usage = response.raw.get("usage") if isinstance(response.raw.get("usage"), dict) else {}
        return Completion(
            response.message.content or "",
            [(each.token, each.logprob) for each in first_position],
            bool(choices and choices[0].finish_reason == "length"),
            usage.get("prompt_tokens") or 0,
            usage.get("completion_tokens") or 0,
        )
