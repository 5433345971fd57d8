"""The grammar of a schema allows what jsonschema allows, and nothing else."""

import datetime
import decimal
import enum
import json
import re
import subprocess
import uuid
from typing import Annotated, Literal

import lark
import pydantic
import pytest

from schema_oracle import problem_with


@pytest.fixture(scope="module")
def compiled(build_dir):
    def compiled(schema, texts=(), samples=0, **fields):
        line = json.dumps({"schema": schema, "texts": texts, "samples": samples, **fields})
        run = subprocess.run(
            [build_dir / "bin/grammar_tool"], input=line.encode(), capture_output=True, check=True
        )
        return json.loads(run.stdout)

    return compiled


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def string(**keywords):
    return {"type": "string", **keywords}


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = pydantic.Field(ge=1, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friends: list["Dog"] = pydantic.Field([], max_length=2)


class Order(pydantic.BaseModel):
    id: uuid.UUID
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    price: decimal.Decimal = pydantic.Field(gt=0, max_digits=5, decimal_places=2)
    share: float | None = pydantic.Field(None, gt=0, lt=1)
    colours: set[Colour]
    pair: tuple[int, bool]
    counts: dict[Colour, int]
    at: datetime.datetime
    wait: datetime.timedelta
    site: pydantic.HttpUrl


ORDER = Order(
    id=uuid.UUID(int=7),
    pet=Dog(kind="dog", friends=[Dog(kind="dog")]),
    price=decimal.Decimal("12.50"),
    share=1e-7,
    colours={Colour.BLUE, Colour.RED},
    pair=(1, True),
    counts={Colour.RED: 2},
    at=datetime.datetime(2028, 2, 29, 1, 2, 3, tzinfo=datetime.UTC),
    wait=datetime.timedelta(days=3, seconds=1.5),
    site=pydantic.HttpUrl("https://example.org/a?b=c"),
).model_dump(mode="json")
SAFE_INTEGER = {"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1}
SIDES = {name: {"type": "number"} for name in ("radius", "length", "width")}
NUMBER = {"type": "number"}
OTHER_FORMATS = """time duration uuid ipv4 hostname idn-hostname idn-email uri-reference
    uri-template json-pointer relative-json-pointer regex"""
CLOSED = {"additionalProperties": False}

# A schema, and values on both sides of it.
CASES = [
    (
        Order.model_json_schema(),
        [ORDER, ORDER | {"colours": ["red", "red"]}, ORDER | {"price": "1.234"}],
    ),
    (NUMBER | {"minimum": 0.01, "maximum": 1}, [0.25, 0.01, 1, 1.0, 0.009, 1.01, 0]),
    (
        NUMBER | {"exclusiveMinimum": 0, "exclusiveMaximum": 1e300},
        [1e-300, 5e299, 1e300, 0, 3.141592653589793],
    ),
    (NUMBER | {"multipleOf": 0.01, "minimum": -1}, [0.07, -0.99, 0.075, 12345]),
    ({"type": "integer", "maximum": 2**63 - 1}, [2**63 - 1, 2**63, -(2**70)]),
    ({"allOf": [SAFE_INTEGER | {"multipleOf": 1000}, {"multipleOf": 3}]}, [3000, 1000, 0, -9000]),
    (
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "type": "number",
            "minimum": 1,
            "exclusiveMinimum": True,
        },
        [1, 1.5],
    ),
    (string(pattern="^[A-Z]{3}$"), ["EUR", "euro", "EURO"]),
    (
        string(pattern="^a|b$|\\d\\.\\d", minLength=3, maxLength=5),
        ["axx", "xxb", "x1.2x", "ab", "xax", "aaaaaa"],
    ),
    (string(pattern='^[^\\w\\s]+\\D"\\\\\\n.$'), ['-世"\\\né', 'é-"\\\n-']),
    (string(pattern="^(?!\\.)(?!.*\\.\\.)(?=.*\\d)[a-c\\d.]+$"), ["a.1", ".1", "a..1", "a.b"]),
    (string(maxLength=100_000), ["a" * 40_000, "🙂\x00"]),
    (string(format="date"), ["2024-02-29", "2100-02-29", "2000-02-29", "2026-04-31", "next week"]),
    (string(format="date-time"), ["2026-03-14T10:00:00.5+01:00", "2026-03-14T24:00:00Z"]),
    (string(format="ipv6"), ["::", "1::2:3.4.5.6", "1:2:3:4:5:6:7:8", "1::2::3"]),
    (string(format="email", maxLength=12), ["a.b+c@d-e.fg", "a.b+c@d-e.fgh", "a"]),
    (string(format="uri"), ["http://[::1]:80/a?b#c", "urn:a:b", "/a", "a:%"]),
    *[(string(format=name), []) for name in OTHER_FORMATS.split()],
    (
        {"enum": ["a", "ab", 1, None, {"k": [1]}], "minLength": 2, "not": {"const": 1}},
        ["a", "ab", 1, None, {"k": [1]}],
    ),
    (string(oneOf=[{"format": "uri"}, {"format": "hostname"}]), ["a:b", "a.b", "a b"]),
    ({"oneOf": [{"const": {"a": 1}}, record(b=NUMBER)]}, [{"a": 1}, {"b": 1}, {"a": 2}]),
    ({"anyOf": [string(), NUMBER], "minLength": 2, "minimum": 0}, ["a", "ab", -1, 1]),
    ({"oneOf": [{"type": "integer"}, NUMBER | {"minimum": 2}]}, [1, 3, 2.5, 1.5]),
    (
        {"not": {"enum": ["a", 1, True]}, "type": ["string", "integer", "boolean"]},
        ["a", "ab", 1, 2, True, False],
    ),
    (
        {
            "type": "object",
            "properties": SIDES,
            "oneOf": [{"required": ["radius"]}, {"required": ["length", "width"]}],
        },
        [
            {"radius": 1},
            {"length": 1, "width": 2},
            {"radius": 1, "length": 1},
            dict.fromkeys(SIDES, 1),
            {},
        ],
    ),
    (
        {
            "type": "object",
            "properties": SIDES,
            "dependentRequired": {"length": ["width"]},
            "minProperties": 1,
            "maxProperties": 2,
        },
        [{"radius": 1}, {"length": 1}, {"length": 1, "width": 2}, dict.fromkeys(SIDES, 1), {}],
    ),
    (
        record(a={"type": "boolean"}, b={})
        | {
            "if": {"properties": {"a": {"const": True}}},
            "then": record(b=NUMBER),
            "else": record(b=string()),
        },
        [{"a": True, "b": 1}, {"a": True, "b": ""}, {"a": False, "b": ""}, {"a": False, "b": 1}],
    ),
    (
        record(x1=SAFE_INTEGER)
        | {
            "patternProperties": {"^x": {"minimum": 5}, "y$": NUMBER},
            "additionalProperties": {"type": "null"},
        },
        [{"x1": 5, "xy": 6.5, "z": None}, {"x1": 4}, {"x1": 5, "xy": ""}, {"x1": 5, "z": 1}],
    ),
    (
        {
            "type": "object",
            "propertyNames": {"pattern": "^a", "maxLength": 2},
            "additionalProperties": NUMBER,
        },
        [{"ab": 1}, {"b": 1}, {"abc": 1}],
    ),
    (
        {"type": "array", "prefixItems": [string()], "items": NUMBER, "maxItems": 3},
        [[], ["a", 1, 2], ["a", 1, 2, 3], [1]],
    ),
    (
        {
            "$id": "https://example.org/a.json",
            "$ref": "a.json#/$defs/a%20b",
            "$defs": {"a b": record(x={"$ref": "#n"}), "n": NUMBER | {"$anchor": "n"}},
        },
        [{"x": 1}, {"x": ""}],
    ),
]


@pytest.mark.parametrize(("schema", "values"), CASES, ids=range(len(CASES)))
def test_a_grammar_agrees_with_jsonschema(compiled, schema, values):
    texts = [json.dumps(value, ensure_ascii=False) for value in values]
    result = compiled(schema, texts, samples=40)
    assert result.get("accepted") == [not problem_with(text, schema) for text in texts], result
    assert result["samples"]
    assert result["stuck"] == 0
    assert [problem for text in result["samples"] if (problem := problem_with(text, schema))] == []


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (record(id=string(pattern="(a)\\1")), "'properties.id.pattern' .* a back reference"),
        (record(id=string(pattern="(a")), "'properties.id.pattern' .* unmatched"),
        ({"type": "array", "uniqueItems": True}, "'uniqueItems' is not supported"),
        ({"items": {"contains": NUMBER}}, "'items.contains' is not supported"),
        ({"type": "object", "minProperties": 2}, "'minProperties' is not supported"),
        ({"type": "integer", "multipleOf": 99991}, "'multipleOf' is not supported"),
        ({"$ref": "other.json"}, "does not point into this schema"),
        ({"$ref": "#"}, "no value satisfies"),
        ({"oneOf": [string(), string()]}, "no value satisfies"),
        (string(format="uuid", maxLength=35), "no value satisfies"),
        ({"type": "integer", "minimum": 1.1, "maximum": 1.9}, "no value satisfies"),
        ({"type": "text"}, "name of a JSON type"),
        ({"type": "array", "minItems": 1_000_000}, "too large"),
    ],
)
def test_a_schema_that_cannot_be_kept_is_refused_by_name(compiled, schema, message):
    assert re.search(message, compiled(schema)["error"])


def call(syntax, arguments):
    if syntax == "json":
        return f"<tool_call>\n{json.dumps({'name': 'f', 'arguments': arguments})}\n</tool_call>"
    values = {k: v if isinstance(v, str) else json.dumps(v) for k, v in arguments.items()}
    lines = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in values.items())
    return f"<tool_call>\n<function=f>\n{lines}</function>\n</tool_call>"


@pytest.mark.parametrize("syntax", ["json", "xml"])
@pytest.mark.parametrize(
    ("schema", "allowed", "ruled_out"),
    [
        (Order.model_json_schema(), ORDER, ORDER | {"share": 1}),
        (record(a=NUMBER, b=string(maxLength=30)), {"b": "x</parameter>\ny", "a": 1}, {"b": "x"}),
        (record(a=string(pattern="(a)\\1", minLength=2)), {"a": "aa"}, {"a": "a"}),
        (record(a=string(format="email")), {"a": "root@localhost"}, {"a": "root"}),
        (record(a=string(pattern="^\\w+$")), {"a": "été"}, {"a": "a b"}),
        (
            record(a={"type": "array", "uniqueItems": True, "contains": NUMBER}),
            {"a": [1, 2]},
            {"a": 1},
        ),
        (record(a={"$ref": "other.json"}, b={"type": "text"}), {"a": [1], "b": "x"}, {"a": 1}),
        (
            {"allOf": [record(a=NUMBER) | CLOSED, record(b=NUMBER) | CLOSED]},
            {"a": 1, "b": 2},
            {"a": 1},
        ),
        (record(a=NUMBER) | {"additionalProperties": True}, {"z": "x", "a": 1}, {"z": "x"}),
        (
            {"oneOf": [{"properties": {"a": NUMBER}}, {"properties": {"b": NUMBER}}]},
            {"b": 1},
            {"b": "x"},
        ),
        (record(a={"type": "array", "prefixItems": [NUMBER]}), {"a": [1, "x"]}, {"a": ["x"]}),
        (
            record(a={"enum": [f"name {n}" for n in range(99_000)]}, b=NUMBER),
            {"a": "name 7", "b": 1},
            {"b": 1},
        ),
        (
            record(a=NUMBER)
            | {"allOf": [{"anyOf": [{"maxProperties": n}, {}]} for n in range(40)]},
            {"a": 1},
            {"a": "x"},
        ),
    ],
    ids=range(13),
)
def test_a_tools_schema_is_loosened_and_never_tightened(
    compiled, syntax, schema, allowed, ruled_out
):
    result = compiled(schema, [call(syntax, allowed), call(syntax, ruled_out)], tool=syntax)
    assert result.get("accepted") == [True, False], result


@pytest.mark.parametrize("syntax", ["json", "xml"])
@pytest.mark.parametrize("count", [9, 30])
def test_many_required_arguments_come_in_any_order(compiled, syntax, count):
    values = {f"k{n}": n for n in range(count)}
    backwards = list(values.items())[::-1]
    texts = [call(syntax, dict(backwards)), call(syntax, dict(backwards[1:]))]
    schema = record(**dict.fromkeys(values, NUMBER))
    assert compiled(schema, texts, tool=syntax)["accepted"] == [True, False]


@pytest.mark.parametrize("syntax", ["json", "xml"])
def test_only_the_calls_to_a_strict_tool_are_constrained(compiled, syntax):
    good, bad = call(syntax, {"a": 1}), call(syntax, {"a": "x"})
    other = bad.replace("=f>", "=fg>").replace('"f"', '"fg"')
    allowed = ["", "é < {", '`<function=f>` {"name": "f"}', other, f"So:\n{good}\n{good} Done."]
    ruled_out = [bad, good + bad, "<tool_call>\n" + bad, good[:-5]]
    result = compiled(record(a=NUMBER), allowed + ruled_out, tool=syntax, strict=True)
    assert result["accepted"] == [True] * len(allowed) + [False] * len(ruled_out)


def test_a_strict_tools_name_comes_first_in_a_list(compiled):
    good, bad = ({"name": "f", "arguments": {"a": value}} for value in (1, "x"))
    texts = ["<|tool_call|>" + json.dumps(calls) for calls in ([good, good], [bad], [good, bad])]
    texts += ["<tool_call>" + json.dumps([bad], sort_keys=True), '[{"a": 1}]']
    result = compiled(record(a=NUMBER), texts, tool="list", strict=True)
    assert result["accepted"] == [True, False, False, False, True]


PATCH = r"""
start: begin hunk+ "*** End" LF?  // as for patches
begin: "*** Begin" LF
hunk: "*** Add: " /(.+)/ LF line+
    | "*** Delete: " /(.+)/ LF -> deletion
line: ("+" | "-") /(.*)/ LF

%import common.LF
"""
SUMS = r"""
?start: term (OP term)~0..2 ["!"]
term: NUMBER | "pi"i | NAME | TEXT
OP.2: "+" | "\\" | /\//
NAME: ("x".."z")~2
%import common (NUMBER, WS)
%import common.ESCAPED_STRING -> TEXT
%ignore WS
"""


def custom(definition, syntax="lark"):
    return {"name": "f", "format": {"syntax": syntax, "definition": definition}}


@pytest.mark.parametrize("syntax", ["json", "xml"])
@pytest.mark.parametrize(
    ("grammar", "inputs"),
    [
        (
            PATCH,
            [
                "*** Begin\n*** Add: a\n+</parameter>\r\n-\n*** Delete: é\n*** End",
                "*** Begin\n*** End",
                "*** Begin\n*** Add: a\nb\n*** End\n",
            ],
        ),
        (SUMS, [' 1.5e3 +Pi\\ "a\\"" !', "xz/2", "1+2+3+4", "x y", "p i", "1!!", ""]),
    ],
    ids=["patch", "sums"],
)
def test_a_custom_tools_grammar_agrees_with_lark(compiled, syntax, grammar, inputs):
    def parses(text):
        try:
            return lark.Lark(grammar.replace("(.*)/", "(.+)/?")).parse(text) is not None
        except lark.UnexpectedInput:
            return False

    texts = [call(syntax, {"input": text}) for text in inputs]
    result = compiled({}, texts, tool=syntax, custom=custom(grammar))
    assert result.get("accepted") == [parses(text) for text in inputs], result
    assert set(result["accepted"]) == {True, False}


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        (custom('start: "(" start ")" | "a"'), "'format.definition' .* the recursive rule 'start'"),
        (custom("start: a"), "no definition of 'a'"),
        (custom('start: ("a"'), "cannot read"),
        (custom('start: "a"\n%declare A'), "cannot read at '%declare'"),
        (
            custom("".join(f"r{n}: r{n + 1} r{n + 1}\n" for n in range(25)) + "r25:\nstart: r0"),
            "too many",
        ),
        (custom("(a)\\1", "regex"), "'format' of the tool f .* a back reference"),
    ],
    ids=range(6),
)
def test_a_grammar_that_cannot_be_kept_is_refused_by_name(compiled, tool, message):
    assert re.search(message, compiled({}, tool="xml", custom=tool)["error"])
