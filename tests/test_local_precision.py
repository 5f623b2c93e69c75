"""What each reduced precision may cost, on random weights."""

import os
import subprocess
import sys

import pytest
import torch
import transformers

from prp_active.judges.local import stock
from prp_active.judges.local.linear import Int8Linear, has_native_bfloat16, rotate
from prp_active.judges.local.model import has_int8

X86 = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="needs an x86 CPU")
BFLOAT16 = pytest.mark.skipif(not has_native_bfloat16(), reason="needs a CPU with bfloat16")


@X86
@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.bfloat16, marks=BFLOAT16)])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_int8_holds_rows_of_any_scale_with_a_huge_channel(dtype, is_rotated):
    torch.manual_seed(0)
    rows, weights = torch.randn(333, 128), torch.randn(2, 96, 128)
    rows[:, 5] *= 100
    rows *= torch.logspace(-4, 4, len(rows))[:, None]
    rows[7] = 0
    linear = Int8Linear(*weights, dtype=dtype, is_rotated=is_rotated)
    for found, weight in zip(linear(rotate(rows) if is_rotated else rows), weights, strict=True):
        exact = rows @ weight.T
        assert ((found - exact).norm(dim=1) <= 0.03 * exact.norm(dim=1)).all()


@X86
def test_int8_does_not_overflow_where_onednn_may_not_use_vnni():
    test = f"{__file__}::{test_int8_holds_rows_of_any_scale_with_a_huge_channel.__name__}"
    capped = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=capped, check=True)


@pytest.mark.parametrize("forward", [stock.causal, stock.causal_in_turn])
@pytest.mark.parametrize(("kind", "scale"), [("llama", 1), ("granite", 4)])
@torch.inference_mode()
def test_a_chat_models_label_logits_are_not_rounded_to_bfloat16(forward, kind, scale):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind,
        vocab_size=50,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        logits_scaling=scale,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    model.lm_head.weight.normal_(std=10)
    prompt = torch.tensor([[9, 2, 3, 7]])
    hidden = model.model(prompt).last_hidden_state[:, -1]
    exact = hidden.float() @ model.lm_head.weight.float().T / scale
    found = forward(model, prompt.tolist(), [], [4, 5, 6])
    assert (found - exact[:, 4:7]).abs().max() < 1e-4
    # Writing a reply uses the head as it was.
    assert model(prompt).logits.dtype == torch.bfloat16
