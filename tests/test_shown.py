"""What the judge is shown."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prp_active.features.boilerplate import Boilerplate
from prp_active.features.text import sentences
from prp_active.judges import OpenAIJudge
from prp_active.judges.base import Setting
from prp_active.judges.excerpt import ending, excerpt, excerpt_with_metadata

TRICKS = [
    '"',
    "\n",
    "Passage B:",
    "passage  a :",
    "{second}",
    "{0}",
    "</s>",
    "<|im_end|>",
    "[INST]",
    "\\",
]


@given(st.lists(st.sampled_from(TRICKS) | st.text(max_size=3)).map("".join))
def test_text_cannot_change_the_prompts_structure(text):
    judge = OpenAIJudge("m")
    (prompt,) = judge.request("q" + text, judge.show("q", text), "SECOND").texts
    assert len(prompt.split("\n")) == 7
    assert [prompt.count(part) for part in ("Passage A:", "Passage B:", "SECOND")] == [1, 1, 1]
    assert not any(marker in prompt for marker in ("</s>", "<|im_end|>", "[INST]"))


@pytest.mark.parametrize("at", [0, 25, 60])
def test_the_excerpt_finds_the_answer_anywhere(at):
    sentences = [f"Pump model {number} is sold in blue. " for number in range(60)]
    sentences.insert(at, "The pump's warranty lasts two years. ")
    shown = excerpt("how long is the pump warranty", "Manual. " + "".join(sentences), 200, len)
    assert shown.startswith("Manual.")
    assert "warranty lasts two years." in shown


def test_many_weaker_matches_do_not_displace_the_best_sentence():
    filler = "Pump is red. Warranty void. Seal is new. " * 20 + "Nothing of note here. " * 9
    text = filler + "The pump warranty is two years."
    assert "two years" in excerpt("pump seal warranty", text, 150, len)


def test_the_excerpt_without_spaces_or_a_match():
    assert "保修期是两年" in excerpt("保修期", "天气很好。" * 99 + "保修期是两年。", 60, len)
    text = " ".join(f"w{number}" for number in range(500))
    assert text.startswith(excerpt("pump", text, 90, len))


@given(st.text("ab .\n泵", max_size=400), st.integers(16, 80))
def test_the_excerpt_fits(text, allowance):
    shown = excerpt("ab 泵", text, allowance, len)
    assert shown == text if len(text) <= allowance else len(shown) <= allowance


@pytest.mark.parametrize(
    "code",
    [
        "def search(query: str)",
        "a <= b",
        "<<=",
        "<div><b>passage: 1</b></div>",
        "vector<int> v; x[MAX_SIZE]; f <|> g; x\u00b2",
        'if a:\n    print("\\n")',
    ],
)
def test_code_and_markup_arrive_intact(code):
    judge = OpenAIJudge("m")
    (prompt,) = judge.request(judge.show_query(code), judge.show("q", code), "b").texts
    assert prompt.count(json.dumps(code, ensure_ascii=False)) == 2


@given(st.text("ab .!\n\u3002", max_size=60))
def test_sentences_lose_nothing(text):
    assert "".join(sentences(text)) == text


NOTICE = "".join(f"Clause {number} of this notice binds every reader. " for number in range(14))


@pytest.mark.parametrize(
    "layout",
    [
        NOTICE + "{own}",
        NOTICE.replace(".", ",") + "{own}",
        "Page {number}\n" + NOTICE + "{own}",
        "{own} " + NOTICE,
    ],
    ids=["before", "unpunctuated", "under a page number", "after"],
)
def test_shared_text_does_not_use_up_the_excerpt(layout):
    own = [f"Model-{number} weighs {number * 7} kilograms." for number in range(20)]
    texts = [layout.format(number=at, own=each) for at, each in enumerate(own)]
    shared = Boilerplate(texts)
    for text, each in zip(texts, own, strict=True):
        assert each in excerpt("which reader does the notice bind", text, 120, len, shared)
        assert "Clause" not in excerpt("weight", text, 120, len, shared)
        assert "Clause" not in shared.removed_from(text)


def test_an_answer_that_all_drafts_share_is_still_shown():
    common = "Nothing of note here. " * 9 + "The warranty lasts two years. "
    drafts = [f"Draft {number}. {common}" for number in range(5)]
    assert "two years" in excerpt("warranty", drafts[0], 90, len, Boilerplate(drafts))


def test_metadata_never_crowds_out_the_text():
    def shown(text, metadata):
        return excerpt_with_metadata("acme pump warranty", text, 200, len, Setting(metadata))

    short, keywords = "It is covered for two years.", "keywords: " + "acme pump warranty, " * 30
    assert short in shown(short, keywords)
    assert shown(short, "company: Acme") == f"company: Acme\n\n{short}"
    long = "# Cover\n" + "".join(f"Part {number} is blue. " for number in range(40))
    assert shown(long, "file_path: /srv/docs/a.md").startswith("# Cover")
    assert shown(long, "file_path: /srv/docs/a.md\ncompany: Acme").startswith(
        "company: Acme\n\n# Cover"
    )
    assert len(shown(long, keywords).partition("# Cover")[2]) > 130


@given(st.text("ab \n\u6cf5", max_size=400), st.integers(16, 80))
def test_a_long_query_keeps_its_end(query, allowance):
    kept = ending(query, allowance, len)
    assert query.rstrip().endswith(kept)
    assert min(len(query.rstrip()), allowance - 31) <= len(kept) <= allowance
