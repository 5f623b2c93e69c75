"""Copies of a framework's model that ask in a dialect. The user's own model is never changed."""

from contextvars import ContextVar
from typing import Any

from prp_active.judges.hosted.negotiation import AS_GIVEN, Dialect

#: Set around a call that must be one request, for clients that cannot be copied.
stops_retries: ContextVar[bool] = ContextVar("stops_retries", default=False)


def fields_of(model: Any) -> dict[str, Any]:
    return getattr(type(model), "model_fields", {})


def innermost(llm: Any) -> Any:
    """The model inside LangChain's `bind`, `with_config` and `with_retry`."""
    return innermost(llm.bound) if "bound" in fields_of(llm) else llm


def first_dialect(llm: Any) -> Dialect:
    """All that this model has a field for. Without log-probabilities, its own limit is kept."""
    fields = fields_of(innermost(llm))
    return (Dialect() if "top_logprobs" in fields else AS_GIVEN)._replace(
        sets_temperature="temperature" in fields,
        stops_streaming="disable_streaming" in fields,
        stops_retries=True,
    )


def can_set_effort(llm: Any) -> bool:
    """Whether it has such a setting, and its user has left all of them alone."""
    core = innermost(llm)
    names = "reasoning_effort", "reasoning", "thinking", "thinking_budget", "thinking_config"
    is_unset = all(getattr(core, name, None) is None for name in names)
    return is_unset and bool(_effort(core, "none"))


def copy_for(llm: Any, dialect: Dialect) -> Any:
    fields, wanted = fields_of(llm), _settings(llm, dialect)
    if "bound" in fields:
        wanted["bound"] = copy_for(llm.bound, dialect)
    if not (update := {name: value for name, value in wanted.items() if name in fields}):
        return llm
    copy = llm.model_copy(update=update)
    if dialect.stops_retries and "bound" not in fields:
        _stop_client_retries(copy)
    return copy


def _settings(llm: Any, dialect: Dialect) -> dict[str, Any]:
    """Under every name that frameworks have for them."""
    wanted: dict[str, Any] = {}
    if dialect.stops_retries:
        wanted |= {"max_retries": 0, "max_attempt_number": 1}
    if dialect.stops_streaming:
        wanted |= {"disable_streaming": True, "streaming": False}
    if dialect.sets_temperature:
        wanted["temperature"] = 0
    if dialect.top_logprobs:
        wanted |= {"logprobs": True, "top_logprobs": dialect.top_logprobs}
    if dialect.max_tokens:
        wanted |= {"max_tokens": dialect.max_tokens, "num_predict": dialect.max_tokens}
        if dialect.limit_name != "max_tokens" and "additional_kwargs" in fields_of(llm):
            extra = llm.additional_kwargs | {dialect.limit_name: dialect.max_tokens}
            wanted |= {"max_tokens": None, "additional_kwargs": extra}
    return wanted | (_effort(llm, dialect.reasoning_effort) if dialect.reasoning_effort else {})


def _effort(llm: Any, effort: str) -> dict[str, Any]:
    fields = fields_of(llm)
    if "reasoning_effort" in fields:
        return {"reasoning_effort": effort}
    # Ollama's switch, as LangChain and LlamaIndex name it.
    switches = fields.keys() & {"reasoning", "thinking"} if "keep_alive" in fields else ()
    return dict.fromkeys(switches, effort != "none" and effort)


def _stop_client_retries(copy: Any) -> None:
    """A client that exists already has its retries built in, and the budget would not see them."""
    for name in ("_client", "root_client", "client"):
        client: Any = getattr(copy, name, None)
        if hasattr(client, "with_options"):
            object.__setattr__(copy, name, client.with_options(max_retries=0))
        elif hasattr(getattr(client, "_client", None), "with_options"):
            # Such as `chat.completions`, of OpenAI's client or of Groq's.
            object.__setattr__(copy, name, type(client)(client._client.with_options(max_retries=0)))
        elif hasattr(getattr(client, "meta", None), "events"):
            service = client.meta.service_model.service_id.hyphenize()
            client.meta.events.register_first(f"needs-retry.{service}", _veto, unique_id=__name__)


def _veto(**_: Any) -> bool | None:
    """For botocore, which takes the first answer that is not None."""
    return False if stops_retries.get() else None
