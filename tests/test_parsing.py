import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prp_active.evidence import Evidence
from prp_active.judges import OpenAIJudge
from prp_active.judges.excerpt import excerpt
from prp_active.judges.parsing import read_alternatives, read_text


@pytest.mark.parametrize(
    "text",
    [
        "B",
        " b.\n",
        "**B**",
        "(B)",
        "'B'",
        "Passage B",
        "passage b",
        "Passage B, because passage A is off topic",
        "B - passage A is off topic",
        "B (passage A is off topic)",
        "B: it names the part",
        "Answer: **B**",
        "The answer is B.",
        "<answer>B</answer>",
        '{"answer": "B"}',
        r"$\boxed{B}$",
        "<think>A is better. Hmm, no.</think>\nB",
        "A seems better at first</think>B",
        "Passage B is more relevant than Passage A.",
        "Passage A is off topic, so Passage B is more relevant.",
        "Passage A talks about valves. Passage B better answers the query.",
        "The more relevant passage is Passage B.",
        "I would choose B, since A is vague.",
        "A good question. Both mention pumps.\n\nB",
        "A careful reading shows that passage B is better.",
        "Passage A: about valves.\nPassage B: about pumps.\nAnswer: B",
        "At first the answer is A. On reflection, final answer: B",
        "Not A. B.",
    ],
)
def test_verdicts(text):
    assert read_text(text, True) == Evidence.verdict(False)
    mirrored = text.translate(str.maketrans("ABb", "BAa")).replace("Bnswer", "Answer")
    if len(text) < 10:
        assert read_text(mirrored, True) == Evidence.verdict(True)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Passage C",
        "neither",
        "Neither A nor B is relevant.",
        "Neither passage A nor passage B is more relevant",
        "A and B are both fine",
        "A, B",
        "A or B",
        "A/B",
        "Passage A and Passage B are equally relevant.",
        "A good question! Let me think.",
        "A passage about pumps would be better.",
        "Absolutely",
        "As an AI, I cannot help with that.",
        "I'm sorry, I can't say whether A is better.",
        "The answer is a matter of taste.",
        "Passage A is not more relevant.",
        "Passage A is off topic.",
        "Passage A: about valves.\nPassage B: about pumps.",
        "<think>The answer is A.",
    ],
)
def test_no_evidence(text):
    assert read_text(text, True) is None


def test_yes_and_no():
    found = [read_text(text, False) for text in ("**Yes**", "No, it does not.", "No idea", "A")]
    assert found == [Evidence.verdict(True), Evidence.verdict(False), None, None]


def logs(**chances):
    return [(token.replace("_", " "), math.log(chance)) for token, chance in chances.items()]


def test_spellings_of_a_label_add_up():
    found = read_alternatives(logs(The=0.5, A=0.2, _A=0.1, B=0.1), True)
    assert found == pytest.approx((math.log(3), 0))


def test_a_missing_label_is_a_bound():
    found = read_alternatives([*logs(B=0.8, The=0.1, It=0.01), ("A", -9999.0)], True)
    assert found == pytest.approx((-math.log(80), -1))


@pytest.mark.parametrize(
    "alternatives",
    [logs(Neither=0.9, A=0.05, B=0.01), logs(The=0.99, A=1e-6), [("<think>", -0.1), ("A", -3.0)]],
)
def test_alternatives_without_a_choice(alternatives):
    assert read_alternatives(alternatives, True) is None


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


def count_characters(texts):
    return [len(text) for text in texts]


@pytest.mark.parametrize("at", [0, 25, 60])
def test_the_excerpt_finds_the_answer_anywhere(at):
    sentences = [f"Pump model {number} is sold in blue. " for number in range(60)]
    sentences.insert(at, "The pump's warranty lasts two years. ")
    shown = excerpt(
        "how long is the pump warranty", "Manual. " + "".join(sentences), 200, count_characters
    )
    assert shown.startswith("Manual.")
    assert "warranty lasts two years." in shown


def test_many_weaker_matches_do_not_displace_the_best_sentence():
    filler = "Pump is red. Warranty void. Seal is new. " * 20 + "Nothing of note here. " * 9
    text = filler + "The pump warranty is two years."
    assert "two years" in excerpt("pump seal warranty", text, 150, count_characters)


def test_the_excerpt_without_spaces_or_a_match():
    assert "保修期是两年" in excerpt(
        "保修期", "天气很好。" * 99 + "保修期是两年。", 60, count_characters
    )
    text = " ".join(f"w{number}" for number in range(500))
    assert text.startswith(excerpt("pump", text, 90, count_characters))


@given(st.text("ab .\n泵", max_size=400), st.integers(16, 80))
def test_the_excerpt_fits(text, allowance):
    shown = excerpt("ab 泵", text, allowance, count_characters)
    assert shown == text if len(text) <= allowance else len(shown) <= allowance
