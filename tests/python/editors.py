"""The bodies that editors' extensions send for a suggestion, with their default settings."""

from typing import Any


def llama_vscode_body(prefix: str, line_start: str, suffix: str, files: list[Any]) -> Any:
    """To /infill. The cursor is after `line_start`."""
    indent = len(line_start) - len(line_start.lstrip())
    return {
        "id_slot": 0,
        "input_prefix": prefix,
        "input_suffix": suffix,
        "input_extra": files,
        "prompt": line_start if line_start.strip() else "",
        "n_predict": 128,
        "n_cmpl": 3,
        "top_k": 40,
        "top_p": 0.99,
        "stream": False,
        "samplers": ["top_k", "top_p", "infill"],
        "cache_prompt": True,
        "t_max_prompt_ms": 500,
        "t_max_predict_ms": 500,
    } | ({"n_indent": indent} if indent else {})


def llama_vscode_preparation(files: list[Any]) -> Any:
    """To /infill, so that the files are cached before the next key is pressed."""
    body = llama_vscode_body("", "", "", files)
    for name in ("n_cmpl", "top_k", "top_p", "stream"):
        del body[name]
    return body | {"n_predict": 0, "samplers": [], "t_max_predict_ms": 1}


def continue_body(prompt: str, max_tokens: int = 4096) -> Any:
    """To /v1/completions. Continue writes the markers of a gap into the prompt itself."""
    markers = ["<fim_prefix>", "<fim_suffix>", "<fim_middle>", "<file_sep>", "<|endoftext|>"]
    return {
        "model": "any",
        "max_tokens": max_tokens,
        "temperature": 0.01,
        "stream": True,
        "stop": [*markers, "</fim_middle>", "</code>", "/src/", "#- coding: utf-8", "```"],
        "prompt": prompt,
    }
