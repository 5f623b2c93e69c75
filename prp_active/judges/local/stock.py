"""Label logits from a model's own forward pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Prompts = Sequence[Sequence[int]]


def _padded(model: Any, prompts: Prompts, side: str) -> tuple[Tensor, Tensor]:
    ids = pad_sequence([torch.tensor(prompt) for prompt in prompts], True, -1, side)
    return ids.clamp(min=0).to(model.device), (ids >= 0).long().to(model.device)


@torch.inference_mode()
def seq2seq(model: Any, prompts: Prompts, lead: Sequence[int], labels: Sequence[int]) -> Tensor:
    ids, mask = _padded(model, prompts, "right")
    fed = torch.tensor([[model.config.decoder_start_token_id, *lead]] * len(ids)).to(ids)
    logits: Tensor = model(ids, attention_mask=mask, decoder_input_ids=fed, use_cache=False).logits
    return logits[:, -1, list(labels)]


@torch.inference_mode()
def causal(model: Any, prompts: Prompts, lead: Sequence[int], labels: Sequence[int]) -> Tensor:
    """The prompts already end with `lead`."""
    ids, mask = _padded(model, prompts, "left")
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    logits: Tensor = model(
        ids, attention_mask=mask, position_ids=positions, logits_to_keep=1, use_cache=False
    ).logits
    return logits[:, -1, list(labels)]
