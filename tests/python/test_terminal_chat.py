"""`varve chat` in a real terminal, which tmux provides, and in a pipe."""

import json
import re
import shlex
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import TIMEOUT_S
from serving import eventually, get, is_running

GREEDY = ["--sampling", '{"temperature": 0}']


class Terminal:
    def __init__(self, varve, folder):
        self.varve, self.socket = varve, folder / "tmux"

    def tmux(self, *arguments, text=None):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments]
        env = self.varve.environment({"LC_ALL": "C.UTF-8"})
        return subprocess.check_output(command, env=env, input=text, text=True, timeout=TIMEOUT_S)

    def start(self, *arguments):
        line = shlex.join(["env", "LC_ALL=C", *self.varve.command("chat", *arguments)])
        self.tmux("new-session", "-d", "-x80", "-y200", f"trap : INT; {line}; echo exit $?; cat")

    def chat(self, *arguments):
        self.start(*arguments)
        return self.shows(r"/help lists.*\n\n>$")

    def shows(self, pattern):
        def screen():
            return self.tmux("capture-pane", "-pJ").rstrip()

        try:
            return eventually(lambda: re.search(pattern, screen())).string
        except AssertionError:
            pytest.fail(f"{pattern!r} never showed:\n{screen()}")

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def say(self, text, then):
        self.keys(text, "Enter")
        return self.shows(f"(?s){re.escape(text)}.*{then}.*\n>$")


@pytest.fixture
def terminal(varve, tmp_path_factory):
    terminal = Terminal(varve, tmp_path_factory.mktemp("t"))
    yield terminal
    terminal.tmux("kill-server")


@pytest.fixture
def no_server():
    """A port on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.fixture
def mock():
    """Answers "answer N" to request N, with a try at steering the terminal, or hangs on "hang"."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self, text):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self):
            self.reply(json.dumps({"service": "varve", "status": "ok", "model": "mock"}))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.bodies.append(body)
            deltas = [{"reasoning_content": "\x1b[2Jhm\x9b2J"}]
            deltas += [{"content": f"answer {len(server.bodies)}"}, {"content": "\x1b[2J"}]
            self.reply(
                "".join(f"data: {json.dumps({'choices': [{'delta': d}]})}\n\n" for d in deltas)
            )
            if body["messages"][-1]["content"] == "hang":
                self.rfile.read()
            else:
                self.wfile.write(b"data: [DONE]\n\n")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_it_starts_a_server_for_a_real_model_and_ends_it(terminal, smol_model, no_server):
    screen = terminal.chat(smol_model("Q8_0"), "--port", no_server, "--max-context", "2k", *GREEDY)
    terminal.say("What is the capital of France?", "Paris.*a second")
    terminal.say("And of Italy?", "Rome.*a second")
    health = get(type("Server", (), {"url": re.search(r"http://[\d.:]+", screen)[0]}), "/health")
    assert health["max_context"] == 2048
    terminal.keys("C-d")
    terminal.shows("exit 0")
    assert not is_running(health["engine"]["pid"])


def test_it_shows_the_load_and_can_be_left_meanwhile(terminal, hollow, no_server):
    terminal.start(hollow, "--port", no_server, "--device", "sim:rtx-5070", "--max-context", "4k")
    terminal.shows(r"Loading the model \[=* +\] \d+%, about \d+:\d\d left")
    terminal.keys("C-c")
    terminal.shows("exit 130")


def test_editing_pasting_stopping_and_commands(mock, terminal):
    def last_request():
        return [message["content"] for message in mock.bodies[-1]["messages"]]

    terminal.chat("--port", mock.server_port)
    terminal.keys("ber 日本x", "BSpace", "Home", "ü", "End", "M-Enter", "two", "Enter")
    assert "/help lists" in terminal.shows(r"hm.*\n\nanswer 1.*\n+>$")  # it was not cleared
    assert last_request() == ["über 日本\ntwo"]

    pasted = "def f():\n\treturn 'é'\n\n" * 300
    terminal.say("/new", "new conversation")
    terminal.tmux("load-buffer", "-", text=pasted)
    terminal.tmux("paste-buffer", "-p")
    terminal.keys("why?", "Enter")
    terminal.shows(r"answer 2.*\n+>$")
    assert last_request() == [pasted + "why?"]

    terminal.say("/clear", "new conversation")
    terminal.say("/system Be brief.", "It is set")
    terminal.say("/think off", "It is set")
    terminal.say("/etc/hosts is what?", "answer 3")
    terminal.say("/retry", "answer 4")
    assert last_request() == ["Be brief.", "/etc/hosts is what?"]
    assert mock.bodies[-1]["reasoning_effort"] == "none"

    terminal.keys("hang", "Enter")
    terminal.shows("answer 5")
    terminal.keys("C-c")
    terminal.shows(r"Stopped\n+>$")
    terminal.keys("dropped")
    terminal.shows("> dropped$")
    terminal.keys("C-c")
    terminal.shows(r"/exit leaves.\n>$")
    terminal.keys("Up", " on", "Enter")
    terminal.shows(r"answer 6.*\n+>$")
    assert last_request()[2:] == ["answer 4\x1b[2J", "hang", "answer 5\x1b[2J", "hang on"]
    terminal.say("/nwe", "no command /nwe")
    terminal.keys("/exit", "Enter")
    terminal.shows("exit 0")


def piped(varve, text, *arguments, env=None):
    command, env = varve.command("chat", *arguments), varve.environment(env)
    return subprocess.run(
        command, env=env, input=text, capture_output=True, text=True, timeout=TIMEOUT_S
    )


def test_a_pipe_gets_the_answer_and_nothing_else(varve, mock):
    result = piped(varve, "a file", "-p", "Explain.", "--port", mock.server_port)
    assert (result.stdout, result.stderr) == ("answer 1\x1b[2J\n", "")
    assert mock.bodies[0]["messages"] == [{"role": "user", "content": "a file\n\nExplain."}]


def test_it_uses_the_running_server_if_that_has_the_model(varve, tiny_model):
    flags = ["--api-key", "sesame", "--max-context", 64]
    with varve.serve(tiny_model("llama"), *flags) as server:
        port = ["--port", server.port]
        assert "set VARVE_API_KEY" in piped(varve, "Hi", *port).stderr
        key = {"VARVE_API_KEY": "sesame"}
        assert piped(varve, "Hi", *port, env=key).returncode == 0
        assert piped(varve, "", tiny_model("llama"), "-p", "Hi", *port, env=key).returncode == 0
        other = piped(varve, "Hi", tiny_model(), "--max-context", 64, *port, env=key)
        assert other.returncode == 0 and "has another model" in other.stderr
        assert len(server.events("request_accepted")) == 2
        refused = piped(varve, "long " * 99, *port, env=key)
        assert (refused.returncode, refused.stdout) == (2, "") and "too long" in refused.stderr


def test_what_keeps_it_from_starting_is_named(varve, tiny_model, no_server, tmp_path):
    flags = ["--port", no_server, "--state-dir", tmp_path]
    for arguments, cause in [
        ([], "no server runs at"),
        (["./missing.gguf"], "missing.gguf"),
        ([tiny_model(), "--sampling", '{"temp": 1}'], "is not a sampling field"),
        ([tiny_model(), "--set", "mmproj=/missing.gguf"], "/missing.gguf"),
        (["-m", tiny_model()], "llama.cpp's"),
    ]:
        result = piped(varve, "Hi", *flags, *arguments)
        assert result.returncode == 2 and cause in result.stderr, result.stderr
