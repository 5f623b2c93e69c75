"""Loads a model for the hardware at hand, and answers queued requests in batches."""

import gc
import logging
import math
import platform
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
import transformers
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.utils.hub import cached_file

from prp_active import runtime
from prp_active.errors import JudgeError
from prp_active.judges.base import Reply, Request
from prp_active.judges.forms import Form
from prp_active.judges.local import stock, t5
from prp_active.judges.local.batching import Batcher
from prp_active.judges.local.chat_text import ChatText
from prp_active.judges.local.vocabulary import Vocabulary
from prp_active.judges.parsing import LEAST_LABEL_CHANCE

# (prompts, lead, labels) -> each prompt's logits for the labels; a chat model's are normalised
type Forward = Callable[[Sequence[Sequence[int]], Sequence[int], Sequence[int]], Tensor]
_CPU_BATCH, _ACCELERATOR_BATCH = 20, 32
_loaded: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()
# Flan-T5's checkpoints are untied and load rightly, but transformers tells users to edit them.
logging.getLogger("transformers.modeling_utils").addFilter(
    lambda record: "so we will NOT tie them" not in record.getMessage()
)


def shared_model(name: str, device: str, precision: str) -> LocalModel:
    return shared(LocalModel, name, device, precision, "a Flan-T5-like or chat model")


def shared[Model](
    load: Callable[[str, str, str], Model], name: str, device: str, precision: str, kind: str
) -> Model:
    """Whatever uses the same model uses one copy of its weights."""
    name = str(Path(name).expanduser()) if name[:1] == "~" else name
    with runtime.resource(LocalModel, "loading", threading.Lock):
        model: Model | None = _loaded.get(key := (load, name, device, precision))
        if model is None:
            try:
                if Path(name).is_absolute() or name.startswith("."):
                    Path(name).stat()  # The hub's client would call it a malformed name.
                model = _loaded[key] = load(name, device, precision)
            except Exception as error:
                raise JudgeError(
                    f"cannot load hf:{name}: {error}\nIt must be {kind}: "
                    "a folder, or a name on huggingface.co that this machine can download"
                ) from error
            gc.collect()  # The checkpoint's modules refer to each other.
        return model


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def has_int8(device: torch.device) -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


def best_precision(device: torch.device, is_packed: bool) -> str:
    """Never float16, in which T5 overflows, and bfloat16 only where it is not emulated."""
    if is_packed and has_int8(device):
        return "int8"
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"


def quick_attention(device: torch.device) -> AbstractContextManager[object]:
    """Without cuDNN's, which compiles for each new shape: that takes longer than the pass."""
    if device.type != "cuda":
        return nullcontext()
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    )


class LocalModel:
    def __init__(self, name: str, device: str, precision: str) -> None:
        config = transformers.AutoConfig.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        if not config.is_encoder_decoder and not tokenizer.chat_template:
            raise ValueError("it has no chat template, so it is not tuned to follow instructions")
        self.vocabulary = Vocabulary(tokenizer, config)
        self.revision = _revision(name)
        self.device = torch.device(best_device() if device == "auto" else device)
        is_packed = t5.supports(config) and precision != "float16"
        self.precision = (
            best_precision(self.device, is_packed) if precision == "auto" else precision
        )
        if self.precision == "int8" and not (is_packed and has_int8(self.device)):
            raise ValueError("precision int8 needs a Flan-T5 model on an x86 CPU")
        self._chat: ChatText | None = None
        self._forward = self._load_weights(name, config, is_packed)
        self._batcher = Batcher(_CPU_BATCH if self.device.type == "cpu" else _ACCELERATOR_BATCH)

    def _load_weights(self, name: str, config: Any, is_packed: bool) -> Forward:
        load: Callable[..., Any] = transformers.AutoModelForCausalLM.from_pretrained
        if config.is_encoder_decoder:
            load = transformers.AutoModelForSeq2SeqLM.from_pretrained
        # The packed pass converts a layer at a time, straight from the mapped checkpoint.
        dtype = "auto" if is_packed else getattr(torch, self.precision)
        # A living thread that has run torch keeps an OpenMP team, and with a second team the
        # worker's threads sleep between products. This one ends, and lets Ctrl-C stop a download.
        with ThreadPool(1) as passing:
            model = passing.apply(load, [name], {"dtype": dtype})
        model = model.to(self.device).eval()
        if is_packed:
            return self._worker().submit(t5.PackedT5, model, self.precision).result()
        if config.is_encoder_decoder:
            return partial(stock.seq2seq, model)
        self._chat = ChatText(model, transformers.AutoTokenizer.from_pretrained(name))
        causal = stock.causal_in_turn if self.device.type == "cpu" else stock.causal
        return partial(causal, model, normalise=True)

    def _worker(self) -> ThreadPoolExecutor:
        # Not a daemon thread: torch aborts the process if one is cut off mid-pass.
        return runtime.resource(self, "worker", lambda: ThreadPoolExecutor(1, "prp-active-model"))

    async def answer(self, request: Request) -> Reply:
        return await self._batcher.answer(request, self._worker(), self.replies)

    def replies(self, prompts: Sequence[str], form: Form) -> list[Reply]:
        lead, labels = self.vocabulary.labels[form]
        inputs = self.vocabulary.encode(prompts, form)
        if self._chat:
            inputs = [self._chat.past_thought(ids, lead) for ids in inputs]
        with quick_attention(self.device):
            scores = self._forward(inputs, lead, labels).float()
        replies = []
        for ids, logits in zip(inputs, scores.tolist(), strict=True):
            if not math.isfinite(sum(logits)):
                replies.append(Reply(None, len(ids), 1))
            elif self._chat and sum(map(math.exp, logits)) <= LEAST_LABEL_CHANCE:
                replies.append(self._chat.written_reply(ids[: len(ids) - len(lead)], form))
            else:
                replies.append(Reply(form.read_logits(logits), len(ids), 1))
        return replies


def _revision(name: str) -> str:
    """Changes when the weights do, so that cached answers are not served for other weights."""
    if not Path(name).is_dir():
        return Path(str(cached_file(name, "config.json"))).parent.name
    files = sorted(path for path in Path(name).resolve().iterdir() if path.is_file())
    return str([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
