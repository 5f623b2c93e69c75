"""Text in, evidence out."""

from prp_active.judges.base import CallFailed, Judge, Reply, Request
from prp_active.judges.function import FunctionJudge
from prp_active.judges.hosted.chat import ChatJudge, Completion, Dialect
from prp_active.judges.hosted.langchain_model import LangChainJudge
from prp_active.judges.hosted.llama_index_llm import LlamaIndexJudge
from prp_active.judges.hosted.openai_api import OpenAIJudge
from prp_active.judges.local import LocalJudge
from prp_active.judges.local.cross_encoder import CrossEncoder

__all__ = [
    "CallFailed",
    "ChatJudge",
    "Completion",
    "CrossEncoder",
    "Dialect",
    "FunctionJudge",
    "Judge",
    "LangChainJudge",
    "LlamaIndexJudge",
    "LocalJudge",
    "OpenAIJudge",
    "Reply",
    "Request",
]
