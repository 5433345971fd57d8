"""`varve report`, and the log that servers keep for it."""

import base64
import gzip
import os
import signal

from serving import engine_pid, eventually, fetch

SECRET = "zebra-quartz"
KEY = "sk-sesame-4711"


def test_it_has_the_incident_and_the_log_but_no_text_or_key(varve, tiny_model, tmp_path):
    state = tmp_path / "state"
    ask = {"messages": [{"role": "user", "content": SECRET}], "max_tokens": 4}
    with varve.serve(tiny_model(), "--state-dir", state, "--api-key", KEY) as server:
        key = {"x-api-key": KEY}
        assert fetch(server, "/v1/chat/completions", ask, key)[0] == 200
        assert fetch(server, "/v1/chat/completions", ask, {"x-api-key": SECRET})[0] == 401
        for body in [{"messages": [{"role": SECRET}]}, f'{{"a": "{SECRET}\n'.encode()]:
            assert fetch(server, "/v1/chat/completions", body, key)[0] == 400
        os.kill(server.wait_for("engine_started")["pid"], signal.SIGKILL)
        eventually(lambda: "The incident was saved" in (state / "server.log").read_text())

    flags = ["--state-dir", state, "-o", tmp_path / "r.md"]
    path = varve.path_from("report", tiny_model(), *flags, env={"HOME": str(tmp_path)})
    text, recording = path.read_text().split("```base64")
    machine, incident, log = text.split("\n## ")[1:4]
    assert "\ncpu " in machine and "\nplan " in machine
    assert "SIGKILL" in incident and "general.architecture = qwen3" in incident
    assert "request 1: completed" in log and log.count("_refused /v1/chat/completions") == 3
    assert "MiB" in log.split("starting the engine")[1].split("is ready")[0]  # the engine's plan
    assert "~/state/incidents/" in log and str(tmp_path) not in text
    whole = text + gzip.decompress(base64.b64decode(recording.strip("`\n"))).decode()
    assert SECRET not in whole and KEY not in whole

    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    [replayed] = varve.json("replay", path, "--decisions-only")
    assert replayed["matched"] and len(replayed["incidents"]) == 1 and not replayed["damage"]


def test_a_server_that_never_started_is_reported_too(varve, tmp_path):
    (tmp_path / "bad.gguf").write_text("<html>")
    error = varve.run(
        "serve", tmp_path / "bad.gguf", "--port", 0, "--state-dir", tmp_path, status=2
    )
    flags = ["--state-dir", tmp_path, "-o", tmp_path / "r.md"]
    assert error.stderr.split("bad.gguf")[-1] in varve.path_from("report", *flags).read_text()
    assert "no recording" in varve.run("replay", tmp_path / "r.md", status=2).stderr
    refusal = varve.run("report", *flags, "--incident", tmp_path / "bad.gguf", status=2)
    assert "not a recording" in refusal.stderr


def test_the_kept_log_is_private_and_bounded(varve, tiny_model, tmp_path):
    log = tmp_path / "server.log"
    log.write_text("old line\n" * 60_000)
    with varve.serve(tiny_model(), "--state-dir", tmp_path) as server:
        engine_pid(server)
        eventually(lambda: log.exists() and "is ready" in log.read_text())
    assert "old line" not in log.read_text() and log.stat().st_mode & 0o077 == 0
    report = varve.path_from("report", "--state-dir", tmp_path, "-o", tmp_path / "r.md")
    assert 1000 < report.read_text().count("old line") < 10_000
