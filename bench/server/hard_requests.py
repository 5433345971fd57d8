"""Requests in which one list, string or nesting is as large as asked for. See costs.py."""

import base64
import functools
import gzip
import json
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
MOST_VALUES, MOST_KEYS, MOST_LEVELS = 199_000, 4_000, 56


@dataclass
class Request:
    path: str
    body: bytes
    size: int = 0  # if it is not the body's length
    headers: dict[str, str] = field(default_factory=dict)
    awaits_answer: bool = False


Shape = Callable[[int], Request]  # from the body's size, roughly


def encode(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()


@functools.cache
def png_url(side: int, shade: int = 0) -> str:
    """One bit a pixel, so that the largest picture has 5 KB."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    file = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIB4x", side, side, 1))
    file += chunk(b"tEXt", b"n\0%d" % shade) + chunk(b"IDAT", black_rows(side))
    return "data:image/png;base64," + base64.b64encode(file + chunk(b"IEND", b"")).decode()


@functools.cache
def black_rows(side: int) -> bytes:
    return zlib.compress(bytes(side * (1 + (side + 7) // 8)))


# A body for each route that uses every list, string and object which the route reads.

URL = png_url(8)
SCHEMA = {
    "type": "object",
    "description": "d",
    "properties": {
        "p": {"type": ["string"], "pattern": "a", "format": "date"},
        "q": {"anyOf": [{"$ref": "#/$defs/e"}], "allOf": [{}], "oneOf": [{"const": "c"}]},
        "r": {"prefixItems": [{"type": "null"}]},
    },
    "patternProperties": {"x": {}},
    "required": ["p"],
    "$defs": {"e": {"enum": ["c"]}},
}
SMALL_SCHEMA = {"type": "object", "properties": {"p": {"enum": ["c"]}}, "required": ["p"]}
TEXT = {"type": "text", "text": "t"}
FUNCTION = {"type": "function", "name": "f"}
CALL = {"name": "f", "arguments": '{"p":"c"}'}
SAMPLES: dict[str, Any] = {
    CHAT: {
        "messages": [
            {"role": "system", "content": "s"},
            {"role": "user", "name": "n", "content": [TEXT]},
            {
                "role": "assistant",
                "reasoning_content": "r",
                "refusal": "no",
                "tool_calls": [{"id": "c", "function": CALL}],
            },
            {"role": "tool", "tool_call_id": "c", "content": "r"},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": URL}}]},
        ],
        "tools": [
            {"function": {"name": "f", "description": "d", "parameters": SMALL_SCHEMA}},
            {"type": "custom", "custom": {"name": "g", "format": {"definition": 'start: "d"'}}},
            {"function": {"name": "h", "strict": True, "parameters": SMALL_SCHEMA}},
        ],
        "tool_choice": {
            "type": "allowed_tools",
            "allowed_tools": {"mode": "auto", "tools": [FUNCTION]},
        },
        "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
        "stop": ["s"],
        "logit_bias": {"1": 1},
        "cache_salt": "s",
        "chat_template_kwargs": {"list": [0], "text": "t"},
        "grammar": "",
        "unknown": [[]],
    },
    RESPONSES: {
        "instructions": "i",
        "input": [
            {"role": "user", "content": [{"type": "input_image", "image_url": URL}]},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "t"}]},
            {"type": "function_call", "call_id": "c", "namespace": "n", **CALL},
            {"type": "custom_tool_call", "name": "g", "input": "i"},
            {"type": "shell_call", "action": {"commands": ["c"]}},
            {"type": "function_call_output", "call_id": "c", "output": [{"stdout": "o"}]},
            {"type": "additional_tools", "tools": [FUNCTION]},
            {"type": "configuration_update", "text": {"format": {"type": "json_object"}}},
        ],
        "tools": [
            {"type": "namespace", "name": "n", "description": "d", "tools": [FUNCTION]},
            {**FUNCTION, "name": "h", "parameters": SMALL_SCHEMA},
        ],
        "tool_choice": "required",
        "metadata": {"m": [0]},
        "include": ["i"],
    },
    MESSAGES: {
        "system": [TEXT],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "image", "source": {"data": URL.partition(",")[2]}},
                    {"type": "search_result", "title": "t", "content": [TEXT]},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "t", "signature": "s"},
                    {"type": "tool_use", "id": "c", "name": "f", "input": {"p": [0]}},
                ],
            },
            {"role": "system", "content": [{"type": "tool_removal", "tool": {"name": "g"}}]},
            {"role": "user", "content": [{"type": "tool_result", "content": [TEXT]}]},
        ],
        "tools": [{"name": "f", "input_schema": {}, "input_examples": [{"p": "c"}]}],
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "stop_sequences": ["s"],
    },
    MESSAGES + "/count_tokens": {"messages": [{"role": "user", "content": "c"}]},
    "/v1/completions": {"prompt": [["p", 1]], "echo": True, "n": 2, "samplers": ["top_k"]},
    "/completion": {"prompt": ["p"], "n": 64, "response_fields": ["prompt"]},
    "/infill": {
        "input_prefix": ["p", 1],
        "input_suffix": "s",
        "prompt": "p",
        "input_extra": [{"filename": "f", "text": "t"}],
    },
    "/tokenize": {"content": ["c", 1], "with_pieces": True},
    "/apply-template": {"messages": [{"role": "user", "content": "c"}]},
    "/v1/vram": {"unknown": [0]},
    "/slots/0?action=restore": {"filename": "f"},
}


def count_values(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return 1 + sum(map(count_values, inner)) + (value in ([], {}))


def numbered(item: Any, number: int) -> Any:
    """A copy that differs where names must."""
    if isinstance(item, dict):
        return {
            key: numbered(value, number) if key in ("name", "id", "function", "const") else value
            for key, value in item.items()
        }
    return f"{item}{number}" if isinstance(item, str) and number > 0 else item


def repeated(item: Any, size: int) -> list[Any]:
    count = min(size // (len(encode(numbered(item, size))) + 1), MOST_VALUES // count_values(item))
    if numbered(item, 1) == item:
        return [item] * count
    return [numbered(item, number) for number in range(count)]


def with_keys(members: dict[str, Any], size: int) -> dict[str, Any]:
    """Their names grow once there can be no more of them, and differ only at the end."""
    count = min(MOST_KEYS, size // 16)
    value: Any = {} if any(isinstance(value, dict) for value in members.values()) else 0
    return members | {str(number).zfill(size // count - 7): value for number in range(count)}


def places(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    yield path, value
    if isinstance(value, (dict, list)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(inner, (*path, key))


def grow(route: str, path: tuple[Any, ...], size: int) -> Request:
    """An item of a list is repeated, and a string or an object that is no item is made longer."""
    holder = [json.loads(json.dumps(SAMPLES[route]))]
    parent: Any = functools.reduce(lambda outer, key: outer[key], (0, *path)[:-1], holder)
    key = (0, *path)[-1]
    if path and isinstance(parent, list):
        parent[key : key + 1] = repeated(parent[key], size)
    elif isinstance(parent[key], str):
        parent[key] += "word " * (size // 5)
    else:
        parent[key] = with_keys(parent[key], size)
    return Request(route, encode({**holder[0], "stream": True}))


def grown_samples() -> Iterator[tuple[str, Shape]]:
    for route, sample in SAMPLES.items():
        for path, value in places(sample):
            is_item = bool(path) and isinstance(path[-1], int)
            is_label = path[-1:] in (("type",), ("role",)) and len(path) > 3
            if is_item or (isinstance(value, (str, dict)) and not is_label):
                yield f"{route} {'.'.join(map(str, path))}", functools.partial(grow, route, path)


# What no sample grows into: nestings, kinds of text, small schemas that stand for much, answers.


def ask(content: Any = "go", **fields: Any) -> Request:
    body = {"messages": [{"role": "user", "content": content}], "stream": True, **fields}
    return Request(CHAT, encode(body))


def with_bytes(request: Request, run: bytes, size: int) -> Request:
    request.body = request.body.replace(b"@@", run * (size // len(run)))
    return request


def nested(wrap: Callable[[Any], Any], core: Any, levels: int) -> Any:
    return functools.reduce(lambda inner, _: wrap(inner), range(levels), core)


def nested_documents(size: int) -> Request:
    def wrap(inner: Any) -> Any:
        return [{"type": "search_result", "content": inner}]

    return replace(ask(nested(wrap, repeated(TEXT, size), MOST_LEVELS // 2)), path=MESSAGES)


def nested_namespaces(size: int) -> Request:
    def wrap(inner: Any) -> Any:
        return [{"type": "namespace", "name": "n" * 128, "tools": inner}]

    tools = nested(wrap, repeated(FUNCTION, size), MOST_LEVELS // 2)
    return replace(ask(input="go", tools=tools), path=RESPONSES)


def with_arguments(text: str) -> Request:
    call = {"function": {"name": "f", "arguments": text}}
    return ask(messages=[{"role": "user"}, {"role": "assistant", "tool_calls": [call]}])


def with_grammars(size: int) -> Request:
    """Each rule is twice as long as the next."""
    rules = "\n".join(f"r{level}: r{level + 1} r{level + 1}" for level in range(12))
    grammar = {"syntax": "lark", "definition": f'start: r0\n{rules}\nr12: "a"'}
    tools = repeated({"type": "custom", "name": "g", "format": grammar}, size)
    return replace(ask(input="go", tools=tools), path=RESPONSES)


def with_pictures(side: int, size: int) -> Request:
    """From a tool, so that as many as the budget allows are decoded, and none is refused."""
    urls = (png_url(side, shade) for shade in range(min(512, size // len(png_url(side)))))
    parts = [{"type": "image_url", "image_url": url} for url in urls]
    return ask(messages=[{"role": "user"}, {"role": "tool", "content": parts}])


def compressed(size: int) -> Request:
    request = ask("word " * (size // 5))
    packed = gzip.compress(request.body, 1)
    return Request(CHAT, packed, len(request.body), {"Content-Encoding": "gzip"})


def in_chunks(size: int) -> Request:
    body = ask("word " * (size // 30)).body
    framed = bytearray(b"1\r\n?\r\n" * len(body))
    framed[3::6] = body
    return Request(CHAT, bytes(framed) + b"0\r\n\r\n", headers={"Transfer-Encoding": "chunked"})


def scored(route: str, is_stream: bool, size: int) -> Request:
    """Here the size is the answer's, which takes up to 8,000 tokens."""
    tokens = min(8000, size // 1500)
    body = {
        **({"input": "go"} if route == RESPONSES else json.loads(ask().body)),
        **{"n_predict": tokens, "ignore_eos": True, "temperature": 1, "seed": 1},
        **{"top_logprobs": 20, "include": ["message.output_text.logprobs"]},
        **{"stream": is_stream, "reasoning_effort": "none"},
    }
    return Request(route, encode(body), tokens * 1500, awaits_answer=True)


def answered(route: str, **body: Any) -> Request:
    return Request(route, encode({**body, "n_predict": 2}), awaits_answer=True)


def more_keys(inner: Any) -> Any:
    return {"inner": inner, **dict.fromkeys(map(str, range(600)), 0)}


def chain(size: int, link: Callable[[dict[str, str]], Any]) -> Any:
    count = min(MOST_KEYS, size // 100)
    links = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(count)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(count): {}}}


RUNS = {
    "one word": b"a",
    "spaces": b" ",
    "line breaks": b"\\n",
    "digits": b"1",
    "control characters": b"\\u0001",
    "halves of surrogate pairs": b"\\ud83d",
    "invalid UTF-8": b"\xff",
    "combining marks": "\u0301\u0323".encode(),
    "markers": b"<|im_end|>",
}
SCHEMAS: dict[str, Callable[[int], Any]] = {
    "required names and an enum": lambda size: {
        "required": repeated("p", size // 10),
        "additionalProperties": {"enum": repeated("s", size // 2)[:150_000]},
    },
    "choices of choices": lambda size: {
        "allOf": repeated({"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, size)
    },
    "a chain of references": lambda size: chain(size, lambda next_: {"allOf": [next_, next_]}),
    "a chain of negations": lambda size: chain(size, lambda next_: {"not": {"oneOf": [next_, {}]}}),
    "patterns of many states": lambda size: {
        "anyOf": [{"pattern": f"[ab]*a[ab]{{12}}{number}$"} for number in range(size // 400)]
    },
    "a long pattern": lambda size: {"pattern": "[ab]" * (size // 4)},
    "a nested pattern": lambda size: {"pattern": "(" * (size // 3) + ")*" * (size // 3)},
    "long counts": lambda size: {"anyOf": repeated({"type": "array", "minItems": 90_000}, size)},
    "a long reference": lambda size: {
        "$ref": "#/$defs/" + "k" * (size // 3),
        "$defs": {"k" * (size // 3): {"enum": repeated(0, size // 3)}},
    },
    "nested": lambda size: nested(
        lambda inner: {"items": inner}, {"const": "c" * size}, MOST_LEVELS
    ),
}


def other_shapes() -> Iterator[tuple[str, Shape]]:
    for name, run in RUNS.items():
        yield f"text of {name}", functools.partial(lambda r, n: with_bytes(ask("@@"), r, n), run)
    for name, make in SCHEMAS.items():
        yield f"schema: {name}", functools.partial(lambda m, n: ask(json_schema=m(n)), make)
    shapes: dict[str, Shape] = {
        "malformed: line breaks": lambda n: Request(CHAT, b"[" + b"\n" * n + b"?"),
        "malformed: an open string": lambda n: Request(CHAT, b'["' + b"\xff" * n),
        "malformed: a long number": lambda n: Request(CHAT, b"[" + b"1" * n + b"]"),
        "malformed: brackets": lambda n: Request(CHAT, b"[" * n),
        "arguments of line breaks": lambda n: with_arguments("{" + "\n" * (n // 2) + "?"),
        "arguments of many values": lambda n: with_arguments('{"p":[' + "[]," * (n // 3) + "0]}"),
        "arguments of brackets": lambda n: with_arguments('{"p":' + "[" * n),
        "nested objects": lambda n: ask(unknown=nested(more_keys, "a" * (n * 9 // 10), 40)),
        "nested documents": nested_documents,
        "nested namespaces": nested_namespaces,
        "pictures: the largest": functools.partial(with_pictures, 6300),
        "pictures: the smallest": functools.partial(with_pictures, 1),
        "/tokenize: one word": lambda n: Request("/tokenize", encode({"content": "a" * n})),
        "/detokenize": lambda n: Request("/detokenize", encode({"tokens": [1] * (n // 8)})),
        "token ids": lambda n: Request(
            "/completion", encode({"prompt": [1] * min(n // 2, 262_000), "stream": True})
        ),
        "grammars of tools": with_grammars,
        "compressed": compressed,
        "chunks of one byte": in_chunks,
        "answer: variables": lambda n: answered(
            CHAT, messages=[{"role": "user"}], chat_template_kwargs={"v": repeated([], n)}
        ),
        "answer: 64 copies of the prompt": lambda n: answered(
            "/completion", prompt=[1] * min(2000, n // 200), n=64
        ),
        "answer: 64 with a grammar": lambda n: answered(
            CHAT, messages=[{"role": "user"}], n=64, json_schema={"const": "c" * min(n, 400_000)}
        ),
        "answer: echoed metadata": lambda n: answered(
            RESPONSES, input="go", stream=True, metadata=repeated("m" * (n // MOST_VALUES), n)
        ),
    }
    yield from shapes.items()
    for route in (CHAT, RESPONSES):
        yield f"answer: logprobs of {route}", functools.partial(scored, route, False)
        yield f"answer: streamed logprobs of {route}", functools.partial(scored, route, True)


SHAPES = dict([*grown_samples(), *other_shapes()])
