"""prp-active as a LangChain document compressor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import Field

from prp_active.adapter import Adapter
from prp_active.errors import needs_extra
from prp_active.judges.hosted.langchain_model import chain_callbacks
from prp_active.result import Estimate, Result

with needs_extra("langchain"):
    from langchain_core.callbacks import Callbacks
    from langchain_core.documents import BaseDocumentCompressor, Document


class PRPRerank(Adapter, BaseDocumentCompressor):
    """Takes `Reranker`'s options. Returns copies, with `metadata["relevance_score"]` set."""

    #: The metadata key that holds the first stage's score. Without it, the order alone is used.
    score_key: str | None = None
    #: The metadata that the judge is shown, such as a company or a date.
    metadata_keys: list[str] = Field(default_factory=list)

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks = None
    ) -> Sequence[Document]:
        with self._arguments(documents, callbacks) as arguments:
            return self._documents(documents, self._reranker.rerank(query, **arguments))

    async def acompress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks = None
    ) -> Sequence[Document]:
        with self._arguments(documents, callbacks) as arguments:
            return self._documents(documents, await self._reranker.arerank(query, **arguments))

    def estimate(self, query: str, documents: Sequence[Document]) -> Estimate:
        """The calls, rounds and tokens that compressing these documents is expected to take."""
        with self._arguments(documents, None) as arguments:
            return self._reranker.estimate(query, **arguments)

    @contextmanager
    def _arguments(
        self, documents: Sequence[Document], callbacks: Callbacks
    ) -> Iterator[dict[str, Any]]:
        key = self.score_key
        with chain_callbacks.set(callbacks):
            yield {
                "texts": [document.page_content for document in documents],
                "metadata": [*map(self._metadata, documents)],
                "scores": [document.metadata.get(key) for document in documents] if key else None,
                **self._call_options(),
            }

    def _metadata(self, document: Document) -> str:
        found = document.metadata
        return "\n".join(f"{key}: {found[key]}" for key in self.metadata_keys if key in found)

    def _documents(self, documents: Sequence[Document], result: Result) -> list[Document]:
        marks = {"rerank_error": result.error, "rerank_degraded": result.degraded}
        mark = {key: text for key, text in marks.items() if text}
        best = []
        for hit in self._reported(result).hits:
            metadata = {**documents[hit.index].metadata, "relevance_score": hit.score, **mark}
            best.append(documents[hit.index].model_copy(update={"metadata": metadata}))
        return best
