"""The real server on a disk whose calls do not return."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from itertools import islice
from urllib.error import URLError

import pytest

from harness import TIMEOUT_S, Server
from serving import HELLO, eventually, fetch

SAVES = 6  # more than the server has threads for such work


@pytest.fixture
def hanging_at(build_dir):
    library = build_dir / "bin/libhung_disk.so"
    assert library.exists()
    return lambda folder: {"LD_PRELOAD": str(library), "HUNG_FOLDER": str(folder)}


def answers(server):
    return fetch(server, "/v1/chat/completions", {"messages": HELLO, "max_tokens": 2})[0] == 200


def test_a_recording_that_cannot_be_written_holds_up_no_answer_and_no_exit(
    varve, tiny_model, hanging_at, tmp_path
):
    env = hanging_at(tmp_path / "recordings")
    with varve.serve(tiny_model(), "--state-dir", tmp_path, env=env) as server:
        assert answers(server)
        server.process.terminate()
        assert server.process.wait(TIMEOUT_S / 5) == 1
        assert server.events("exit_forced")


def test_sessions_that_cannot_be_saved_hold_up_no_answer(varve, tiny_model, hanging_at, tmp_path):
    flags = ["--slot-save-path", tmp_path]
    with (
        ThreadPoolExecutor(SAVES) as pool,
        varve.serve(tiny_model(), *flags, env=hanging_at(tmp_path)) as server,
    ):
        assert answers(server)
        save = (server, "/slots/0?action=save", {"filename": "mine"})
        saves = [pool.submit(fetch, *save) for _ in range(SAVES)]
        for refused in islice(as_completed(saves, TIMEOUT_S / 5), SAVES - 1):
            status, body = refused.result()
            assert status == 503 and "the folder of sessions" in body
        assert answers(server)


def test_while_the_header_is_read_health_answers_and_requests_wait(
    varve, tiny_model, hanging_at, tmp_path
):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (flag := tmp_path / "hung").touch()
    env = varve.environment({**hanging_at("none"), "HUNG_WHILE": str(flag)})
    command = varve.command("serve", tiny_model(), "--port", port, "--device", "cpu")
    server = Server(subprocess.Popen(command, env=env), tmp_path, "127.0.0.1", port)

    def health():
        with suppress(ConnectionError, URLError):
            return fetch(server, "/health")

    try:
        status, text = eventually(health)
        assert status == 503 and json.loads(text)["status"] == "loading"
        advice = varve.run("connect", "generic", "--port", port, status=2).stderr
        assert "header is being read; try again later" in advice
        with ThreadPoolExecutor(1) as pool:
            answered = pool.submit(answers, server)
            assert health()[0] == 503 and not answered.done()
            flag.unlink()
            assert answered.result()
    finally:
        server.process.kill()
        server.process.wait()
