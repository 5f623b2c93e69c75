"""The rerank requests of Cohere, Jina, vLLM and TEI, and the reply that each expects."""

import json
import re
import uuid
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from prp_active.result import Result

MOST_DOCUMENTS = 10_000
MOST_CRITERION_CHARACTERS = 4_000
# JSON allows whole numbers that are too large for a float.
_MOST_TOKENS = 2**53
# JSON can hold half of a pair, as a client that cuts a string may leave; UTF-8 cannot.
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_REPORTED = (
    "calls",
    "rounds",
    "stop_reason",
    "failures",
    "unseen",
    "verdicts",
    "degraded",
    "error",
)


class RerankRequest(BaseModel):
    """Other fields are ignored, `model` among them: a request never chooses the judge."""

    query: str
    documents: list[Any] | None = Field(None, max_length=MOST_DOCUMENTS)
    rank_fields: list[str] | None = Field(None, max_length=100)
    top_n: int | None = Field(None, ge=0, strict=True)
    budget: int | None = Field(None, ge=0, strict=True)
    token_budget: int | None = Field(None, ge=0, le=_MOST_TOKENS, strict=True)
    criterion: str | None = Field(None, max_length=MOST_CRITERION_CHARACTERS)
    dry_run: bool | None = Field(None, strict=True)
    return_documents: bool | None = None
    #: TEI's names for `documents` and `return_documents`.
    texts: list[Any] | None = Field(None, max_length=MOST_DOCUMENTS)
    return_text: bool | None = None

    @classmethod
    def parse(cls, body: bytes | bytearray) -> RerankRequest:
        """Raises `ValueError`, which names the field."""
        try:
            fields = json.loads(body)
        except ValueError, RecursionError:
            raise ValueError("body: not valid JSON") from None
        try:
            request = cls.model_validate(fields)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            field = ".".join(map(str, first["loc"])) or "body"
            raise ValueError(f"{field}: {first['msg']}") from None
        request.query = _LONE_SURROGATE.sub("\ufffd", request.query)
        return request

    @property
    def field(self) -> str:
        """The one that holds the passages."""
        return "texts" if self.documents is None and self.texts is not None else "documents"

    def passages(self) -> list[str]:
        if (documents := getattr(self, self.field)) is None:
            raise ValueError("documents: Field required")
        texts = [*map(self._text_of, documents)]
        if None in texts:
            wanted = " or ".join(f'"{name}"' for name in self.rank_fields or ["text"])
            raise ValueError(
                f"{self.field}.{texts.index(None)}: give a string, or an object with {wanted}"
            )
        return [_LONE_SURROGATE.sub("\ufffd", text or "") for text in texts]

    def _text_of(self, document: Any) -> str | None:
        if isinstance(document, dict) and self.rank_fields not in (None, [], ["text"]):
            named = [name for name in self.rank_fields or () if document.get(name) is not None]
            return "\n".join(f"{name}: {document[name]}" for name in named) or None
        text = document.get("text") if isinstance(document, dict) else document
        return text if isinstance(text, str) else None

    def reply(self, result: Result) -> bytes:
        reply = self._tei_reply(result) if self.field == "texts" else self._cohere_reply(result)
        return json.dumps(reply).encode()

    def _tei_reply(self, result: Result) -> list[dict[str, Any]]:
        return [
            {"index": hit.index, "score": hit.score}
            | ({"text": hit.text} if self.return_text else {})
            for hit in result.hits
        ]

    def _cohere_reply(self, result: Result) -> dict[str, Any]:
        results: list[dict[str, Any]] = []
        for hit in result.hits:
            results.append({"index": hit.index, "relevance_score": hit.score})
            if self.return_documents and self.documents:
                given = self.documents[hit.index]
                results[-1]["document"] = given if isinstance(given, dict) else {"text": given}
        return {
            "id": str(uuid.uuid4()),
            "results": results,
            "usage": {"total_tokens": result.tokens},
            "prp_active": {name: getattr(result, name) for name in _REPORTED},
        }
