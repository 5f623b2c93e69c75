"""Text in, evidence out."""

from prp_active.judges.base import CallFailed, Judge, Reply, Request
from prp_active.judges.function import FunctionJudge
from prp_active.judges.langchain_model import LangChainJudge
from prp_active.judges.llama_index_llm import LlamaIndexJudge
from prp_active.judges.local import LocalJudge
from prp_active.judges.openai_api import OpenAIJudge

__all__ = [
    "CallFailed",
    "FunctionJudge",
    "Judge",
    "LangChainJudge",
    "LlamaIndexJudge",
    "LocalJudge",
    "OpenAIJudge",
    "Reply",
    "Request",
]
