"""What reading any reply takes: its words without their thinking, and its likeliest tokens."""

import re
from collections.abc import Sequence

type Alternatives = Sequence[tuple[str, float]]

#: With less than this of the probability, the labels are not what the model is about to say.
LEAST_LABEL_CHANCE = 0.5
_SENTINEL = -1000.0  # OpenAI reports -9999 for "very unlikely".
TIES = frozenset({"neither", "none", "both", "tie", "equal"})
DECLINES = TIES | {"c", "i", "sorry", "unclear"}
_THINKING_TOKEN = re.compile(r"\s*(<|\[think)", re.IGNORECASE)
_THOUGHT = re.compile(
    r".*(?:</(?:think|thinking|reasoning)>|\[/think\])", re.DOTALL | re.IGNORECASE
)
_OPEN_THOUGHT = re.compile(r"<(?:think|thinking|reasoning)>|\[think\]", re.IGNORECASE)
_DECORATION = re.compile(
    r"</?\w+>|\\(?:boxed|text)|[*_`#\"\u201c\u201d){}\[\]$]"
    r"|\((?=(?:[Pp]assage )?[A-Zab]\))|(?<!\w)'|'(?!\w)"
)
_READ_CHARACTERS = 20_000


def _word(token: str) -> str:
    return token.strip(" \t\n*_\"'`.:()\u2581\u0120")


def likeliest(alternatives: Alternatives) -> str:
    return _word(max(alternatives, key=lambda each: each[1], default=("", 0.0))[0]).lower()


def spoken(text: str) -> str:
    """The reply without its thinking and its decoration."""
    said = text[thought.end() :] if (thought := _THOUGHT.match(text)) else text
    if _OPEN_THOUGHT.search(said):
        return ""
    return _DECORATION.sub("", said[-_READ_CHARACTERS:]).strip()


def has_thought(text: str) -> bool:
    return bool(_OPEN_THOUGHT.search(text) or _THOUGHT.match(text))


def is_lead_in(token: str) -> bool:
    return _word(token).lower() in ("", "passage", "pass", "age", "answer")


def opens_with_an_article(text: str) -> bool:
    """Where a server writes on past one token, that can show a first "A" to be no label."""
    return bool(re.match(r"\s*A [a-z]", text))


def candidate_labels(alternatives: Alternatives, declines: frozenset[str]) -> Alternatives:
    """The alternatives as bare words. There are none if the model declines, or starts to think."""
    listed = [(token, min(logprob, 0)) for token, logprob in alternatives if logprob > _SENTINEL]
    if not listed or likeliest(listed) in declines:
        return ()
    if _THINKING_TOKEN.match(max(listed, key=lambda each: each[1])[0]):
        return ()
    return [(_word(token), logprob) for token, logprob in listed]
