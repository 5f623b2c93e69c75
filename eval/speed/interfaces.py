"""One way to call each interface, for the timing scripts."""

import asyncio

from langchain_core.documents import Document
from llama_index.core.schema import NodeWithScore, TextNode

from prp_active import Reranker, langchain, llama_index


def as_nodes(texts):
    return [NodeWithScore(node=TextNode(text=text)) for text in texts]


def as_documents(texts):
    return [Document(text) for text in texts]


def interfaces(judge, query, texts, **options):
    """Yields each interface's name and a function that reranks through it, on a new judge."""
    nodes, documents = as_nodes(texts), as_documents(texts)
    for is_async in (False, True):
        plain = Reranker(judge, **options)
        postprocessor = llama_index.PRPRerank(judge, **options)
        compressor = langchain.PRPRerank(judge, **options)
        for name, sync, awaited, arguments in (
            ("Reranker", plain.rerank, plain.arerank, {"query": query, "texts": texts}),
            (
                "LlamaIndex",
                postprocessor.postprocess_nodes,
                postprocessor.apostprocess_nodes,
                {"nodes": nodes, "query_str": query},
            ),
            (
                "LangChain",
                compressor.compress_documents,
                compressor.acompress_documents,
                {"documents": documents, "query": query},
            ),
        ):
            if is_async:
                yield f"{name}, async", lambda f=awaited, a=arguments: asyncio.run(f(**a))
            else:
                yield name, lambda f=sync, a=arguments: f(**a)
