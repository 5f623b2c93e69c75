"""A chat model's reply, from the shapes that servers give it in, and the evidence in it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from prp_active.evidence import Reading
from prp_active.judges import parsing
from prp_active.judges.base import Quota
from prp_active.judges.forms import Form

_CUT_SHORT = frozenset({"length", "max_tokens", "max_output_tokens", "model_length"})
_MOST_LEAD_TOKENS = 4


class Completion(NamedTuple):
    text: str
    #: Of the token at which the label is due.
    alternatives: parsing.Alternatives = ()
    is_cut_short: bool = False
    prompt_tokens: int = 0
    completion_tokens: int = 0
    #: Whether the model thought first, outside `text`.
    has_reasoning: bool = False
    quota: Quota | None = None

    @property
    def has_thought(self) -> bool:
        is_unspoken = self.is_cut_short and not self.text
        return self.has_reasoning or is_unspoken or parsing.has_thought(self.text)

    def evidence(self, form: Form, trusts_a_lone_a: bool = True) -> Reading | None:
        """From the alternatives where they are of the verdict, and otherwise from the text."""
        is_thinking = self.has_reasoning or parsing.has_thought(self.text)
        alternatives = () if is_thinking else self.alternatives
        if not parsing.opens_with_an_article(self.text):  # noqa: SIM102
            if evidence := form.read_alternatives(alternatives):
                return evidence
        # Cut off, it may be the start of "A good question".
        if self.is_cut_short and self.text.strip() == "A" and not trusts_a_lone_a:
            return None
        return form.read_text(self.text) or form.read_undecided(self.text, alternatives)


def is_cut_short(*reasons: object) -> bool:
    return any(str(reason).lower().rpartition(".")[2] in _CUT_SHORT for reason in reasons)


def from_chat_response(response: Mapping[str, Any]) -> Completion:
    """From the JSON of OpenAI's chat completions."""
    choice, usage = response["choices"][0], response.get("usage") or {}
    message = choice.get("message") or {}
    content = message.get("content") or ""
    parts = [content] if isinstance(content, str) else content
    texts = [part if isinstance(part, str) else _text_of(part) for part in parts]
    thoughts = (
        None in texts,
        message.get("reasoning") or message.get("reasoning_content"),
        (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
    )
    return Completion(
        "".join(filter(None, texts)),
        label_alternatives(choice.get("logprobs")),
        is_cut_short(choice.get("finish_reason")),
        *tokens_of(usage),
        any(thoughts),
    )


def tokens_of(usage: Mapping[str, Any]) -> tuple[int, int]:
    """Those of the prompt and of the completion. Gemini counts its thinking in the total alone."""
    read = usage.get("prompt_tokens") or usage.get("input_tokens") or 0
    written = usage.get("completion_tokens") or usage.get("output_tokens") or 0
    return read, max(written, (usage.get("total_tokens") or 0) - read)


def _text_of(part: Mapping[str, Any]) -> str | None:
    return part.get("text") if part.get("type") in (None, "text", "output_text") else None


def label_alternatives(logprobs: Any) -> parsing.Alternatives:
    """Those of the first token that is more than a lead-in, such as "**" or "Passage"."""
    for token, alternatives in _positions(logprobs):
        if not parsing.is_lead_in(token):
            return [(text, logprob) for text, logprob in alternatives if logprob is not None]
    return ()


def _positions(logprobs: Any) -> list[tuple[str, list[tuple[str, Any]]]]:
    """From OpenAI's `{"content": [...]}`, Ollama's bare list, or the older parallel lists."""
    if isinstance(logprobs, Mapping) and not logprobs.get("content"):
        tokens = (logprobs.get("tokens") or [])[:_MOST_LEAD_TOKENS]
        tops = logprobs.get("top_logprobs") or [None] * len(tokens)
        columns = zip(tokens, logprobs.get("token_logprobs") or [], tops, strict=False)
        return [(token, [*(top or {token: own}).items()]) for token, own, top in columns]
    listed = logprobs["content"] if isinstance(logprobs, Mapping) else logprobs or []
    positions = []
    for position in map(dict, listed[:_MOST_LEAD_TOKENS]):
        tops = map(dict, position.get("top_logprobs") or [position])
        positions.append((position["token"], [(top["token"], top["logprob"]) for top in tops]))
    return positions
