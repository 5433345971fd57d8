"""Asks a server on this machine, whatever proxy the environment names."""

import json
import urllib.request
from typing import Any

# A long prompt can take a CPU this long.
PATIENCE_S = 3600
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(url: str, path: str, body: object = None) -> Any:
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(url + path, data, {"Content-Type": "application/json"})
    return OPENER.open(request, timeout=PATIENCE_S)


def chat(url: str, messages: list[Any], max_tokens: int, **more: object) -> Any:
    body = {"messages": messages, "max_tokens": max_tokens, "reasoning_effort": "none", **more}
    return call(url, "/v1/chat/completions", body)
