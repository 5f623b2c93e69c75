"""A LlamaIndex LLM as the judge."""

from typing import Any

from pydantic import BaseModel

from prp_active.judges.hosted.completion import (
    Completion,
    from_chat_response,
    is_cut_short,
    tokens_of,
)
from prp_active.judges.hosted.framework import FrameworkJudge


class LlamaIndexJudge(FrameworkJudge):
    def call(self, llm: Any, prompt: str) -> Completion:
        from llama_index.core.llms import ChatMessage

        response = llm.chat([ChatMessage(role="user", content=prompt)])
        raw = response.raw
        raw = raw.model_dump(warnings=False) if isinstance(raw, BaseModel) else raw
        raw = raw if isinstance(raw, dict) else {}
        choice = next((each for each in raw.get("choices") or () if isinstance(each, dict)), raw)
        if "choices" in raw and isinstance(choice.get("message"), dict):
            return from_chat_response(raw)
        usage = raw.get("usage")
        first_position = response.logprobs[0] if response.logprobs else []
        return Completion(
            response.message.content or "",
            [(each.token, each.logprob) for each in first_position],
            is_cut_short(*map(choice.get, ("finish_reason", "done_reason", "stop_reason"))),
            *tokens_of(usage if isinstance(usage, dict) else response.additional_kwargs),
            any(block.block_type == "thinking" for block in response.message.blocks),
        )
