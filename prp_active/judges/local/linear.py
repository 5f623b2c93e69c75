"""Matrix products at the precisions that the local judge offers."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

ROTATION_BLOCK = 64
_ZERO_POINT = 128
_HEIGHT_STEP, _USUAL_HEIGHT = 32, 512
# A convolution's stride, padding, dilation and groups.
_POINTWISE = [1, 1], [0, 0], [1, 1], 1


def has_native_bfloat16() -> bool:
    """Whether this CPU multiplies bfloat16 itself, and torch is allowed to use that."""
    is_allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_allowed and torch.cpu._is_avx512_bf16_supported()


def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), _hadamard(size // 2))


# Its entries are ±1/8, which bfloat16 holds exactly. It is its own transpose and inverse.
_ROTATION = _hadamard(ROTATION_BLOCK) / ROTATION_BLOCK**0.5


def rotate(rows: Tensor) -> Tensor:
    """Mixes each block of channels. A second rotation undoes the first."""
    blocks = rows.reshape(-1, ROTATION_BLOCK)
    # In float32, `@` goes to MKL, which takes over twice as long on AMD.
    rotated: Tensor = torch.ops.mkldnn._linear_pointwise(
        blocks, _ROTATION.to(rows.dtype), None, "none", [], ""
    )
    return rotated.view(rows.shape)


class FloatLinear:
    """`rows @ weight.T` for each weight, in the given type."""

    def __init__(self, *weights: Tensor, dtype: torch.dtype) -> None:
        self._weight = torch.cat(weights).to(dtype)
        self._widths = [*map(len, weights)]

    def __call__(self, rows: Tensor) -> Sequence[Tensor]:
        product = functional.linear(rows.to(self._weight.dtype), self._weight)
        return torch.split(product, self._widths, dim=1)


class Int8Linear:
    """The same on oneDNN's integer kernels, each row on a scale of its own.

    T5's activations have a few huge channels, which int8 cannot hold beside the small ones.
    Rotating rows and weights alike spreads them out and leaves the product as it was
    (QuaRot, arXiv 2404.00456). Rows that come already rotated are overwritten.
    """

    def __init__(self, *weights: Tensor, dtype: torch.dtype, is_rotated: bool = False) -> None:
        self._dtype, self._is_rotated = dtype, is_rotated
        is_avx2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
        pack = _Int8Filter if is_avx2 and not has_vnni() else _Int8Weight
        self._weights = []
        for weight in weights:
            rotated = rotate(weight.float())
            steps = _reach(rotated) / (127 if has_vnni() else 63)
            self._weights.append(pack(rotated.div_(steps).round_(), steps.flatten()))

    def __call__(self, rows: Tensor) -> Sequence[Tensor]:
        count, width = rows.shape
        # oneDNN compiles and keeps a kernel for each height, so there are few of those.
        height = count + -count % (_HEIGHT_STEP if count > _HEIGHT_STEP else 1)
        rows = rows.to(self._dtype)
        rotated = rows if self._is_rotated else rotate(rows)
        # Rounded up, the largest entry could overflow: bfloat16 is exact to 1 part in 256.
        steps = _reach(rotated).mul_(1 / 126.5)
        # Torch vectorises the cast to int8 but not to uint8, which oneDNN's fast kernels take.
        signed = torch.empty(height, width, dtype=torch.int8)
        signed[:count] = rotated.div_(steps).round_()
        unsigned = signed.view(torch.uint8).bitwise_xor_(_ZERO_POINT)
        return [each.times(unsigned, self._dtype)[:count].mul_(steps) for each in self._weights]


class _Int8Weight:
    def __init__(self, integers: Tensor, steps: Tensor) -> None:
        shape = [_USUAL_HEIGHT, integers.shape[1]]
        self._packed = torch.ops.onednn.qlinear_prepack(integers.to(torch.int8), shape)
        self._steps = steps
        self._zeros = torch.zeros(len(steps), dtype=torch.long)

    def times(self, unsigned: Tensor, dtype: torch.dtype) -> Tensor:
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, _ZERO_POINT, self._packed, self._steps, self._zeros, None,
            1.0, 0, dtype, "none", [], "",
        )  # fmt: skip
        return product


class _Int8Filter:
    """The same product, as a 1x1 convolution.

    With plain AVX2, oneDNN's matrix product repacks the weight in every call, and this does not.
    """

    def __init__(self, integers: Tensor, steps: Tensor) -> None:
        self._packed = torch.ops.onednn.qconv_prepack(
            integers.to(torch.int8)[:, :, None, None], steps, 1.0, _ZERO_POINT, *_POINTWISE,
            [1, integers.shape[1], 1, _USUAL_HEIGHT],
        )  # fmt: skip
        self._steps = steps
        self._zeros = torch.zeros(len(steps), dtype=torch.long)

    def times(self, unsigned: Tensor, dtype: torch.dtype) -> Tensor:
        image: Tensor = torch.ops.onednn.qconv2d_pointwise(
            unsigned[None, None].permute(0, 3, 1, 2), 1.0, _ZERO_POINT, self._packed, self._steps,
            self._zeros, None, *_POINTWISE, 1.0, 0, dtype, "none", [], "",
        )  # fmt: skip
        return image[0, :, 0].T


@cache
def has_vnni() -> bool:
    """Without it, x86 sums two products in 16 bits, which full-range weights overflow.

    The kernel is tried, since oneDNN may be held to fewer instructions than the CPU has.
    """
    largest = torch.full((ROTATION_BLOCK, ROTATION_BLOCK), 127)
    weight = _Int8Weight(largest, torch.ones(ROTATION_BLOCK))
    product = weight.times((largest + _ZERO_POINT).to(torch.uint8), torch.float32)
    return bool(product.eq(ROTATION_BLOCK * 127**2).all())


def _reach(rows: Tensor) -> Tensor:
    """Each row's largest magnitude, kept above zero."""
    if rows.dtype == torch.bfloat16:
        # Positive floats sort as their bits do, and integers compare ten times as fast.
        reach = rows.abs().view(torch.int16).amax(1, keepdim=True).view(rows.dtype)
    else:
        reach = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return reach.clamp_(min=1e-12)
