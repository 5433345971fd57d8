"""Responses and Messages through the official SDKs, and the shapes that coding agents send."""

import json

import anthropic
import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from harness import TIMEOUT_S
from serving import HELLO, client, fetch, never_stop

SCHEMA = {"type": "object", "properties": {"path": {"const": "é.txt"}}, "required": ["path"]}
READ = {"name": "read", "description": "Reads a file."}
PICTURE = "data:image/png;base64,AAAA"
EVENT = TypeAdapter(ResponseStreamEvent)


@pytest.fixture(scope="module")
def server(varve, tiny_model):
    """In this format an answer starts inside its reasoning, which a budget of 5 tokens ends."""
    flags = ["--chat-format", "flash-next", "--reasoning-budget-tokens", 5, "--max-context", 4096]
    with varve.serve(tiny_model(), *flags, "--device", "cpu") as running:
        yield running


@pytest.fixture(scope="module")
def letters(tiny_model):
    """Fields that make the model write the letter a wherever it is free to."""
    return {"logit_bias": never_stop(tiny_model()) | {str(ord("a")): 100}}


@pytest.fixture
def question(request):
    """One for each test: a history that the server has seen before gets the tokens it had then."""
    return [{"role": "user", "content": request.node.name}]


@pytest.fixture(params=["whole", "streamed"])
def respond(request, server, letters):
    responses = client(server).responses

    def respond(**fields):
        fields = {"model": "any", "max_output_tokens": 200, "extra_body": letters} | fields
        if request.param == "whole":
            return Response.model_validate(responses.create(**fields).to_dict())
        with responses.stream(**fields) as stream:
            events = list(stream)
        assert [event.sequence_number for event in events] == list(range(len(events)))
        response = events[-1].response
        deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
        assert "".join(deltas) == response.output_text
        done = [event.item.id for event in events if event.type == "response.output_item.done"]
        assert done == [item.id for item in response.output]
        return response

    return respond


@pytest.fixture(scope="module")
def messages(server):
    sdk = anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0, timeout=TIMEOUT_S)
    return sdk.messages


@pytest.fixture(params=["whole", "streamed"])
def message(request, messages, letters):
    def message(**fields):
        fields = {"model": "any", "max_tokens": 200, "extra_body": letters} | fields
        if request.param == "whole":
            return messages.create(**fields)
        with messages.stream(**fields) as stream:
            return stream.get_final_message()

    return message


def test_responses_reasoning_then_text(respond):
    response = respond(input="Hello", max_output_tokens=10)
    assert [item.type for item in response.output] == ["reasoning", "message"]
    assert (response.output[0].content[0].text, response.output_text) == ("aaaaa", "aaa")
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )
    assert response.usage.output_tokens_details.reasoning_tokens == 7
    assert response.usage.total_tokens == response.usage.input_tokens + 10


def test_responses_json_with_logprobs(respond):
    response = respond(
        input="Hello",
        text={"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA}},
        include=["message.output_text.logprobs"],
    )
    assert json.loads(response.output_text) == {"path": "é.txt"}
    scores = response.output[-1].content[0].logprobs
    assert (
        bytes(byte for score in scores for byte in score.bytes).decode().strip()
        == response.output_text
    )


def test_responses_tool_round_trip(respond, question):
    tools = [{"type": "function", **READ, "parameters": SCHEMA, "strict": False}]
    first = respond(input=question, tools=tools, tool_choice={"type": "function", "name": "read"})
    reasoning, call = first.output
    assert first.status == "completed"
    assert (call.name, json.loads(call.arguments)) == ("read", {"path": "é.txt"})

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "contents"}
    second = respond(input=[*question, reasoning, call, result], tools=tools, max_output_tokens=10)
    assert second.output_text == "aaa"
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.total_tokens - 1


def test_responses_call_into_a_namespace(respond):
    inner = {"type": "function", **READ, "parameters": SCHEMA}
    tools = [{"type": "namespace", "name": "files", "description": "", "tools": [inner]}]
    response = respond(
        input="Hello",
        tools=[*tools, {"type": "web_search"}],
        tool_choice="required",
        parallel_tool_calls=False,
    )
    assert (response.output[-1].namespace, response.output[-1].name) == ("files", "read")


def test_responses_custom_tool_gets_raw_text(varve, tiny_model):
    """In the JSON syntax, a bias can end a string."""
    with varve.serve(tiny_model(), "--max-context", 2048) as server:
        response = client(server).responses.create(
            model="any",
            input="Hello",
            tools=[{"type": "custom", "name": "patch"}],
            tool_choice={"type": "custom", "name": "patch"},
            reasoning={"effort": "none"},
            extra_body={"logit_bias": {str(ord('"')): 100}},
        )
    [call] = response.output
    assert (call.type, call.name, call.input) == ("custom_tool_call", "patch", "")


@pytest.mark.parametrize("choice", ["none", {"type": "function", "name": "read"}])
def test_every_responses_event_fits_the_sdk_schema(server, letters, choice):
    tools = [{"type": "function", **READ, "parameters": SCHEMA, "strict": False}]
    body = {"input": "Hello", "tools": tools, "tool_choice": choice, "max_output_tokens": 200}
    _, stream = fetch(server, "/v1/responses", body | letters | {"stream": True})
    blocks = stream.strip().split("\n\n")
    assert len(blocks) > 10
    for block in blocks:
        name, data = block.split("\n")
        event = EVENT.validate_json(data.removeprefix("data: "))
        assert name == f"event: {event.type}"


def test_responses_has_no_stored_state(respond):
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        respond(input="Hello", previous_response_id="resp_1")


def test_messages_think_only_when_asked(message):
    plain = message(messages=HELLO, max_tokens=4)
    assert ([block.text for block in plain.content], plain.stop_reason) == (["aaaa"], "max_tokens")
    thinking, text = message(
        messages=HELLO, max_tokens=8, thinking={"type": "enabled", "budget_tokens": 3}
    ).content
    assert (thinking.thinking, text.text) == ("aaa", "aaa")
    assert thinking.signature


def test_messages_stop_sequence(message):
    answer = message(messages=HELLO, stop_sequences=["b", "aaa"])
    assert (answer.content, answer.stop_reason, answer.stop_sequence) == (
        [],
        "stop_sequence",
        "aaa",
    )


def test_messages_json(message):
    answer = message(
        messages=HELLO, output_config={"format": {"type": "json_schema", "schema": SCHEMA}}
    )
    assert (json.loads(answer.content[0].text), answer.stop_reason) == (
        {"path": "é.txt"},
        "end_turn",
    )


def test_messages_tool_round_trip(message, messages, question):
    shared = {"tools": [{**READ, "input_schema": SCHEMA}], "thinking": {"type": "adaptive"}}
    first = message(messages=question, tool_choice={"type": "tool", "name": "read"}, **shared)
    _, call = first.content
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "read", {"path": "é.txt"})

    result = {"type": "tool_result", "tool_use_id": call.id, "content": "contents"}
    history = [*question, {"role": "assistant", "content": first.content}]
    history.append({"role": "user", "content": [result]})
    second = message(messages=history, max_tokens=10, **shared)
    assert second.content[-1].text == "aaa"

    def prompt(usage):
        return usage.input_tokens + usage.cache_read_input_tokens

    held = prompt(first.usage) + first.usage.output_tokens - 1
    assert second.usage.cache_read_input_tokens >= held
    counted = messages.count_tokens(model="any", messages=history, **shared)
    assert counted.input_tokens == prompt(second.usage)


def test_an_overflow_is_refused_but_can_be_counted(server, messages):
    long = [{"role": "user", "content": "7" * 5000}]
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 4095"):
        messages.create(model="any", messages=long, max_tokens=1, stream=True)
    with pytest.raises(openai.BadRequestError) as refusal:
        client(server).responses.create(model="any", input=long, stream=True)
    assert refusal.value.code == "context_length_exceeded"
    assert messages.count_tokens(model="any", messages=long).input_tokens > 5000


def test_three_spellings_of_an_agent_session_give_one_prompt(server):
    """The second result comes first, one call is broken, and a system message comes late."""
    arguments = {"path": "é.txt"}
    chat = [
        {"role": "developer", "content": "Be brief."},
        *HELLO,
        {
            "role": "assistant",
            "reasoning_content": "Look.",
            "content": "Reading.",
            "tool_calls": [
                {"id": "1", "function": {"name": "read", "arguments": json.dumps(arguments)}},
                {"id": "2", "function": {"name": "read", "arguments": "{"}},
            ],
        },
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "image_url"}]},
        {"role": "tool", "tool_call_id": "2", "content": "bad JSON"},
        {"role": "system", "content": "Hurry."},
    ]
    items = [
        *HELLO,
        {
            "type": "reasoning",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": "Look."}],
        },
        {"role": "assistant", "content": [{"type": "output_text", "text": "\n\nReading.\n"}]},
        {"type": "function_call", "call_id": "1", "name": "read", "arguments": '{"path":"é.txt"}'},
        {"type": "function_call", "call_id": "2", "name": "read", "arguments": "{"},
        {"type": "web_search_call"},
        {"type": "function_call_output", "call_id": "2", "output": "bad JSON"},
        {
            "type": "function_call_output",
            "call_id": "1",
            "output": [{"type": "input_image", "image_url": PICTURE}],
        },
        {"role": "developer", "content": "Hurry."},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Cut off"}]},
    ]
    answer = [
        {"type": "thinking", "thinking": "Look.", "signature": "x"},
        {"type": "text", "text": "Reading."},
        {"type": "tool_use", "id": "1", "name": "read", "input": arguments},
        {"type": "tool_use", "id": "2", "name": "read", "input": {"arguments": "{"}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "2", "content": "bad JSON", "is_error": False},
        {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "image", "source": {}}]},
    ]
    system = ["x-anthropic-billing-header: cch=1", "Be brief."]
    bodies = {
        "/v1/chat/completions": {
            "messages": chat,
            "tools": [{"type": "function", "function": {**READ, "parameters": SCHEMA}}],
        },
        "/v1/responses": {
            "instructions": "Be brief.",
            "input": items,
            "tools": [{"type": "function", **READ, "parameters": SCHEMA}, {"type": "web_search"}],
        },
        "/v1/messages?beta=true": {
            "system": [{"type": "text", "text": text, "cache_control": {}} for text in system],
            "messages": [
                *HELLO,
                {"role": "assistant", "content": answer},
                {"role": "user", "content": results},
                {"role": "system", "content": "Hurry."},
            ],
            "tools": [{**READ, "input_schema": SCHEMA}, {"type": "web_search_1", "name": "search"}],
            "thinking": {"type": "adaptive"},
        },
    }
    timings = []
    for path, body in bodies.items():
        status, text = fetch(server, path, body | {"max_tokens": 1, "max_output_tokens": 1})
        assert status == 200, text
        timings.append(json.loads(text)["timings"])
    first, *others = timings
    for other in others:
        assert other["cache_n"] + other["prompt_n"] == first["cache_n"] + first["prompt_n"]
        assert other["prompt_n"] <= 16  # the opening of the answer
