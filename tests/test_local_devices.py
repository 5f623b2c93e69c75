"""Each device's way through Flan-T5, on random weights. The CUDA cases skip without a GPU."""

import pytest
import torch
import transformers

from prp_active.judges.local import stock
from prp_active.judges.local.model import quick_attention
from prp_active.judges.local.t5 import PackedT5

CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize(
    ("device", "pads", "precision", "tolerance"),
    [
        ("cpu", False, "float32", 1e-4),
        ("cpu", True, "float32", 1e-4),
        ("cpu", False, "bfloat16", 0.1),
        pytest.param("cuda", True, "float32", 1e-4, marks=CUDA),
        pytest.param("cuda", True, "bfloat16", 0.1, marks=CUDA),
    ],
)
def test_a_prompt_scores_in_a_ragged_batch_as_stock_scores_it_alone(
    device, pads, precision, tolerance
):
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=50,
        d_model=64,
        d_ff=128,
        num_layers=2,
        num_heads=2,
        feed_forward_proj="gated-gelu",
        decoder_start_token_id=0,
    )
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    prompts = [torch.randint(50, [length]).tolist() for length in (1, 301, 17, 700, 64, 299)]
    expected = torch.cat([stock.seq2seq(model, [prompt], [3], [4, 5]) for prompt in prompts])
    forward = PackedT5(model.to(device), precision)
    forward._pads = pads
    with quick_attention(model.device):
        found = forward(prompts, [3], [4, 5]).cpu()
    assert (found - expected).abs().max() < tolerance * expected.std(0).mean()


def test_cudnn_attention_is_off_for_the_pass_alone():
    with quick_attention(torch.device("cuda")):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()
