"""Matrix products for the packed T5 pass, in floating point or in int8."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

ROTATION_BLOCK = 64
_ZERO_POINT = 128
_HEIGHT_STEP = 48


def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5, _hadamard(size // 2))


_ROTATION = _hadamard(ROTATION_BLOCK)


def _rotate(rows: Tensor) -> Tensor:
    return (rows.reshape(-1, ROTATION_BLOCK) @ _ROTATION).view(rows.shape)


class FloatLinear:
    """`rows @ weight.T`, in the given type."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        self._weight = weight.to(dtype, copy=True)

    def __call__(self, rows: Tensor) -> Tensor:
        return functional.linear(rows.to(self._weight.dtype), self._weight)


class Int8Linear:
    """The same on oneDNN's integer kernels, each row on a scale of its own.

    T5's activations have a few huge channels, which int8 cannot hold beside the small ones.
    Rotating rows and weights alike spreads them out and leaves the product as it was
    (QuaRot, arXiv 2404.00456).
    """

    def __init__(self, weight: Tensor) -> None:
        # Without VNNI, x86 sums two products in 16 bits, which full-range weights overflow.
        limit = 127 if torch.cpu._is_vnni_supported() else 63
        rotated = _rotate(weight.float())
        self._scales = _step(rotated, limit).flatten()
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        integers = rotated.div_(self._scales[:, None]).round_().to(torch.int8)
        self._weight = torch.ops.onednn.qlinear_prepack(integers, [512, weight.shape[1]])

    def __call__(self, rows: Tensor) -> Tensor:
        rotated = _rotate(rows)
        step = _step(rotated, 127)
        # oneDNN compiles and keeps a kernel for each height, so there are few of those.
        height = len(rows) + -len(rows) % (_HEIGHT_STEP if len(rows) > _HEIGHT_STEP else 1)
        integers = torch.empty(height, rows.shape[1], dtype=torch.uint8)
        integers[: len(rows)] = rotated.mul_(1 / step).add_(_ZERO_POINT + 0.5)
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            integers, 1.0, _ZERO_POINT, self._weight, self._scales, self._zeros, None,
            1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return product[: len(rows)].mul_(step)


def _step(rows: Tensor, limit: int) -> Tensor:
    """For each row, the unit in which its largest entry is `limit`."""
    reach = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return reach.clamp_(min=1e-12).div_(limit)
