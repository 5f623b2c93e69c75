"""A forward pass for Flan-T5 that computes the label logits and nothing else.

Products that share an input are fused, cross-attention moves its K and V projections onto
the few decoder positions, and on a CPU prompts are packed without padding.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from prp_active.judges.local.linear import ROTATION_BLOCK, FloatLinear, Int8Linear

MakeLinear = Callable[[Tensor], Callable[[Tensor], Tensor]]
_GELU_SLOPE = (2 / torch.pi) ** 0.5
# Activations of about this many tokens stay in a CPU's cache from one product to the next.
_CPU_PACK_TOKENS = 1024


def supports(config: Any) -> bool:
    return bool(
        config.model_type == "t5"
        and config.is_gated_act
        and config.dense_act_fn == "gelu_new"
        and not any(size % ROTATION_BLOCK for size in (config.d_model, config.d_ff, config.d_kv))
    )


class _Norm:
    def __init__(self, norm: Any) -> None:
        self._weight = norm.weight.to(torch.float32, copy=True)
        self._epsilon = norm.variance_epsilon

    def __call__(self, stream: Tensor) -> Tensor:
        if stream.is_cuda:  # One kernel; on a CPU it is slower than these steps.
            return functional.rms_norm(stream, stream.shape[-1:], self._weight, self._epsilon)
        squares = torch.linalg.vector_norm(stream, dim=-1, keepdim=True).square_()
        normed: Tensor = stream * torch.rsqrt(squares / stream.shape[-1] + self._epsilon)
        return normed.mul_(self._weight)


class _FeedForward:
    def __init__(self, layer: Any, linear: MakeLinear) -> None:
        dense = layer.DenseReluDense
        self._norm = _Norm(layer.layer_norm)
        self._in = linear(torch.cat([dense.wi_0.weight, dense.wi_1.weight]))
        self._out = linear(dense.wo.weight)

    def __call__(self, stream: Tensor) -> Tensor:
        gate, value = self._in(self._norm(stream)).chunk(2, dim=1)
        if gate.is_cuda:
            return self._out(functional.gelu(gate, approximate="tanh").mul_(value))
        # GELU's tanh form, written as a sigmoid, which CPUs compute several times faster.
        opening = gate.square().mul_(2 * 0.044715 * _GELU_SLOPE).add_(2 * _GELU_SLOPE).mul_(gate)
        return self._out(opening.sigmoid_().mul_(gate).mul_(value))


class _SelfAttention:
    def __init__(self, layer: Any, linear: MakeLinear) -> None:
        attention = layer.SelfAttention
        self._heads = attention.n_heads
        self._norm = _Norm(layer.layer_norm)
        self._qkv = linear(torch.cat([attention.q.weight, attention.k.weight, attention.v.weight]))
        self._out = linear(attention.o.weight)

    def __call__(self, stream: Tensor, runs: list[tuple[int, Tensor]]) -> Tensor:
        """`runs` splits the stream: so many sequences of one length, and their position bias."""
        qkv = self._qkv(self._norm(stream))
        mixed = []
        sizes = [count * bias.shape[-1] for count, bias in runs]
        for rows, (count, bias) in zip(torch.split(qkv, sizes), runs, strict=True):
            q, k, v = rows.view(count, bias.shape[-1], 3, self._heads, -1).permute(2, 0, 3, 1, 4)
            heads = functional.scaled_dot_product_attention(q, k, v, bias, scale=1.0)
            mixed.append(heads.transpose(1, 2).reshape(len(rows), -1))
        return self._out(torch.cat(mixed) if len(mixed) > 1 else mixed[0])


class _CrossAttention:
    def __init__(self, layer: Any, linear: MakeLinear, dtype: torch.dtype) -> None:
        attention = layer.EncDecAttention
        by_head = (attention.n_heads, attention.key_value_proj_dim, -1)
        self._norm = _Norm(layer.layer_norm)
        self._query = linear(attention.q.weight)
        self._key = attention.k.weight.view(by_head).to(dtype, copy=True)
        self._value = attention.v.weight.view(by_head).to(dtype, copy=True)
        self._out = linear(attention.o.weight)

    def __call__(self, stream: Tensor, memory: Tensor, padding: Tensor) -> Tensor:
        heads, head_size, width = self._key.shape
        queries = self._query(self._norm(stream)).view(-1, heads, head_size)
        probes = torch.einsum("rhd,hdw->rhw", queries, self._key).reshape(len(memory), -1, width)
        weights = torch.baddbmm(padding, probes, memory.mT).softmax(-1)
        mixed = torch.einsum("rhw,hdw->rhd", (weights @ memory).view(-1, heads, width), self._value)
        return self._out(mixed.reshape(len(stream), -1))


class PackedT5:
    """Takes what it needs from a loaded `T5ForConditionalGeneration`, and keeps no reference."""

    @torch.inference_mode()
    def __init__(self, model: Any, precision: str) -> None:
        self._dtype = torch.float32 if precision == "int8" else getattr(torch, precision)
        floating = partial(FloatLinear, dtype=self._dtype)
        linear: MakeLinear = Int8Linear if precision == "int8" else floating
        encoder, decoder = model.encoder, model.decoder
        self._embedding = model.shared.weight.to(torch.float32, copy=True)
        self._pads = not self._embedding.is_cpu
        self._start = model.config.decoder_start_token_id
        self._encoder = [
            (_SelfAttention(block.layer[0], linear), _FeedForward(block.layer[1], linear))
            for block in encoder.block
        ]
        self._decoder = [
            (
                _SelfAttention(block.layer[0], linear),
                _CrossAttention(block.layer[1], linear, self._dtype),
                _FeedForward(block.layer[2], linear),
            )
            for block in decoder.block
        ]
        self._encoder_norm = _Norm(encoder.final_layer_norm)
        self._decoder_norm = _Norm(decoder.final_layer_norm)
        self._head: Tensor = model.lm_head.weight.to(torch.float32, copy=True)
        if model.config.scale_decoder_outputs:
            self._head *= model.config.d_model**-0.5
        self._encoder_bias = _PositionBias(encoder, self._dtype)
        self._decoder_bias = _PositionBias(decoder, self._dtype)

    @torch.inference_mode()
    def __call__(
        self, prompts: Sequence[Sequence[int]], lead: Sequence[int], labels: Sequence[int]
    ) -> Tensor:
        """Each prompt's logits for `labels`, once the decoder has been fed `lead`."""
        fed = [self._start, *lead]
        stream, head = self._embedding[fed * len(prompts)], self._head[list(labels)]
        ids = pad_sequence([*map(torch.tensor, prompts)], True, -1).to(stream.device)
        padding = torch.where(ids[:, None] < 0, -torch.inf, 0.0).to(self._dtype)
        memory = self._padded(ids, padding) if self._pads else self._packed(prompts)
        runs = [(len(prompts), self._decoder_bias(len(fed)))]
        for attend, consult, feed in self._decoder:
            stream += attend(stream, runs)
            stream += consult(stream, memory, padding)
            stream += feed(stream)
        return self._decoder_norm(stream[len(fed) - 1 :: len(fed)]) @ head.T

    def _packed(self, prompts: Sequence[Sequence[int]]) -> Tensor:
        """A CPU pays for every token, so it reads no padding."""
        step = max(1, _CPU_PACK_TOKENS * len(prompts) // sum(map(len, prompts)))
        encoded: list[Tensor] = []
        for pack in (prompts[at : at + step] for at in range(0, len(prompts), step)):
            lengths = [*map(len, pack)]
            runs = [(1, self._encoder_bias(length)) for length in lengths]
            encoded += torch.split(self._encode(torch.tensor([*chain(*pack)]), runs), lengths)
        return pad_sequence(encoded, batch_first=True)

    def _padded(self, ids: Tensor, padding: Tensor) -> Tensor:
        """A GPU pays for every launch, so it attends to the whole batch at once."""
        runs = [(len(ids), self._encoder_bias(ids.shape[1]) + padding[:, None])]
        return self._encode(ids.clamp(min=0).flatten(), runs).view(*ids.shape, -1)

    def _encode(self, ids: Tensor, runs: list[tuple[int, Tensor]]) -> Tensor:
        stream = self._embedding[ids]
        for attend, feed in self._encoder:
            stream += attend(stream, runs)
            stream += feed(stream)
        return self._encoder_norm(stream).to(self._dtype)


class _PositionBias:
    """A stack's relative position bias, with the causal mask where it is a decoder."""

    def __init__(self, stack: Any, dtype: torch.dtype) -> None:
        attention = stack.block[0].layer[0].SelfAttention
        self._reach = attention.relative_attention_max_distance
        offsets = torch.arange(-self._reach, self._reach + 1, device=stack.device)
        buckets = attention._relative_position_bucket(
            offsets, not attention.is_decoder, attention.relative_attention_num_buckets, self._reach
        )
        self._by_offset: Tensor = attention.relative_attention_bias(buckets).T.to(dtype)
        if attention.is_decoder:
            self._by_offset[:, offsets > 0] = -torch.inf

    def __call__(self, length: int) -> Tensor:
        at = torch.arange(length, device=self._by_offset.device)
        offsets = (at - at[:, None]).clamp_(-self._reach, self._reach)
        return self._by_offset[None, :, offsets + self._reach].contiguous()
