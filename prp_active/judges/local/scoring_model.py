"""Runs a cross-encoder over a query's passages, in batches of like length."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from prp_active.features.text import well_formed
from prp_active.judges.local.model import best_device, best_precision, quick_attention, shared
from prp_active.runtime.deadline import Deadline

# On a CPU, a batch that stays in the cache is quickest, and the deadline is checked between two.
_CPU_BATCH_TOKENS, _ACCELERATOR_BATCH_TOKENS = 1024, 32_768
# oneDNN compiles and keeps a kernel for each shape.
_WIDTH_STEP = 8
_MOST_TOKENS = 8192
# No tokenizer gets through more text than this for each token of its context.
_CHARACTERS_A_TOKEN = 16
_TEXTS_TOKENISED_AT_ONCE = 256
_LOCK_POLL_SECONDS = 0.02


def shared_scoring_model(name: str, device: str, precision: str) -> ScoringModel:
    return shared(ScoringModel, name, device, precision, "a cross-encoder")


class ScoringModel:
    def __init__(self, name: str, device: str, precision: str) -> None:
        config = transformers.AutoConfig.from_pretrained(name)
        is_classifier = "SequenceClassification" in str(config.architectures)
        if not is_classifier or config.num_labels > 2:
            raise ValueError("it is not trained to score a passage against a query")
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        # RoBERTa's positions start at 2.
        positions = getattr(config, "max_position_embeddings", _MOST_TOKENS) // 8 * 8
        self._context = min(self._tokenizer.model_max_length, positions, _MOST_TOKENS)
        self.device = torch.device(best_device() if device == "auto" else device)
        self.precision = best_precision(self.device, False) if precision == "auto" else precision
        self._turn = threading.Lock()
        with ThreadPoolExecutor(1) as passing:
            self._model = passing.submit(self._load_weights, name).result()

    def _load_weights(self, name: str) -> Any:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, dtype=getattr(torch, self.precision)
        )
        # In bfloat16 the logits would come in steps of 0.06, and tie.
        *_, head = (each for each in model.modules() if isinstance(each, torch.nn.Linear))
        head.float().register_forward_pre_hook(lambda _, inputs: inputs[0].float())
        return model.to(self.device).eval()

    def logits(self, query: str, texts: Sequence[str]) -> list[float]:
        # A thread that lived on would keep an OpenMP team, and slow a local judge's.
        with ThreadPoolExecutor(1) as passing:
            return passing.submit(self._logits, query, texts, Deadline.current()).result()

    def _logits(self, query: str, texts: Sequence[str], deadline: Deadline) -> list[float]:
        logits: list[float] = []
        for some in batched(texts, _TEXTS_TOKENISED_AT_ONCE, strict=False):
            # Queries take turns, since passes side by side would only slow each other.
            while not self._turn.acquire(timeout=_LOCK_POLL_SECONDS):
                deadline.check()
            try:
                logits += self._score(self._encode(query, some), deadline)
            finally:
                self._turn.release()
        return logits

    def _encode(self, query: str, texts: Sequence[str]) -> Any:
        most = _CHARACTERS_A_TOKEN * self._context
        return self._tokenizer(
            [well_formed(query[-most:])] * len(texts),
            [well_formed(text[:most]) for text in texts],
            truncation=True,
            max_length=self._context,
            # Text that spells a control token stays text.
            split_special_tokens=True,
        )

    @torch.inference_mode()
    def _score(self, encoded: Any, deadline: Deadline) -> list[float]:
        lengths = [*map(len, encoded["input_ids"])]
        logits = torch.empty(len(lengths))
        for batch in self._batches(lengths):
            deadline.check()
            inputs = {
                name: self._padded([rows[at] for at in batch], name)
                for name, rows in encoded.items()
            }
            with quick_attention(self.device):
                scores = self._model(**inputs).logits.cpu()
            logits[batch] = scores[:, -1] - scores[:, :-1].sum(1)
        return logits.tolist()

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        most = _CPU_BATCH_TOKENS if self.device.type == "cpu" else _ACCELERATOR_BATCH_TOKENS
        waiting = sorted(range(len(lengths)), key=lambda at: -lengths[at])
        while waiting:
            count = max(1, most // lengths[waiting[0]])
            yield waiting[:count]
            del waiting[:count]

    def _padded(self, rows: list[list[int]], name: str) -> torch.Tensor:
        filler = self._tokenizer.pad_token_id if name == "input_ids" else 0
        padded = pad_sequence([*map(torch.tensor, rows)], True, filler)
        extra = min(-padded.shape[1] % _WIDTH_STEP, self._context - padded.shape[1])
        return torch.nn.functional.pad(padded, (0, extra), value=filler).to(self.device)
