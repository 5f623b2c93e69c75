"""A forward pass for Flan-T5 that computes the label logits and nothing else.

Products that share an input are fused, cross-attention moves its K and V projections onto
the few decoder positions, and on a CPU prompts are packed without padding.
"""

from collections.abc import Callable, Sequence
from itertools import batched, chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from prp_active.judges.local.linear import (
    ROTATION_BLOCK,
    FloatLinear,
    Int8Linear,
    has_native_bfloat16,
    has_vnni,
    rotate,
)

type Linear = Callable[[Tensor], Sequence[Tensor]]
# Activations of about so many tokens, at a byte each, stay in a CPU's cache between products.
_CPU_PACK_TOKENS = 2048


def supports(config: Any) -> bool:
    return bool(
        config.model_type == "t5"
        and config.is_gated_act
        and config.dense_act_fn == "gelu_new"
        and not any(size % ROTATION_BLOCK for size in (config.d_model, config.d_ff, config.d_kv))
    )


class _Products:
    """Makes the layers' products. Beside int8, activations take the CPU's fastest type."""

    def __init__(self, precision: str) -> None:
        self._is_int8, self.are_rounded = precision == "int8", precision != "float32"
        if self._is_int8:
            precision = "bfloat16" if has_native_bfloat16() else "float32"
        self.dtype: torch.dtype = getattr(torch, precision)

    def of(self, *weights: Tensor) -> Linear:
        return (Int8Linear if self._is_int8 else FloatLinear)(*weights, dtype=self.dtype)

    def around(self, attention: Any) -> tuple[Linear, Linear]:
        """Into self-attention and out of it."""
        q, k, v, o = (getattr(attention, name).weight for name in "qkvo")
        # Without VNNI weights have 7 bits, and what follows then raises the logits' error.
        if not (self._is_int8 and has_vnni()):
            return self.of(q, k, v), self.of(o)
        # A head's output is a mean of its values, so rotating those rotates it for nothing.
        rotated_v = rotate(v.T.float()).T
        return self.of(q, k, rotated_v), Int8Linear(o, dtype=self.dtype, is_rotated=True)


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
    def __init__(self, layer: Any, products: _Products) -> None:
        dense = layer.DenseReluDense
        self._norm = _Norm(layer.layer_norm)
        self._in = products.of(dense.wi_0.weight, dense.wi_1.weight)
        self._out = products.of(dense.wo.weight)
        self._is_rounded = products.are_rounded

    def __call__(self, stream: Tensor) -> Tensor:
        gate, value = self._in(self._norm(stream))
        if gate.is_cpu and self._is_rounded:
            # GELU's erf form is within 0.0005 of its tanh form, and several times as fast.
            return self._out(functional.gelu(gate.contiguous()).mul_(value))[0]
        return self._out(functional.gelu(gate, approximate="tanh").mul_(value))[0]


class _SelfAttention:
    def __init__(self, layer: Any, products: _Products) -> None:
        attention = layer.SelfAttention
        self._heads = attention.n_heads
        self._norm = _Norm(layer.layer_norm)
        self._qkv, self._out = products.around(attention)

    def __call__(self, stream: Tensor, runs: list[tuple[int, Tensor]]) -> Tensor:
        """`runs` splits the stream: so many sequences of one length, and their position bias."""
        qkv = self._qkv(self._norm(stream))
        mixed, start = torch.empty_like(qkv[0]), 0
        for count, bias in runs:
            length = bias.shape[-1]
            q, k, v, heads = (
                rows[start : start + count * length]
                .view(count, length, self._heads, -1)
                .transpose(1, 2)
                for rows in (*qkv, mixed)
            )
            heads.copy_(_attend(q, k, v, bias))
            start += count * length
        return self._out(mixed)[0]


def _attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    if not (q.is_cpu and q.dtype == torch.bfloat16):
        return functional.scaled_dot_product_attention(q, k, v, bias, scale=1.0)
    # These products go to oneDNN, and take under half the time of the fused kernel's.
    scores = (q.contiguous() @ k.contiguous().mT).add_(bias)
    return torch.softmax(scores, -1, out=scores) @ v.contiguous()


class _CrossAttention:
    def __init__(self, layer: Any, products: _Products) -> None:
        attention = layer.EncDecAttention
        by_head = (attention.n_heads, attention.key_value_proj_dim, -1)
        self._norm = _Norm(layer.layer_norm)
        self._query = products.of(attention.q.weight)
        self._key = attention.k.weight.view(by_head).to(products.dtype, copy=True)
        self._value = attention.v.weight.view(by_head).to(products.dtype, copy=True)
        self._out = products.of(attention.o.weight)

    def __call__(self, stream: Tensor, memory: Tensor, padding: Tensor) -> Tensor:
        heads, head_size, width = self._key.shape
        queries = self._query(self._norm(stream))[0].view(-1, heads, head_size)
        probes = torch.einsum("rhd,hdw->rhw", queries, self._key).reshape(len(memory), -1, width)
        weights = torch.baddbmm(padding, probes, memory.mT).softmax(-1)
        mixed = torch.einsum("rhw,hdw->rhd", (weights @ memory).view(-1, heads, width), self._value)
        return self._out(mixed.reshape(len(stream), -1))[0]


class PackedT5:
    """Takes what it needs from a loaded `T5ForConditionalGeneration`, and keeps no reference."""

    @torch.inference_mode()
    def __init__(self, model: Any, precision: str) -> None:
        products = _Products(precision)
        self._dtype = products.dtype
        encoder, decoder = model.encoder, model.decoder
        self._embedding = model.shared.weight.to(torch.float32, copy=True)
        self._pads = not self._embedding.is_cpu
        self._start = model.config.decoder_start_token_id
        self._encoder = [
            (_SelfAttention(block.layer[0], products), _FeedForward(block.layer[1], products))
            for block in encoder.block
        ]
        self._decoder = [
            (
                _SelfAttention(block.layer[0], products),
                _CrossAttention(block.layer[1], products),
                _FeedForward(block.layer[2], products),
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
        most = _CPU_PACK_TOKENS // self._dtype.itemsize
        step = max(1, most * len(prompts) // sum(map(len, prompts)))
        encoded: list[Tensor] = []
        for pack in batched(prompts, step, strict=False):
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
        offsets = torch.arange(1 - length, length, device=self._by_offset.device)
        line = self._by_offset[:, offsets.clamp_(-self._reach, self._reach) + self._reach]
        # Each row is the one above, shifted by a place.
        return line.contiguous().unfold(1, length, 1).flip(1).contiguous()[None]
