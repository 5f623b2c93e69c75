import re
import shlex
import shutil

import pytest
from llama_index.core import Document, MockEmbedding, Settings, VectorStoreIndex
from llama_index.core.llms import MockLLM
from support import ROOT, passages
from test_langchain import Fixed, documents

from prp_active.cli.parser import build_parser

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in pattern.findall(page.read_text("utf-8"))
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs(code, server, folder, monkeypatch):
    shutil.copytree(folder, "my-data")
    shutil.copy(folder / "first.run", "bm25.run")
    monkeypatch.setattr(Settings, "_llm", MockLLM())
    index = VectorStoreIndex.from_documents(
        [Document(text=text) for text in passages(8)], embed_model=MockEmbedding(4)
    )
    exec(code, {"index": index, "retriever": Fixed(found=documents())})
    assert bool(server.requests) == ("openai" in code)


def test_commands_parse():
    script = "\n".join(block.values[0] for block in blocks("sh")).replace("\\\n", " ")
    commands = [
        shlex.split(line, comments=True)[1:]
        for line in script.splitlines()
        if line.startswith("prp-active ")
    ]
    assert {build_parser().parse_args(each).command for each in commands} >= {
        "eval",
        "calibrate",
        "serve",
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            }
