"""What hosted judges share: one request in the negotiated dialect, and what it teaches."""

from abc import abstractmethod
from typing import TypedDict, Unpack

from prp_active.errors import JudgeError, check_count
from prp_active.judges.base import Adapted, Concurrency, Reply, Request
from prp_active.judges.forms import Wording
from prp_active.judges.hosted.completion import Completion
from prp_active.judges.hosted.faults import Fault
from prp_active.judges.hosted.negotiation import Dialect, Negotiation
from prp_active.judges.prompts import PromptJudge

__all__ = ["ChatJudge", "ChatOptions", "Completion", "Dialect"]

# Room for the first round over 100 candidates. The throttle finds what the server bears.
_DEFAULT_CONCURRENCY = 64
_CHAT_TEMPLATE_TOKENS = 8
_DEFAULT_TIMEOUT = 30.0
# Past this, Ollama silently cuts a prompt.
_LEAST_USUAL_CONTEXT = 4096
# The rest is for the question, the reply, and what our count of tokens misses.
_FILLED_SHARE = 0.8


class ChatOptions(TypedDict, total=False):
    criterion: str | None
    prompt: str | None
    passage_tokens: int
    context_tokens: int
    request_timeout: float
    requests_per_minute: float | None
    max_concurrency: int


class ChatJudge(PromptJudge):
    """A judge behind a chat API. `dialect` holds every setting that `complete` can send."""

    is_hosted = True
    request_timeout: float

    def __init__(
        self,
        name: str,
        dialect: Dialect,
        can_set_effort: bool = False,
        /,
        **options: Unpack[ChatOptions],
    ) -> None:
        if unknown := options.keys() - ChatOptions.__annotations__.keys():
            raise TypeError(f"{type(self).__name__} has no option {', '.join(sorted(unknown))}")
        wording = Wording(options.get("criterion"), options.get("prompt"))
        super().__init__(name, wording, options.get("max_concurrency", _DEFAULT_CONCURRENCY))
        # Two of these and the longest query fit the least usual context.
        self.passage_tokens = options.get("passage_tokens", 1400)
        check_count("passage_tokens", self.passage_tokens, 16)
        usual = max(_LEAST_USUAL_CONTEXT, round(2 * self.passage_tokens / _FILLED_SHARE))
        self.context_tokens = options.get("context_tokens", usual)
        check_count("context_tokens", self.context_tokens, 2048)
        timeout = options.get("request_timeout")
        self.set_pace(
            options.get("requests_per_minute"), _DEFAULT_TIMEOUT if timeout is None else timeout
        )
        self._negotiation = Negotiation(dialect, name, can_set_effort)
        self._has_read_logprobs = False

    @property
    def dialect(self) -> Dialect:
        return self._negotiation.dialect

    def concurrency(self) -> Concurrency:
        """One at a time while negotiating, so that a refusal is paid for once."""
        if self._negotiation.is_settled:
            return super().concurrency()
        return Concurrency(1, hung_after=self.request_timeout / 3)

    def group_room(self, query: str) -> int:
        question = self.count_prompt(self.request(query, "", ""))
        return int(_FILLED_SHARE * self.context_tokens) - question

    def count_prompt(self, request: Request) -> int:
        return super().count_prompt(request) + _CHAT_TEMPLATE_TOKENS

    @abstractmethod
    async def complete(self, prompt: str, dialect: Dialect) -> Completion:
        """Send one request, within `request_timeout`."""

    async def ask(self, request: Request) -> Reply:
        dialect, completion = await self._completion(request.texts[0])
        evidence = completion.evidence(request.form, self._has_read_logprobs)
        tokens = completion.prompt_tokens, completion.completion_tokens
        reply = Reply(evidence, *tokens, completion.quota)
        needs_room = evidence is None and completion.is_cut_short
        if needs_room and self._negotiation.cut_short(dialect, completion.has_thought):
            raise Adapted(reply)
        self._has_read_logprobs |= bool(evidence and completion.alternatives)
        self._negotiation.answered(dialect, bool(completion.alternatives), completion.has_thought)
        return reply

    async def _completion(self, prompt: str) -> tuple[Dialect, Completion]:
        while True:
            dialect = self.dialect
            try:
                return dialect, await self.complete(prompt, dialect)
            except JudgeError:
                raise
            except Exception as error:
                fault = Fault.of(error, prompt)
                outcome = fault.outcome(self.name)
                # A router says "not found" where none of its servers takes a setting.
                is_final = isinstance(outcome, JudgeError) and fault.status != 404
                if not is_final and self._negotiate(dialect, fault):
                    continue
                # Tracebacks get logged, and these may quote the key or the passages.
                is_private = is_final or fault.status == 403 or fault.quotes_prompt
                raise outcome from (None if is_private else error)

    def _negotiate(self, used: Dialect, fault: Fault) -> bool:
        """Raises `Adapted` after a request to send again, and is true if none was sent at all."""
        if not fault.may_name_a_setting:
            return False
        negotiation, is_sent = self._negotiation, not fault.is_from_client
        if fault.is_too_long:
            is_mendable = negotiation.overflowed(used)
        elif is_mendable := negotiation.refused(used, fault.complaint, is_sent):
            if not is_sent:
                return True
        elif fault.is_unexplained:
            is_mendable = negotiation.failed(used)
        if is_mendable:
            raise Adapted
        return False
