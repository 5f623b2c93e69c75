"""A LangChain retriever with prp-active. Run: python langchain_retriever.py [JUDGE]"""

import sys
from pathlib import Path

from langchain_classic.retrievers import ContextualCompressionRetriever
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

from prp_active.langchain import PRPRerank

judge = sys.argv[1] if len(sys.argv) > 1 else "hf:google/flan-t5-large"
passages = Path(__file__).with_name("passages.txt").read_text(encoding="utf-8").splitlines()


class SharedWords(BaseRetriever):
    """Stands in for `vector_store.as_retriever()`, so that this needs no key."""

    def _get_relevant_documents(self, query, *, run_manager):
        words = set(query.lower().split())
        ranked = sorted(passages, key=lambda text: -len(words & set(text.lower().split())))
        return [Document(text) for text in ranked]


retriever = ContextualCompressionRetriever(
    base_retriever=SharedWords(), base_compressor=PRPRerank(judge=judge, top_n=3)
)

for document in retriever.invoke("Why does my sourdough bread come out dense?"):
    print(f"{document.metadata['relevance_score']:.3f} {document.page_content}")
