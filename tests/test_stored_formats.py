"""Files that earlier releases wrote. Never regenerate them: add a folder for a new format.

Each cache holds all 20 ordered pairs of LETTERS, from a function judge named "v1". From format 2
it also holds a ranked list of them.
"""

import json
import shutil
from dataclasses import asdict

import pytest
from support import ROOT, passages

from eval.common import BENCHMARKS
from prp_active import Profile, Reranker
from prp_active.judges import FunctionJudge
from prp_active.strategies import AllPairs

QUERY, LETTERS = "the last letter", list("acbed")
FOLDERS = [*sorted(ROOT.glob("tests/stored/format-*")), BENCHMARKS / "released/c60ef0e"]


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def stored(request):
    if request.param.is_relative_to(BENCHMARKS) and not request.param.is_dir():
        pytest.skip(f"there is no {request.param}")
    return request.param


def test_a_cache_answers_every_call(stored):
    asked = []
    judge = FunctionJudge(lambda *question: asked.append(question), name="v1")
    cache = shutil.copyfile(stored / "answers.sqlite", "answers.sqlite")
    reranker = Reranker(judge, 5, strategy=AllPairs(direction="both"), cache=cache)
    result = reranker.rerank(QUERY, LETTERS)
    assert (result.calls, result.cached, asked) == (20, 20, [])
    assert [hit.text for hit in result.hits] == list("edcba")


class NeverAsked:
    def __call__(self, query, *texts):
        pytest.fail("the cache should have answered")

    rank = __call__


def test_a_cache_holds_a_group():
    cache = shutil.copyfile(ROOT / "tests/stored/format-2/answers.sqlite", "answers.sqlite")
    judge = FunctionJudge(NeverAsked(), name="v1")
    result = Reranker(judge, strategy="sliding-window", cache=cache).rerank(QUERY, LETTERS)
    assert ([hit.text for hit in result.hits], result.cached) == (list("edcba"), 1)


def test_a_profile_opens_whole_and_is_used(stored, server):
    path, texts = stored / "judge-profile.json", passages(8)
    fields = json.loads(path.read_bytes())
    del fields["version"]
    assert fields.items() <= asdict(Profile.load(path)).items()
    result = Reranker("openai:m", 3, profile=path).rerank("q", texts)
    assert (len(result.hits), result.failures) == (3, {})
    assert result.position_bias != Reranker("openai:m", 3).rerank("q", texts).position_bias
