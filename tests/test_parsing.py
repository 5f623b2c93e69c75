import math

import pytest

from prp_active.evidence import Evidence
from prp_active.judges.forms import COMPARISON, RATING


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
    assert COMPARISON.read_text(text) == Evidence.verdict(False)
    mirrored = text.translate(str.maketrans("ABb", "BAa")).replace("Bnswer", "Answer")
    if len(text) < 10:
        assert COMPARISON.read_text(mirrored) == Evidence.verdict(True)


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
    assert COMPARISON.read_text(text) is None


def test_yes_and_no():
    found = [RATING.read_text(text) for text in ("**Yes**", "No, it does not.", "No idea", "A")]
    assert found == [Evidence.verdict(True), Evidence.verdict(False), None, None]


def test_an_announced_yes_or_no():
    texts = "It names the part. The answer is yes.", "Hmm.\nAnswer: No"
    found = [RATING.read_text(text) for text in (*texts, "The answer is not here.")]
    assert found == [Evidence.verdict(True), Evidence.verdict(False), None]


def logs(**chances):
    return [(token.replace("_", " "), math.log(chance)) for token, chance in chances.items()]


def test_spellings_of_a_label_add_up():
    found = COMPARISON.read_alternatives(logs(The=0.2, A=0.4, _A=0.2, B=0.2))
    assert found == pytest.approx((math.log(3), 0))


def test_a_missing_label_is_a_bound():
    found = COMPARISON.read_alternatives([*logs(B=0.8, The=0.1, It=0.01), ("A", -9999.0)])
    assert found == pytest.approx((-math.log(80), -1))


@pytest.mark.parametrize(
    "alternatives",
    [
        logs(Neither=0.9, A=0.05, B=0.01),
        logs(Okay=0.99, A=0.0015),
        [("<think>", -0.1), ("A", -3.0)],
    ],
)
def test_alternatives_without_a_choice(alternatives):
    assert COMPARISON.read_alternatives(alternatives) is None


def test_a_tie_is_told_from_a_refusal():
    ties = ["Neither", "**Both** are fine.", "Passage A and Passage B are equally relevant."]
    assert all(COMPARISON.read_undecided(text, ()) for text in ties)
    assert COMPARISON.read_undecided("Ne", logs(Neither=0.9, A=0.05))
    assert not any(
        COMPARISON.read_undecided(text, ()) for text in ("", "I'm sorry", "<think>Neither, hmm")
    )
