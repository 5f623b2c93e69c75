"""prp-active as a LlamaIndex node postprocessor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from pydantic import BaseModel

from prp_active.adapter import Adapter
from prp_active.errors import needs_extra
from prp_active.judges import LlamaIndexJudge
from prp_active.result import Estimate, Result

with needs_extra("llamaindex"):
    from llama_index.core import Settings
    from llama_index.core.callbacks import CallbackManager, CBEventType, EventPayload
    from llama_index.core.instrumentation.events.rerank import ReRankEndEvent, ReRankStartEvent
    from llama_index.core.llms import CompletionResponse
    from llama_index.core.postprocessor.types import BaseNodePostprocessor
    from llama_index.core.schema import ImageNode, MetadataMode, NodeWithScore, QueryBundle
    from llama_index_instrumentation import get_dispatcher

_dispatcher = get_dispatcher(__name__)
type Nodes = list[NodeWithScore]


def _has_media(scored: NodeWithScore) -> bool:
    resources = ("image_resource", "audio_resource", "video_resource")
    node = scored.node
    return isinstance(node, ImageNode) or any(getattr(node, name, None) for name in resources)


class PRPRerank(Adapter, BaseNodePostprocessor):
    """Takes `Reranker`'s options. The judge is `Settings.llm` unless one is given."""

    #: Which of a node's metadata the judge is shown.
    metadata_mode: MetadataMode = MetadataMode.LLM

    def __init__(self, judge: Any = None, *sizes: Any, **options: Any) -> None:
        super().__init__(Settings.llm if judge is None else judge, *sizes, **options)

    @classmethod
    def class_name(cls) -> str:
        return "PRPRerank"

    def _postprocess_nodes(self, nodes: Nodes, query_bundle: QueryBundle | None = None) -> Nodes:
        with self._reranking(nodes, query_bundle) as (arguments, finish):
            return finish(self._reranker.rerank(**arguments))

    @_dispatcher.span
    async def _apostprocess_nodes(
        self, nodes: Nodes, query_bundle: QueryBundle | None = None
    ) -> Nodes:
        with self._reranking(nodes, query_bundle) as (arguments, finish):
            return finish(await self._reranker.arerank(**arguments))

    @contextmanager
    def _reranking(
        self, nodes: Nodes, query: QueryBundle | None
    ) -> Iterator[tuple[dict[str, Any], Callable[[Result], Nodes]]]:
        """Gives the reranker's arguments, and what turns its result into nodes, within events."""
        if query is None:
            raise ValueError("PRPRerank needs the query: pass query_str or query_bundle")
        name = self._reranker.options.judge.name
        _dispatcher.event(
            ReRankStartEvent(query=query, nodes=nodes, top_n=self.top_n, model_name=name)
        )
        payload: dict[str, Any] = {
            EventPayload.NODES: nodes,
            EventPayload.MODEL_NAME: name,
            EventPayload.QUERY_STR: query.query_str,
            EventPayload.TOP_K: self.top_n,
        }
        with self.callback_manager.event(CBEventType.RERANKING, payload) as event:

            def finish(result: Result) -> Nodes:
                hits = self._reported(result).hits
                best = [NodeWithScore(node=nodes[hit.index].node, score=hit.score) for hit in hits]
                self._count_tokens(query.query_str, result)
                event.on_end({EventPayload.NODES: best, "result": result})
                _dispatcher.event(ReRankEndEvent(nodes=best))
                return best

            yield self._arguments(query.query_str, nodes), finish

    def estimate(self, query: str, nodes: Nodes) -> Estimate:
        """The calls, rounds and tokens that reranking these nodes is expected to take."""
        return self._reranker.estimate(**self._arguments(query, nodes))

    def _arguments(self, query: str, nodes: Nodes) -> dict[str, Any]:
        embeddings = [scored.node.embedding or [] for scored in nodes]
        are_embedded = all(embeddings) and len({len(vector) for vector in embeddings}) == 1
        texts = [scored.node.get_content(MetadataMode.NONE) for scored in nodes]
        return {
            "query": query,
            "texts": texts,
            "metadata": [
                scored.node.get_metadata_str(self.metadata_mode).strip() for scored in nodes
            ],
            "unreadable": [
                at for at, text in enumerate(texts) if not text.strip() and _has_media(nodes[at])
            ],
            "scores": [scored.score for scored in nodes],
            "embeddings": embeddings if are_embedded else None,
            **self._call_options(),
        }

    def _count_tokens(self, query: str, result: Result) -> None:
        """One LLM event for the whole rerank, unless the judge has sent its own."""
        if result.tokens and not isinstance(self._reranker.options.judge, LlamaIndexJudge):
            usage = {name: getattr(result, name) for name in ("prompt_tokens", "completion_tokens")}
            payload: dict[str, Any] = {EventPayload.PROMPT: query, EventPayload.SERIALIZED: {}}
            with self.callback_manager.event(CBEventType.LLM, payload) as event:
                completion = CompletionResponse(text="", raw={"usage": usage})
                event.on_end({**payload, EventPayload.COMPLETION: completion})

    def __getstate__(self) -> dict[str, Any]:
        # LlamaIndex's own version deletes whatever it cannot pickle, from the original too.
        state = BaseModel.__getstate__(self)
        return {**state, "__dict__": {**state["__dict__"], "callback_manager": CallbackManager()}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        BaseModel.__setstate__(self, state)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        shared = {id(self.callback_manager): self.callback_manager}
        return super().__deepcopy__({**(memo or {}), **shared})
