"""A local model's tokenizer: prompts to token ids, and which text it can represent."""

import re
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from prp_active.errors import JudgeError
from prp_active.features.text import well_formed
from prp_active.judges.forms import COMPARISON, RATING, Form

# T5 has relative positions, and Flan-T5 was tuned on inputs of this length.
_CONTEXT_WITHOUT_POSITIONS = 2048
_MOST_UNREADABLE_SHARE = 1 / 3
_READABILITY_SAMPLE = 4000


class Labels(NamedTuple):
    """The tokens that all replies start with, then the one that tells each apart."""

    lead: list[int]
    choices: list[int]


class _ByForm(dict[Form, Labels]):
    def __init__(self, find: Callable[[Sequence[str]], Labels]) -> None:
        self._find = find

    def __missing__(self, form: Form) -> Labels:
        return self.setdefault(form, self._find(form.replies))


class Vocabulary:
    def __init__(self, tokenizer: Any, config: Any) -> None:
        self._tokenizer = tokenizer
        self._backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
        # A tokenizer's padding and truncation settings are shared state.
        self._lock = threading.Lock()
        self.is_chat = not config.is_encoder_decoder
        text_config = config.get_text_config()
        self.context: int = getattr(
            text_config, "max_position_embeddings", _CONTEXT_WITHOUT_POSITIONS
        )
        self.labels = _ByForm(self._labels)
        _ = self.labels[COMPARISON], self.labels[RATING]
        added = tokenizer.added_tokens_decoder.values()
        special = {token.content for token in added if token.special and len(token.content) > 1}
        self.control_tokens = re.compile("|".join(map(re.escape, sorted(special))) or "(?!)")
        self._knows = lru_cache(maxsize=1 << 16)(self._knows_character)
        self.room_beside = lru_cache(maxsize=64)(self._room)

    def _ids(self, texts: list[str], special: bool = False) -> list[list[int]]:
        with self._lock:
            encoded = self._tokenizer(texts, add_special_tokens=special, verbose=False)
        return list(encoded["input_ids"])

    def _labels(self, replies: Sequence[str]) -> Labels:
        ids = self._ids([*replies])
        for at, choices in enumerate(zip(*ids, strict=False)):
            if len({*choices}) == len(replies):
                return Labels(ids[0][:at], list(choices))
            if len({*choices}) > 1:
                break
        raise JudgeError(f"this model's tokenizer cannot tell apart {', '.join(replies)}")

    def count_tokens(self, text: str) -> int:
        # An excerpt counts many short pieces, and the wrapper would double the time of each.
        encodable = well_formed(text)
        with self._lock:
            return len(self._backend.encode(encodable, add_special_tokens=False))

    def _room(self, question: str) -> int:
        """The tokens of context that a pair's prompt, still without its passages, leaves."""
        return self.context - len(self.encode([question], COMPARISON)[0])

    def encode(self, prompts: Sequence[str], form: Form) -> list[list[int]]:
        """The model's inputs; a chat model's end with the lead of its answer."""
        if not self.is_chat:
            return self._ids([*prompts], special=True)
        turns = self._tokenizer.apply_chat_template(
            [[{"role": "user", "content": prompt}] for prompt in prompts],
            add_generation_prompt=True,
            enable_thinking=False,
            tokenize=False,
        )
        return [ids + self.labels[form].lead for ids in self._ids(turns)]

    def can_read(self, text: str) -> bool:
        """False where much of the text is in words with a letter that has no token."""
        if text.isascii():
            return True
        words = text[:_READABILITY_SAMPLE].split()
        unknown = {letter for letter in set("".join(words)) if not self._knows(letter)}
        lost = sum(len(word) for word in words if not unknown.isdisjoint(word))
        return lost <= _MOST_UNREADABLE_SHARE * sum(map(len, words))

    def _knows_character(self, character: str) -> bool:
        unknown = self._tokenizer.unk_token_id
        return not character.isalpha() or unknown not in self._ids([character])[0]
