"""Compares constrained decoding with plain.

python3 bench/server/constraints.py build/varve MODEL.gguf [OPTION...]

It starts the server without drafts, and takes turns between a plain request and each constraint.
A rate is the server's own, from the first token to the last. Each schema leads a model with random
weights through its values, and is new to the engine with each request.
"""

import json
import statistics
import sys
import time
from typing import Any

from client import chat

from serving import serve

SECONDS = 30
TOKENS = 200


def rows(**fields: Any) -> Any:
    row = {"type": "object", "properties": fields, "required": list(fields)}
    return {"type": "array", "items": row, "minItems": 500}


def answer(schema: Any) -> Any:
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    }


TEXT = {"type": "string", "maxLength": 40}
NUMBERS = rows(
    count={"type": "integer", "minimum": 0, "maximum": 500},
    share={"type": "number", "minimum": 0.01, "maximum": 1},
)
PATTERNS = rows(
    day={"type": "string", "format": "date"},
    slug={"type": "string", "pattern": "^[a-z][a-z0-9-]{2,30}$"},
    mail={"type": "string", "format": "email", "maxLength": 40},
)
ARGUMENTS = {"path": TEXT, "edits": rows(old=TEXT, new=TEXT, all={"type": "boolean"})}
TOOL = {"name": "edit", "parameters": {"properties": ARGUMENTS, "required": list(ARGUMENTS)}}
CONSTRAINTS = {
    "a long string": answer({"type": "string", "minLength": 1, "maxLength": 20000}),
    "short strings": answer(rows(name=TEXT, note=TEXT)),
    "numbers": answer(NUMBERS),
    "patterns": answer(PATTERNS),
    "a forced call": {"tools": [{"type": "function", "function": TOOL}], "tool_choice": "required"},
}


def rate(url: str, seed: int, fields: Any, tokens: int = TOKENS) -> float:
    # Every request has the same prompt, since a longer one makes each step slower.
    tools = {"tools": [{"type": "function", "function": TOOL}], "tool_choice": "none"}
    messages = [{"role": "user", "content": "Go on for as long as you can."}]
    with chat(url, messages, tokens, seed=seed, temperature=1, **tools | fields) as response:
        return float(json.load(response)["timings"]["predicted_per_second"])


def main() -> None:
    with serve(sys.argv[1], sys.argv[2], "--spec", 0, *sys.argv[3:]) as server:
        server.wait_for("engine_ready")
        end = time.monotonic() + SECONDS
        rate(server.url, 0, CONSTRAINTS["short strings"], 20)  # arranges the vocabulary
        ratios: dict[str, list[float]] = {name: [] for name in CONSTRAINTS}
        plain = [rate(server.url, 0, {})]
        while time.monotonic() < end:
            name = min(ratios, key=lambda name: len(ratios[name]))
            constrained = rate(server.url, len(plain), CONSTRAINTS[name])
            plain.append(rate(server.url, len(plain), {}))
            ratios[name].append(constrained / statistics.mean(plain[-2:]))
    print(f"plain: {statistics.median(plain):.1f} tokens/s")
    for name, measured in ratios.items():
        if measured:
            print(
                f"{name}: {statistics.median(measured):.1%} of that, the median of {len(measured)}"
            )


if __name__ == "__main__":
    main()
