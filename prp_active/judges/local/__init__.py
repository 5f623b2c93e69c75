"""The judge that runs a transformers model in this process."""

import json
import unicodedata
from typing import TYPE_CHECKING

from prp_active import runtime
from prp_active.errors import UnreadableQueryError, check_choice, check_count, needs_extra
from prp_active.judges.base import Reply, Request
from prp_active.judges.forms import Wording
from prp_active.judges.prompts import PromptJudge, defuse

if TYPE_CHECKING:
    from prp_active.judges.local.model import LocalModel

PRECISIONS = ("auto", "int8", "bfloat16", "float16", "float32")
_LEAST_PASSAGE_TOKENS = 16


class LocalJudge(PromptJudge):
    """Reads the label logits of one forward pass. Concurrent queries share its batches."""

    writes_replies = False
    # Small models lose track in longer prompts, and here a call costs only its tokens.
    largest_group = 5
    answers_independently = False

    def __init__(
        self,
        model: str,
        *,
        criterion: str | None = None,
        prompt: str | None = None,
        passage_tokens: int = 128,
        device: str = "auto",
        precision: str = "auto",
        max_concurrency: int = 256,
    ) -> None:
        super().__init__(f"hf:{model}", Wording(criterion, prompt), max_concurrency)
        check_count("passage_tokens", passage_tokens, _LEAST_PASSAGE_TOKENS)
        check_choice("precision", precision, PRECISIONS)
        self.passage_tokens = passage_tokens
        self._source = model, device
        self._precision = precision

    @property
    def model(self) -> LocalModel:
        return runtime.resource(self, "model", self._load)

    def _load(self) -> LocalModel:
        with needs_extra("local"):
            from prp_active.judges.local.model import shared_model
        return shared_model(*self._source, self._precision)

    def load(self) -> None:
        _ = self.model

    def fingerprint(self) -> str:
        return json.dumps([self.name, self.model.revision, self.model.precision])

    def check_query(self, query: str) -> None:
        if not self.can_read(query):
            raise UnreadableQueryError(
                f"{self.name} cannot read this query: its tokenizer lacks the script. Use a "
                "multilingual chat model, such as hf:Qwen/Qwen2.5-7B-Instruct or a hosted one"
            )
        if self.passage_allowance(query) < _LEAST_PASSAGE_TOKENS:
            raise UnreadableQueryError(
                f"the question leaves no room for passages in the {self.model.vocabulary.context} "
                f"tokens that {self.name} reads; shorten the prompt, or use a longer context"
            )

    def can_read(self, text: str) -> bool:
        return self.model.vocabulary.can_read(text)

    def quote(self, text: str) -> str:
        vocabulary = self.model.vocabulary
        if vocabulary.is_chat:
            return json.dumps(defuse(text, vocabulary.control_tokens), ensure_ascii=False)
        # T5's tokenizer may normalise a look-alike into a control token, so do that first.
        plain = defuse(unicodedata.normalize("NFKC", text), vocabulary.control_tokens)
        # It has no token for a backslash or a line break.
        return '"' + " ".join(plain.replace('"', "'").split()) + '"'

    def count_tokens(self, text: str) -> int:
        return self.model.vocabulary.count_tokens(text)

    def count_prompt(self, request: Request) -> int:
        return len(self.model.vocabulary.encode(request.texts, request.form)[0])

    def caches_prefixes(self) -> bool:
        return self.model.vocabulary.is_chat

    def query_allowance(self) -> int:
        return min(super().query_allowance(), self.model.vocabulary.context // 3)

    def group_room(self, query: str) -> int:
        room = self.model.vocabulary.room_beside(self.request(query, "", "").texts[0])
        return room * 4 // 5  # The rest is for what quoting adds.

    def passage_allowance(self, query: str) -> int:
        return min(self.passage_tokens, self.group_room(query) // 2)

    async def ask(self, request: Request) -> Reply:
        return await self.model.answer(request)
