"""A LlamaIndex query engine with prp-active. Run: python llama_index_engine.py [JUDGE]"""

import sys
from pathlib import Path

from llama_index.core import Settings, SimpleKeywordTableIndex
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import TextNode

from prp_active.llama_index import PRPRerank

judge = sys.argv[1] if len(sys.argv) > 1 else "hf:google/flan-t5-large"
passages = Path(__file__).with_name("passages.txt").read_text(encoding="utf-8").splitlines()

# A keyword index and no written answer, so that this needs no key. Any retriever and LLM will do.
Settings.llm = MockLLM()
index = SimpleKeywordTableIndex([TextNode(text=text) for text in passages])
engine = RetrieverQueryEngine.from_args(
    index.as_retriever(retriever_mode="simple", num_chunks_per_query=12),
    node_postprocessors=[PRPRerank(judge=judge, top_n=3)],
    response_mode="no_text",
)

for source in engine.query("Why does my sourdough bread come out dense?").source_nodes:
    print(f"{source.score:.3f} {source.text}")
