"""Why each passage is where it is, in words. Every string from here is safe to print."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from prp_active.evidence import Choices, Evidence
from prp_active.result import SHOWN_CHARACTERS, Attribution, Call, Hit, Result

_MOST_LISTED = 8
_WIDTH, _LABEL_WIDTH = 100, 14
_OUTCOMES = {1: "beat", 0: "tied with", -1: "lost to"}
# Below this many logits, the position bias changes no percentage by more than one.
_SLIGHT_BIAS = 0.05


class Fact(NamedTuple):
    label: str
    text: str


class Account(NamedTuple):
    """What there is to say about one passage."""

    #: From 1.
    rank: int
    name: str
    facts: list[Fact]


def printable(text: str, most_characters: int | None = None) -> str:
    """On one line, with no escape code or other control character."""
    shown = "".join(char if char.isprintable() else " " for char in text[:most_characters])
    return shown + "..." * (len(shown) < len(text))


def summary(result: Result) -> Iterator[str]:
    """What the rerank cost, and what went amiss."""
    yield (
        f"{result.calls} calls in {result.rounds} rounds, {result.tokens} tokens, "
        f"{result.seconds:.1f} s; stopped: {result.stop_reason}"
    )
    for kind, count in result.failures.items():
        yield f"{count} calls lost: {printable(kind)}"
    if result.verdicts:
        yield f"{result.verdicts} answers were bare verdicts, with no probability"
    if result.unreadable:
        count = len(result.unreadable)
        yield f"{count} passages are unreadable to the judge, and kept their places"


class Explanation:
    """Passages go by their input index, as in "#3", or by the `name` of that index."""

    def __init__(
        self,
        result: Result,
        most_characters: int | None = SHOWN_CHARACTERS,
        name: Callable[[int], str] = "#{}".format,
    ) -> None:
        self._result, self._most_characters, self._name = result, most_characters, name
        self._ranks = {index: rank for rank, index in enumerate(result.order, 1)}
        self._hits = {hit.index: hit for hit in result.hits}
        self._calls: dict[int, list[Call]] = {}
        for call in result.trace:
            for index in call.shown:
                self._calls.setdefault(index, []).append(call)

    def accounts(self, indexes: Sequence[int] = ()) -> list[Account]:
        """Of the hits, unless `indexes` names other candidates."""
        for index in indexes:
            if index not in self._ranks:
                raise ValueError(f"{index!r} is not the index of any of {len(self._ranks)} texts")
        return [
            Account(self._ranks[index], self._named(index), [*self._facts(index)])
            for index in indexes or self._hits
        ]

    def notes(self) -> Iterator[str]:
        """About the rerank as a whole."""
        result = self._result
        yield from summary(result)
        if result.unseen and result.trace:
            yield f"unseen by the judge: {_listed([*map(self._named, result.unseen)])}"
        if abs(bias := result.position_bias or 0) >= _SLIGHT_BIAS:
            yield (
                f"the judge adds {bias:+z.2f} logits for the passage shown first; "
                "the percentages of wins and losses have that removed"
            )
        if problem := result.error or result.degraded:
            yield f"{'error' if result.error else 'degraded'}: {printable(problem)}"

    def as_text(self, indexes: Sequence[int] = ()) -> str:
        lines = []
        for rank, name, facts in self.accounts(indexes):
            lines.append(f"{rank}. {name}")
            for label, text in facts:
                lead = f"   {label:{_LABEL_WIDTH - 1}} "
                lines += textwrap.wrap(
                    text, _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead)
                )
            lines.append("")
        return "\n".join([*lines, *self.notes()])

    def as_html(self) -> str:
        cell = 'style="text-align: left; vertical-align: top"'

        def row(tag: str, *contents: object) -> str:
            return f"<tr>{''.join(f'<{tag} {cell}>{each}</{tag}>' for each in contents)}</tr>"

        rows = [row("th", "rank", "passage", "why")]
        for rank, name, facts in self.accounts():
            why = (f"<div><b>{escape(label)}</b> {escape(text)}</div>" for label, text in facts)
            rows.append(row("td", rank, escape(name), "".join(why)))
        notes = "<br>".join(map(escape, self.notes()))
        # A notebook would otherwise typeset whatever lies between two dollar signs.
        plain = 'class="tex2jax_ignore mathjax_ignore"'
        return f"<div {plain}><table>{''.join(rows)}</table><p>{notes}</p></div>"

    def _named(self, index: int) -> str:
        return printable(self._name(index), SHOWN_CHARACTERS)

    def _facts(self, index: int) -> Iterator[Fact]:
        hit, calls = self._hits.get(index), self._calls.get(index, [])
        if hit:
            yield Fact("score", f"{hit.score:.3f}")
            yield Fact("started at", f"rank {hit.prior_rank + 1}")
        yield from self._comparisons(index, calls)
        for call in calls:
            if call.answer and len(call.shown) > 2:
                yield Fact("in a group", self._placing(index, call))
            elif isinstance(call.answer, Evidence) and len(call.shown) == 1:
                yield Fact("rated", _rating(call.answer))
        if causes := [printable(call.lost) for call in calls if call.lost and not call.cached]:
            yield Fact("calls lost", _listed(causes))
        if hit and hit.attribution:
            yield from _standing(hit.attribution)
        yield from self._texts(index, hit, [call for call in calls if call.answer])

    def _comparisons(self, index: int, calls: list[Call]) -> Iterator[Fact]:
        """By outcome, with the rivals that ended highest first."""
        found = []
        for call in calls:
            if isinstance(call.answer, Evidence) and len(call.shown) == 2:
                is_first = call.shown[0] == index
                answer, rival = self._debiased(call.answer), call.shown[is_first]
                outcome = answer.lean if is_first else -answer.lean
                sureness = f" ({_sureness(answer)})" if outcome else ""
                found.append((self._ranks[rival], outcome, self._named(rival) + sureness))
        for outcome, label in _OUTCOMES.items():
            if rivals := [text for _, each, text in sorted(found) if each == outcome]:
                yield Fact(label, _listed(rivals))

    def _placing(self, index: int, call: Call) -> str:
        """As the judge gave it, with no slot's bias removed."""
        choices, size = call.answer, len(call.shown)
        if not isinstance(choices, Choices):
            return f"none of the {size} was preferred"
        ranked = [call.shown[slot] for slot in choices.order]
        if index not in ranked:
            return f"not among the {len(ranked)} of {size} that the judge named"
        place = ranked.index(index)
        text = f"placed {place + 1} of {size}"
        if choices.logits:
            chance = 1 / sum(
                math.exp(min(each - choices.logits[place], 99)) for each in choices.logits
            )
            text += f" ({chance:.0%} to be the best)"
        for word, rivals in (("behind", ranked[:place]), ("ahead of", ranked[place + 1 :])):
            text += f"; {word} {_listed([*map(self._named, rivals)])}" * bool(rivals)
        return text

    def _debiased(self, answer: Evidence) -> Evidence:
        """A bound has no exact logit to correct, and a tie is said in either order."""
        if answer.bound or not answer.logit:
            return answer
        return Evidence(answer.logit - (self._result.position_bias or 0))

    def _texts(self, index: int, hit: Hit | None, answered: list[Call]) -> Iterator[Fact]:
        for text in dict.fromkeys(call.texts[call.shown.index(index)] for call in answered):
            shown = printable(text, self._most_characters)
            is_cut = len(text) > (self._most_characters or len(text))
            yield Fact("judge saw", shown + f" ({len(text):,} characters)" * is_cut)
        if not answered:
            yield Fact("judge saw", f"nothing: {self._why_unseen(index)}")
            if hit:
                yield Fact("text", printable(hit.text, self._most_characters))

    def _why_unseen(self, index: int) -> str:
        if index in self._result.unreadable:
            return "it cannot read this passage, which kept its place"
        if index in self._result.unseen:
            return "this passage was in no answered call"
        return "this passage is blank, or repeats one that it saw"


def _standing(parts: Attribution) -> Iterator[Fact]:
    yield Fact(
        "standing",
        f"{parts.own_answers:+z.2f} from its own answers, {parts.first_stage:+z.2f} from the first "
        f"stage, {parts.similar_passages:+z.2f} from similar passages"
        + f", {parts.scorer:+z.2f} from the prior's scorer"
        * bool(parts.scorer),
    )
    if parts.is_promoted:
        yield Fact("promoted", "by its wins, above the place that its standing would give it")


def _sureness(answer: Evidence) -> str:
    """The chance of the side that the judge took."""
    if answer.bound and not answer.logit:
        return "verdict"
    chance = answer.probability if answer.lean > 0 else 1 - answer.probability
    return ">99%" if chance > 0.99 else f"{'at least ' * bool(answer.bound)}{chance:.0%}"


def _rating(answer: Evidence) -> str:
    if not answer.lean:
        return "undecided"
    return f"{'relevant' if answer.lean > 0 else 'not relevant'} ({_sureness(answer)})"


def _listed(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return ", ".join(items[:_MOST_LISTED]) + f" and {more} more" * (more > 0)
