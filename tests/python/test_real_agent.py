"""Real coding agents, set up by `varve connect`, go through scripted sessions.

The models have no trained weights, so a relay steers each request before the server gets it.
"""

import json
import shlex
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from codex_cli_bin import bundled_codex_path
from tokenizers import AddedToken, Tokenizer

from chat_oracles import TAG_TOKENS, write_gguf
from drawing import draw
from harness import TIMEOUT_S
from serving import fetch, get, never_stop

# Codex then talks to nothing but the server.
OFFLINE = [
    "analytics.enabled=false",
    "check_for_update_on_startup=false",
    "features.plugins=false",
    "features.apps=false",
]
TURNS = 4
COMMANDS = [f"echo {turn}-done" for turn in range(TURNS)]


@contextmanager
def relay(server, steer):
    """Steers each request, and passes the answer back as it is. Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, text = fetch(server, self.path, steer(body))
            streams = status == 200 and body.get("stream")
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}"
        listener.shutdown()


def run_agent(command, folder, variables):
    """Its lines of JSON. It gets a home of its own, and none of the user's variables."""
    home = folder / "home"
    home.mkdir(exist_ok=True)
    output = subprocess.check_output(
        command,
        cwd=folder,
        env={"PATH": "/usr/bin:/bin", "HOME": str(home), **variables},
        stdin=subprocess.DEVNULL,
        text=True,
        timeout=TIMEOUT_S,
    )
    return [json.loads(line) for line in output.splitlines()]


def run_codex(varve, server, url, folder, task):
    settings = varve.run("connect", "codex", "--port", server.port).stdout
    (folder / "config.toml").write_text(settings.replace(server.url, url))
    command = [bundled_codex_path(), "exec", "--json", "--skip-git-repo-check"]
    command += [f"--config={setting}" for setting in OFFLINE]
    return run_agent([*command, task], folder, {"CODEX_HOME": str(folder)})


def one_of(name, values):
    return {"type": "object", "properties": {name: {"enum": values}}, "required": [name]}


def says(text):
    return {"type": "json_schema", "schema": {"const": text}}


def outputs_in(body):
    return [item["output"] for item in body["input"] if item.get("type") == "function_call_output"]


def force(body, name, parameters):
    next(tool for tool in body["tools"] if tool.get("name") == name)["parameters"] = parameters
    return body | {"tool_choice": {"type": "function", "name": name}, "parallel_tool_calls": False}


def look_once(model, body):
    call = force(body, "view_image", one_of("path", ["seen.png"]))
    answer = body | {"text": {"format": says("Seen.")}, "tool_choice": "none"}
    return (answer if outputs_in(body) else call) | {"logit_bias": never_stop(model)}


def test_codex_looks_at_a_picture_with_its_tool(varve, tiny_model, tiny_encoder, tmp_path):
    model = tiny_model("qwen4exp")
    draw(80, 64).save(tmp_path / "seen.png")
    flags = ["--mmproj", tiny_encoder, "--max-context", 65536, "--reasoning-effort", "none"]
    with (
        varve.serve(model, *flags, "--device", "cpu") as server,
        relay(server, partial(look_once, model)) as url,
    ):
        *_, answer, end = run_codex(varve, server, url, tmp_path, "Describe seen.png")
        second, first = get(server, "/metrics")["requests"]
        assert server.events("picture_encoded", tokens=80)
    assert answer["item"]["text"] == '"Seen."' and end["type"] == "turn.completed"
    assert second["reused"] > first["prompt_tokens"] - 20


@pytest.fixture(scope="module")
def tokenizer(smol_checkpoint):
    """A trained one, so that an agent's prompt has about as many tokens as it really would."""
    tokenizer = Tokenizer.from_file(str(smol_checkpoint / "tokenizer.json"))
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in TAG_TOKENS])
    return tokenizer


@pytest.fixture
def server(varve, tokenizer, tmp_path_factory):
    """With Flash-Next's template, and the default context."""
    template = (Path(__file__).parent / "data/flash_next_unsloth.jinja").read_text()
    model = tmp_path_factory.mktemp("blank") / "blank.gguf"
    write_gguf(model, tokenizer, "smollm", template, runnable=True)
    with varve.serve(model, "--device", "cpu", "--reasoning-budget-tokens", 1) as server:
        assert get(server, "/v1/models")["data"][0]["meta"]["n_ctx"] == 32768
        yield server


def biases(tokenizer, turn):
    """They choose that turn's command, keep JSON free of white space, and end the answer."""
    wanted = {str(turn): 50, "<|im_end|>": 10, "</think>": 20, "Ġ": -50, "Ċ": -50}
    return {"logit_bias": {tokenizer.token_to_id(text): bias for text, bias in wanted.items()}}


def check_session(server, results):
    assert len(results) == TURNS
    assert all(f"{turn}-done" in result for turn, result in enumerate(results))
    requests = get(server, "/metrics")["requests"][::-1]
    assert len(requests) == TURNS + 1, "a request was sent again, or the agent compacted"
    for earlier, later in zip(requests, requests[1:], strict=False):
        assert later["reused"] >= earlier["prompt_tokens"]
    assert len(server.events("answer_finished", finish_reason="tool_calls")) == TURNS


def test_codex_runs_several_commands(varve, server, tokenizer, tmp_path):
    results = []

    def steer(body):
        results[:] = outputs_in(body)
        steered = force(body, "exec_command", one_of("cmd", COMMANDS))
        if len(results) == TURNS:
            steered = body | {"text": {"format": says("Done.")}, "tool_choice": "none"}
        return steered | biases(tokenizer, len(results))

    with relay(server, steer) as url:
        *_, answer, end = run_codex(varve, server, url, tmp_path, "Run the commands.")
    assert json.loads(answer["item"]["text"]) == "Done." and end["type"] == "turn.completed"
    check_session(server, results)


def test_claude_code_runs_several_commands(varve, server, tokenizer, tmp_path, pytestconfig):
    program = pytestconfig.getoption("--claude-code") or pytest.skip("needs --claude-code PROGRAM")
    results = []

    def steer(body):
        blocks = [
            b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]
        ]
        results[:] = [str(block["content"]) for block in blocks if block["type"] == "tool_result"]
        bash = next(tool for tool in body["tools"] if tool["name"] == "Bash")
        bash["input_schema"] = one_of("command", COMMANDS)
        steered = body | {"tool_choice": {"type": "tool", "name": "Bash"}}
        if len(results) == TURNS:
            steered = body | {"output_format": says("Done."), "tool_choice": {"type": "none"}}
        return steered | biases(tokenizer, len(results))

    with relay(server, steer) as url:
        settings = varve.run("connect", "claude-code", "--port", server.port).stdout
        words = shlex.split(settings.replace(server.url, url))
        variables = dict(word.split("=", 1) for word in words if word != "export")
        variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        command = [program, "-p", "Run the commands.", "--allowedTools", "Bash(echo *)"]
        [end] = run_agent([*command, "--output-format", "json"], tmp_path, variables)
    assert json.loads(end["result"]) == "Done." and not end["is_error"]
    check_session(server, results)
