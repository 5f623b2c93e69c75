"""Each provider's wire format, for `MockServer`: its answers, its errors and what it refuses."""

from eval.mock_server import Http, completion, error, judge


def prompt_of(request):
    """The last text in a request of any of these formats."""
    if isinstance(request, str):
        return request
    if isinstance(request, list):
        return prompt_of(request[-1])
    keys = "messages", "contents", "input", "prompt", "content", "parts", "text"
    return prompt_of(next(request[key] for key in keys if key in request))


def as_chat(request, **settings):
    return {"messages": [{"content": prompt_of(request)}], **settings}


def label(request):
    return judge(as_chat(request)).body["choices"][0]["message"]["content"]


def with_message(reply, **fields):
    reply.body["choices"][0]["message"].update(fields)
    return reply


def limit_of(request):
    return request.get("max_tokens") or request.get("max_completion_tokens") or 10**6


def openai_responses(request):
    text = {"type": "output_text", "text": label(request), "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [text]}
    usage = {"input_tokens": 50, "output_tokens": 1, "total_tokens": 51}
    fields = {"id": "r", "object": "response", "created_at": 0, "model": "m", "status": "completed"}
    return Http(200, {**fields, "output": [message], "usage": usage})


def openai_completions(request):
    reply = completion(as_chat(request), "")
    reply.body["choices"] = [{"index": 0, "text": label(request), "finish_reason": "stop"}]
    return reply


def anthropic(request):
    content = [{"type": "text", "text": label(request)}]
    fields = {"id": "m", "type": "message", "role": "assistant", "model": request["model"]}
    usage = {"input_tokens": 50, "output_tokens": 1}
    return Http(200, {**fields, "content": content, "stop_reason": "end_turn", "usage": usage})


def anthropic_error(status):
    return Http(status, {"type": "error", "error": {"type": "api_error", "message": "failed"}})


def google(request):
    content = {"role": "model", "parts": [{"text": label(request)}]}
    usage = {"promptTokenCount": 50, "candidatesTokenCount": 1, "totalTokenCount": 51}
    candidates = [{"content": content, "finishReason": "STOP"}]
    return Http(200, {"candidates": candidates, "usageMetadata": usage})


def google_error(status, message="failed"):
    return Http(status, {"error": {"code": status, "message": message, "status": "FAILED"}})


def cohere(request):
    message = {"role": "assistant", "content": [{"type": "text", "text": label(request)}]}
    usage = {"tokens": {"input_tokens": 50, "output_tokens": 1}}
    return Http(200, {"id": "m", "finish_reason": "COMPLETE", "message": message, "usage": usage})


def bedrock(request):
    message = {"role": "assistant", "content": [{"text": label(request)}]}
    usage = {"inputTokens": 50, "outputTokens": 1, "totalTokens": 51}
    fields = {"stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 1}}
    return Http(200, {"output": {"message": message}, **fields})


def message_error(status):
    return Http(status, {"message": "failed"})


def ollama(request):
    choice = judge(as_chat(request, logprobs=request.get("logprobs"))).body["choices"][0]
    fields = {"model": "m", "done": True, "done_reason": choice["finish_reason"]}
    logprobs = choice.get("logprobs", {}).get("content")
    counts = {"prompt_eval_count": 50, "eval_count": 1}
    return Http(200, {**fields, **counts, "message": choice["message"], "logprobs": logprobs})


def ollama_error(status):
    return Http(status, {"error": "failed"})


def mistral(request):
    if unknown := [name for name in ("logprobs", "top_logprobs") if name in request]:
        detail = [
            {"type": "extra_forbidden", "loc": ["body", name], "msg": "Extra inputs", "input": 1}
            for name in unknown
        ]
        return Http(422, {"object": "error", "message": {"detail": detail}})
    return judge(request)


def mistral_reasoning(request):
    if (reply := mistral(request)).status != 200:
        return reply
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "The answer is B."}]}
    return with_message(reply, content=[thought, {"type": "text", "text": label(request)}])


def gemini_compatible(request):
    if "logprobs" in request:
        return Http(400, [google_error(400, 'Unknown name "logprobs": Cannot find field.').body])
    if request.get("reasoning_effort") != "none" and limit_of(request) < 330:
        reply = completion(request, None, finish="length")
        del reply.body["choices"][0]["message"]["content"]
        return reply
    return judge(request)


def reasoning(*efforts):
    """OpenAI's reasoning models: 330 tokens of thought, unless the effort is "none"."""

    def respond(request):
        effort = request.get("reasoning_effort", "medium")
        if "max_tokens" in request:
            words = "is not supported with this model. Use 'max_completion_tokens' instead."
            return error(400, f"Unsupported parameter: 'max_tokens' {words}")
        if effort not in efforts:
            words = f"does not support '{effort}'. Supported values are: {efforts}."
            return error(400, f"Unsupported value: 'reasoning_effort' {words}")
        if limit_of(request) < 16:
            return error(400, "Invalid 'max_completion_tokens': expected a value >= 16.")
        if effort == "none":
            return judge(request)
        for name, default in (("logprobs", False), ("temperature", 1)):
            if request.get(name, default) != default:
                return error(400, f"Unsupported parameter: '{name}' with this model.")
        spent = min(330, limit_of(request))
        reply = judge(request) if spent == 330 else completion(request, "", finish="length")
        reply.body["usage"]["completion_tokens"] = spent
        reply.body["usage"]["completion_tokens_details"] = {"reasoning_tokens": spent - 1}
        return reply

    return respond


def five_alternatives(request):
    if request["top_logprobs"] > 5:
        return error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
    return judge(request)


def sixteen_tokens(request):
    if limit_of(request) < 16:
        return error(400, "Invalid 'max_output_tokens': integer below minimum value of 16.")
    return judge(request)


def forbids_logprobs(request):
    if "logprobs" in request:
        return error(403, "You are not allowed to request logprobs")
    return judge(request)


def refuses_without_a_reason(*settings):
    return lambda request: error(400) if request.keys() & settings else judge(request)


def older_logprobs(request):
    reply = judge(request)
    choice = reply.body["choices"][0]
    first = choice["logprobs"]["content"][0]
    choice["logprobs"] = {
        "tokens": [first["token"]],
        "token_logprobs": [first["logprob"]],
        "top_logprobs": [{each["token"]: each["logprob"] for each in first["top_logprobs"]}],
    }
    return reply


def label_in_bold(request):
    if limit_of(request) == 1:
        return completion(request, "**", [("**", -0.01), ("A", -5.0)], "length")
    reply = with_message(judge(request), content=f"**{label(request)}**")
    reply.body["choices"][0]["logprobs"]["content"].insert(0, {"token": "**", "logprob": -0.01})
    return reply


def chatty_gateway(request):
    if limit_of(request) == 1:
        return completion(request, "A", finish="length")
    return completion(request, f"A fair question. The answer: {label(request)}.")


def thinker(first_token, opening):
    """It takes no notice of `reasoning_effort`."""

    def respond(request):
        alternatives = [(first_token, -0.002), ("A", -6.5)]
        if limit_of(request) == 1:
            return completion(request, first_token, alternatives, "length")
        return completion(request, f"{opening} A or B?</think>{label(request)}", alternatives)

    return respond


def thinks_unless_told(request):
    """A thinking model on Ollama."""
    if request.get("reasoning_effort") == "none":
        return judge(request)
    reply = completion(request, "", [("Okay", -0.1)], "length")
    return with_message(reply, reasoning="Okay")
