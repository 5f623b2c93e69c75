"""What one rerank has asked, which of it has been answered, and the trace of its calls."""

from collections.abc import Mapping, Sequence

from prp_active.evidence import Answer, Question, Reading
from prp_active.judges.base import Reply, Request
from prp_active.result import Call


class Transcript:
    def __init__(self, evidence: Mapping[Request, Reading]) -> None:
        self._evidence = evidence
        self._missed: list[tuple[Question, Request]] = []
        #: Each request's call as it was planned, and as it ended: more than once if it was retried.
        self._calls: dict[Request, tuple[Call, list[Call]]] = {}
        #: The items that were in an answered call.
        self.seen: set[int] = set()

    def __contains__(self, request: Request) -> bool:
        return request in self._calls

    def plan(self, request: Request, call: Call) -> None:
        self._calls[request] = call, []

    def end(self, request: Request, reply: Reply, lost: str | None, cached: bool) -> Call:
        planned, ended = self._calls[request]
        outcome = reply.evidence, reply.prompt_tokens, reply.completion_tokens, cached, lost
        ended.append(Call(planned.shown, planned.round, planned.texts, *outcome))
        return ended[-1]

    def trace(self) -> list[Call]:
        """In the order of sending, which does not hang on which reply came first."""
        return [call for _, ended in self._calls.values() for call in ended]

    def answers(self, asked: Sequence[tuple[Question, Request]]) -> list[Answer]:
        """A round's, in the order of its questions."""
        answers = []
        for shown, request in asked:
            answers += request.form.contrasts(shown, evidence := self._evidence.get(request))
            if evidence:
                self.seen.update(shown)
            else:
                self._missed.append((shown, request))
        return answers

    def late_answers(self) -> list[Answer]:
        """Those that were missing from their round and have come since, each once."""
        missed, self._missed = self._missed, []
        return [answer for answer in self.answers(missed) if answer.evidence]

    @property
    def unread(self) -> set[int]:
        """The items that were asked about, and in no answered call."""
        return {item for shown, _ in self._missed for item in shown} - self.seen
