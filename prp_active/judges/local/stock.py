"""Label logits from a model's own forward pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicCache, DynamicLayer

from prp_active.features.text import shared_length

type Prompts = Sequence[Sequence[int]]


def _padded(model: Any, prompts: Prompts, side: str) -> tuple[Tensor, Tensor]:
    ids = pad_sequence([torch.tensor(prompt) for prompt in prompts], True, -1, side)
    return ids.clamp(min=0).to(model.device), (ids >= 0).long().to(model.device)


@contextmanager
def _labels_in_float32(model: Any, labels: Sequence[int]) -> Iterator[None]:
    """Logits lie near 28, where bfloat16 has steps of 0.125, so the labels' are computed again.

    This is done inside the head, since some models go on to scale or cap its output.
    """

    def recompute(head: Any, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
        logits, rows = logits.float(), list(labels)
        bias = None if head.bias is None else head.bias[rows].float()
        logits[..., rows] = functional.linear(inputs[0].float(), head.weight[rows].float(), bias)
        return logits

    with model.get_output_embeddings().register_forward_hook(recompute):
        yield


@torch.inference_mode()
def seq2seq(model: Any, prompts: Prompts, lead: Sequence[int], labels: Sequence[int]) -> Tensor:
    ids, mask = _padded(model, prompts, "right")
    fed = torch.tensor([[model.config.decoder_start_token_id, *lead]] * len(ids)).to(ids)
    with _labels_in_float32(model, labels):
        output = model(ids, attention_mask=mask, decoder_input_ids=fed, use_cache=False)
    logits: Tensor = output.logits
    return logits[:, -1, list(labels)]


@torch.inference_mode()
def causal(
    model: Any,
    prompts: Prompts,
    lead: Sequence[int],
    labels: Sequence[int],
    normalise: bool = False,
) -> Tensor:
    """The prompts already end with `lead`. Normalised, the logits are log-probabilities."""
    ids, mask = _padded(model, prompts, "left")
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    with _labels_in_float32(model, labels):
        logits: Tensor = model(
            ids, attention_mask=mask, position_ids=positions, logits_to_keep=1, use_cache=False
        ).logits
    return _of_labels(logits[:, -1], labels, normalise)


@torch.inference_mode()
def causal_in_turn(
    model: Any,
    prompts: Prompts,
    lead: Sequence[int],
    labels: Sequence[int],
    normalise: bool = False,
) -> Tensor:
    """`causal` for a CPU, which pays for every token: no padding, and no prefix read twice.

    In sorted order, neighbours share the chat template, the question and often passage A.
    """
    logits, cache = {}, None
    held: tuple[int, ...] = ()
    for prompt in sorted({*map(tuple, prompts)}):
        shared = shared_length(held, prompt)
        if cache is not None and shared < len(held):
            cache.crop(shared - len(held))
        ids = torch.tensor([prompt[shared:]])
        with _labels_in_float32(model, labels):
            output = model(ids, cache=cache, use_cache=True, logits_to_keep=1)
        logits[prompt] = _of_labels(output.logits[0, -1], labels, normalise)
        if _can_rewind(made := output.get("cache")):
            cache, held = made, prompt
    return torch.stack([logits[tuple(prompt)] for prompt in prompts])


def _of_labels(logits: Tensor, labels: Sequence[int], normalise: bool) -> Tensor:
    return (logits.float().log_softmax(-1) if normalise else logits)[..., list(labels)]


def _can_rewind(cache: Any) -> bool:
    """Sliding windows and recurrent states forget their beginning."""
    return type(cache) is DynamicCache and {*map(type, cache.layers)} == {DynamicLayer}
