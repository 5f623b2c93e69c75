"""The judge behind OpenAI's chat API: OpenAI, Azure, vLLM, llama.cpp, Ollama, gateways."""

import asyncio
import inspect
import json
import os
from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

from prp_active import runtime
from prp_active.errors import JudgeError
from prp_active.judges.hosted import rate_headers
from prp_active.judges.hosted.chat import ChatJudge, ChatOptions
from prp_active.judges.hosted.completion import Completion, from_chat_response
from prp_active.judges.hosted.negotiation import Dialect
from prp_active.judges.hosted.routing import routing_headers


class OpenAIJudge(ChatJudge):
    """Without a `client`, it reads OPENAI_API_KEY and OPENAI_BASE_URL as the openai package does.

    `extra_body` is added to every request, for instance to turn a model's thinking off.
    """

    def __init__(
        self,
        model: str,
        *,
        client: Any = None,
        base_url: str | None = None,
        api_key: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        **options: Unpack[ChatOptions],
    ) -> None:
        self._extra_body = dict(extra_body or {})
        is_effort_ours = not self._extra_body.keys() & {"reasoning_effort", "reasoning"}
        super().__init__(f"openai:{model}", Dialect(), is_effort_ours, **options)
        if client is not None and (base_url or api_key):
            raise ValueError("give a client, or a base_url and api_key, not both")
        self.model = model
        self._given_client = client
        self._client_class = "AsyncOpenAI"
        self._client_settings: dict[str, Any] = {
            "base_url": base_url or os.environ.get("OPENAI_BASE_URL") or None,
            "api_key": api_key,
        }

    def __getstate__(self) -> dict[str, Any]:
        """A caller's client travels as its settings."""
        state = {**self.__dict__, "_given_client": None}
        if (client := self._given_client) is not None:
            settings = {
                name: getattr(client, name) for name in ("api_key", "organization", "project")
            }
            settings |= {
                "base_url": str(client.base_url),
                "default_headers": client._custom_headers,
                "default_query": client._custom_query,
            }
            if hasattr(client, "_api_version"):
                state["_client_class"] = "AsyncAzureOpenAI"
                settings |= {
                    "api_version": client._api_version,
                    "azure_ad_token": client._azure_ad_token,
                    "azure_ad_token_provider": client._azure_ad_token_provider,
                }
            state["_client_settings"] = settings
        return state

    @property
    def _client(self) -> Any:
        return runtime.resource(self, "client", self._connect)

    def _connect(self) -> Any:
        import openai

        # The client's own retries would be requests that the budget never sees.
        limits: dict[str, Any] = {"max_retries": 0, "timeout": self.request_timeout}
        client = self._given_client
        # Connections belong to one loop, and a caller's stock client may be in use on theirs.
        if client is None or type(client._client).__name__ == "AsyncHttpxClientWrapper":
            # With many calls in flight, aiohttp takes half the CPU of the default transport.
            limits["http_client"] = openai.DefaultAioHttpClient()
            runtime.close_after(self, limits["http_client"].aclose)
        if client is not None:
            return client.with_options(**limits)
        settings = dict(self._client_settings)
        if not (settings["api_key"] or os.environ.get("OPENAI_API_KEY")):
            if not settings["base_url"]:
                raise JudgeError(
                    f"{self.name} needs OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own"
                )
            settings["api_key"] = "unused"
        return getattr(openai, self._client_class)(**settings, **limits)

    def load(self) -> None:
        import anyio

        _ = self._client
        runtime.wait(anyio.lowlevel.checkpoint())  # Loads a back end that is slow on first use.

    def fingerprint(self) -> str:
        client = self._client if self._given_client is None else self._given_client
        query = {key: str(value) for key, value in client._custom_query.items()}
        query.pop("api-version", None)
        routes = routing_headers(client._client.headers, client._custom_headers), query
        parts = [self.name, str(client.base_url), self._extra_body, *filter(None, routes)]
        return json.dumps(parts, sort_keys=True)

    async def complete(self, prompt: str, dialect: Dialect) -> Completion:
        import openai

        settings = {
            dialect.limit_name: dialect.max_tokens,
            "temperature": 0 if dialect.sets_temperature else None,
            "logprobs": bool(dialect.top_logprobs) or None,
            "top_logprobs": dialect.top_logprobs or None,
            "reasoning_effort": dialect.reasoning_effort,
        }
        body = {
            "model": self.model,
            "messages": [{"role": "user", "content": prompt}],
            **{name: value for name, value in settings.items() if value is not None},
            **self._extra_body,
        }
        # Plain JSON both ways: the typed layer costs more CPU than the rest of a call.
        post = partial(self._client.post, "/chat/completions", body=body)
        if inspect.iscoroutinefunction(self._client.post):
            async with asyncio.timeout(self.request_timeout):
                response = await post(cast_to=openai.AsyncAPIResponse[bytes])
        else:
            post = partial(post, cast_to=openai.APIResponse[bytes])
            response = await runtime.blocking_call(post, self.request_timeout)
        reply = json.loads(response.http_response.content)
        if "choices" not in reply and "error" in reply:
            raise ErrorReply(reply["error"])
        completion = from_chat_response(reply)
        tokens = completion.prompt_tokens + completion.completion_tokens
        return completion._replace(quota=rate_headers.quota(response.headers, tokens))


class ErrorReply(Exception):
    """A gateway that has already sent its 200 reports a provider's error in the body."""

    def __init__(self, body: Any) -> None:
        self.body = body
        self.code = body.get("code") if isinstance(body, Mapping) else None
