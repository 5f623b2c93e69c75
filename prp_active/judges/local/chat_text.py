"""For a local chat model whose next token is not its verdict."""

import re
from typing import Any

import torch

from prp_active.judges.base import Reply
from prp_active.judges.forms import Form
from prp_active.judges.hosted.completion import Completion
from prp_active.judges.hosted.negotiation import TEXT_TOKENS

_OPEN_THOUGHT = re.compile(r"<(think|thinking|reasoning)>\s*\Z")
_TAIL_TOKENS = 8


class ChatText:
    """Used from the model's thread alone, so its tokenizer needs no lock."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer

    def past_thought(self, ids: list[int], lead: list[int]) -> list[int]:
        """Closes a thought that the template opens, where "Passage A" would only begin to muse."""
        turn = ids[: len(ids) - len(lead)]
        if opened := _OPEN_THOUGHT.search(self._tokenizer.decode(turn[-_TAIL_TOKENS:])):
            turn += self._tokenizer.encode(f"\n</{opened[1]}>\n\n", add_special_tokens=False)
        return turn + lead

    @torch.inference_mode()
    def written_reply(self, ids: list[int], form: Form) -> Reply:
        prompt = torch.tensor([ids], device=self._model.device)
        written = self._model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=TEXT_TOKENS,
            do_sample=False,
        )[0, len(ids) :]
        text = self._tokenizer.decode(written, skip_special_tokens=True)
        return Reply(Completion(text).evidence(form), len(ids), len(written))
