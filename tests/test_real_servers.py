"""Ollama and llama.cpp on loopback. Their model is too small to judge: this tests the protocol."""

import os
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest
from huggingface_hub import snapshot_download
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from llama_index.llms.ollama import Ollama
from support import ROOT, SMALL_CHAT, free_port, is_listening, wait_until

from prp_active import JudgeError, Reranker
from prp_active.judges import LlamaIndexJudge, OpenAIJudge
from prp_active.judges.hosted.chat import Dialect
from prp_active.strategies import AllPairs, Listwise

TEXTS = ["Pumps move water.", "Cats purr.", "A pump has an impeller."]
# Both begin the reply, so that so small a model goes on with a label.
TEMPLATE = (
    "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    "<|im_start|>assistant\nPassage"
)
JINJA_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\nPassage"
)


def program(name):
    found = next(ROOT.glob(f".servers/*/bin/{name}"), None) or shutil.which(name)
    return found or pytest.skip(f"{name} is not installed; .ci/run shows how to get it")


@contextmanager
def running(command, **options):
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("ollama")


@pytest.fixture(scope="module")
def ollama(home):
    binary, port = program("ollama"), free_port()
    weights = snapshot_download(
        SMALL_CHAT, allow_patterns=["*.json", "merges.txt", "model.safetensors"]
    )
    shutil.copytree(weights, home / "weights")
    (home / "Modelfile").write_text(
        f'FROM ./weights\nTEMPLATE """{TEMPLATE}"""\nPARAMETER num_predict 24\n'
        "PARAMETER num_thread 1\n"
    )
    settings = {
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    environment = {**os.environ, **settings, "HOME": str(home)}
    with running([binary, "serve"], env=environment):
        wait_until(lambda: is_listening(port))
        subprocess.run(
            [binary, "create", "smol"], cwd=home, env=environment, check=True, capture_output=True
        )
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def llama_cpp(ollama, home):
    gguf = max((home / "models" / "blobs").iterdir(), key=lambda path: path.stat().st_size)
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        try:
            return urllib.request.urlopen(f"{url}/health").status == 200
        except OSError:
            return False

    options = ["--host", "127.0.0.1", "--port", str(port), "--threads", "1"]
    options += ["--jinja", "--chat-template", JINJA_TEMPLATE]
    with running([program("llama-server"), "-m", gguf, *options]):
        wait_until(is_ready)
        yield url


def rerank(judge, **options):
    return Reranker(judge, 2, 4, AllPairs(direction="both"), **options).rerank(
        "What do pumps do?", TEXTS
    )


@pytest.mark.parametrize("name", ["ollama", "llama_cpp"])
def test_one_token_with_logprobs(name, request):
    judge = OpenAIJudge("smol", base_url=request.getfixturevalue(name) + "/v1", request_timeout=120)
    result = rerank(judge)
    assert (result.calls, result.completion_tokens, result.failures) == (4, 4, {})
    assert result.prompt_tokens > 100
    assert result.verdicts == 0
    assert judge.dialect == Dialect()


@pytest.mark.parametrize("name", ["ollama", "llama_cpp"])
def test_groups_are_read_from_label_logits(name, request):
    judge = OpenAIJudge("smol", base_url=request.getfixturevalue(name) + "/v1", request_timeout=120)
    texts = [*TEXTS, "Dogs bark.", "Valves stop water.", "Snow is cold."]
    result = Reranker(judge, 2, 2, Listwise(group_size=4)).rerank("What do pumps do?", texts)
    assert (result.calls, result.completion_tokens, result.failures) == (2, 2, {})
    assert all(len(call.shown) == 4 and len(call.answer.logits) > 1 for call in result.trace)


def test_a_prompt_longer_than_the_context(llama_cpp):
    judge = OpenAIJudge("smol", base_url=llama_cpp + "/v1", passage_tokens=20_000)
    with pytest.raises(JudgeError, match=r"context length.*passage_tokens"):
        Reranker(judge, budget=2).rerank("pumps", [text * 2500 for text in TEXTS])


def test_an_unknown_model(ollama):
    with pytest.raises(JudgeError, match="model not found"):
        rerank(OpenAIJudge("absent", base_url=ollama + "/v1"))


def test_langchain_models_give_logprobs(ollama, llama_cpp):
    for llm in (
        ChatOllama(model="smol", base_url=ollama),
        ChatOpenAI(base_url=llama_cpp + "/v1", api_key="x"),
    ):
        result = rerank(llm, request_timeout=120)
        assert (result.calls, result.completion_tokens, result.failures) == (4, 4, {})
        assert result.verdicts == 0


def test_llama_index_ollama_answers_in_text(ollama):
    result = rerank(
        LlamaIndexJudge(Ollama("smol", base_url=ollama), request_timeout=120), on_error="keep"
    )
    assert result.failures.keys() <= {"unusable answer"}
    assert result.completion_tokens > result.calls == 4
