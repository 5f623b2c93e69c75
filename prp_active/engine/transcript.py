"""What one rerank has asked, and which of it has been answered."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from prp_active.evidence import Answer, Evidence, Question
from prp_active.judges.base import Request


class Transcript:
    def __init__(self, evidence: Mapping[Request, Evidence]) -> None:
        self._evidence = evidence
        self._missed: list[tuple[Question, Request]] = []
        #: The items that were in an answered call.
        self.seen: set[int] = set()

    def answers(self, shown: Sequence[Question], requests: Sequence[Request]) -> list[Answer]:
        """A round's, one for each question."""
        answers = [*map(Answer, shown, map(self._evidence.get, requests))]
        for answer, request in zip(answers, requests, strict=True):
            if answer.evidence:
                self.seen.update(answer.shown)
            else:
                self._missed.append((answer.shown, request))
        return answers

    def late_answers(self) -> list[Answer]:
        """Those that were missing from their round and have come since, each once."""
        missed, self._missed = self._missed, []
        answers = self.answers([shown for shown, _ in missed], [request for _, request in missed])
        return [answer for answer in answers if answer.evidence]

    @property
    def unread(self) -> set[int]:
        """The items that were asked about, and in no answered call."""
        return {item for shown, _ in self._missed for item in shown} - self.seen
