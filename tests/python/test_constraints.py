"""Whatever a model with random weights says under a constraint, jsonschema accepts."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pytest

from serving import HELLO, client, never_stop

SHORT = {"type": "string", "maxLength": 5}
TREE = {
    "type": "object",
    "properties": {
        "name": SHORT,
        "children": {"type": "array", "items": {"$ref": "#"}, "maxItems": 2},
    },
    "required": ["name"],
    "additionalProperties": False,
}
SCHEMAS = [
    {"type": "object"},
    TREE,
    {"type": "string", "minLength": 2, "maxLength": 4, "format": "anything", "title": "A word"},
    {"type": ["integer", "null"], "exclusiveMinimum": -12.5, "maximum": 340},
    {
        "type": "array",
        "items": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "minItems": 1,
        "maxItems": 3,
    },
    {"enum": ["a", "ab", 'é"\n', 1.5, None, {"k": [True]}]},
    {"type": "array", "prefixItems": [{"const": None}, {"type": "boolean"}, {"type": "number"}]},
    {"type": "array", "prefixItems": [SHORT, {"$ref": "#/prefixItems/0"}]},
    {"oneOf": [{"type": "integer"}, {"type": "string", "enum": ["x", 3]}]},
    {
        "type": "object",
        "properties": {"a": SHORT, "never": False, 'b"': {"$ref": "#/$defs/a~1b"}, "c": SHORT},
        "required": ['b"', "extra"],
        "additionalProperties": {"type": "boolean"},
        "$defs": {"a/b": {"anyOf": [{"allOf": [{"$ref": "#/properties/a"}]}, {"type": "null"}]}},
    },
    {"type": "object", "additionalProperties": {"type": "integer", "minimum": 5}},
]
PARAMETERS = {
    "type": "object",
    "properties": {
        "mode": {"enum": ["7", "fast"]},
        "count": {"type": "integer", "minimum": 1, "maximum": 9, "multipleOf": 1},
        "flags": {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
    },
    "required": ["mode", "flags"],
    "additionalProperties": False,
}
TOOLS = [{"type": "function", "function": {"name": n, "parameters": PARAMETERS}} for n in "fg"]


@pytest.fixture(scope="module", params=["qwen3", "flash-next"])
def ask(request, varve, tiny_model):
    flags = ["--chat-format", request.param, "--repeat-stop-tokens", 300, "--device", "cpu"]
    with varve.serve(tiny_model(), "--max-context", 4096, *flags) as server:
        create = client(server).chat.completions.create

        def ask(thinking=False, budget=None, **fields):
            extra = {"enable_thinking": thinking, "reasoning_budget_tokens": budget, "top_k": 0}
            defaults = {"max_tokens": 200, "temperature": 2, "top_p": 1, "seed": 1}
            answer = create(model="any", messages=HELLO, extra_body=extra, **defaults | fields)
            return answer.choices[0], answer.usage

        yield ask


def schema_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


@pytest.mark.parametrize("schema", SCHEMAS, ids=range(len(SCHEMAS)))
def test_answers_validate(ask, schema):
    def answer(seed):
        fields = {"seed": seed, "thinking": seed % 2 == 0, "budget": 4}
        return ask(response_format=schema_format(schema), **fields)[0]

    with ThreadPoolExecutor(4) as pool:
        choices = list(pool.map(answer, range(math.ceil(1000 / len(SCHEMAS)))))
    assert {choice.finish_reason for choice in choices} <= {"stop", "length"}
    finished = [choice.message.content for choice in choices if choice.finish_reason == "stop"]
    assert len(set(finished)) >= 3
    for text in finished:
        jsonschema.validate(json.loads(text), schema)


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "g"}}])
def test_forced_calls_validate(ask, choice):
    names = set()
    for seed in range(12):
        fields = {"seed": seed, "thinking": seed % 2 == 0, "budget": 4, "max_tokens": 600}
        answer, _ = ask(tools=TOOLS, tool_choice=choice, parallel_tool_calls=False, **fields)
        assert answer.finish_reason == "tool_calls"
        assert answer.message.content is None
        [call] = answer.message.tool_calls
        jsonschema.validate(json.loads(call.function.arguments), PARAMETERS)
        names.add(call.function.name)
    assert names == ({"f", "g"} if choice == "required" else {"g"})


def test_a_forced_call_that_breaks_a_strict_schema_ends_as_length(ask):
    twice = {"type": "array", "items": {"type": "null"}, "minItems": 2, "maxItems": 2}
    schema = {"properties": {"a": twice | {"uniqueItems": True}}, "required": ["a"]}
    for strict, finish in [(False, "tool_calls"), (True, "length")]:
        tool = {
            "type": "function",
            "function": {"name": "f", "parameters": schema, "strict": strict},
        }
        answer, _ = ask(tools=[tool], tool_choice=tool, max_tokens=600)
        assert (answer.finish_reason, answer.message.tool_calls is None) == (finish, strict)


def test_a_call_cut_by_the_limit_is_not_handed_out(ask):
    answer, _ = ask(tools=TOOLS, tool_choice="required", max_tokens=30)
    assert (answer.finish_reason, answer.message.tool_calls) == ("length", None)


def test_a_schema_that_cannot_be_kept_is_refused(ask):
    with pytest.raises(openai.BadRequestError, match="'items.contains' is not supported"):
        ask(response_format=schema_format({"items": {"contains": SHORT}}))


def test_a_forced_tool_must_be_declared(ask):
    with pytest.raises(openai.BadRequestError, match="asks for h"):
        ask(tools=TOOLS, tool_choice={"type": "function", "function": {"name": "h"}})


@pytest.mark.parametrize(
    ("fields", "reasoned", "generated"),
    [({"budget": 10, "max_tokens": 30}, 10, 30), ({"max_tokens": 280}, 210, 280), ({}, 300, 602)],
    ids=["budget", "room for the answer", "loop"],
)
@pytest.mark.parametrize("ask", ["flash-next"], indirect=True)
def test_endless_reasoning_is_ended(ask, tiny_model, fields, reasoned, generated):
    bias = never_stop(tiny_model()) | {str(ord("a")): 100}
    answer, usage = ask(thinking=True, logit_bias=bias, **{"max_tokens": None} | fields)
    assert answer.message.reasoning_content == "a" * reasoned
    assert answer.message.content == "a" * (generated - reasoned - 2)
    assert (answer.finish_reason, usage.completion_tokens) == ("length", generated)


@pytest.mark.parametrize("ask", ["flash-next"], indirect=True)
def test_an_end_token_in_reasoning_closes_it(ask, tiny_model):
    # The end tokens are the likeliest, but the grammar has none before the answer.
    bias = dict.fromkeys(never_stop(tiny_model()), 100)
    answer, _ = ask(thinking=True, logit_bias=bias, response_format=schema_format({"const": 42}))
    assert (answer.message.content.strip(), answer.finish_reason) == ("42", "stop")
