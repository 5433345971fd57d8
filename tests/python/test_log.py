"""The log's events: their table, their JSON form, and scenarios that expect them."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from serving import eventually, fetch

ROOT = Path(__file__).resolve().parents[2]
HOSTILE = 'a"}\n{"event":"forged"}\x1b[2J\u202e\xe9'


def test_the_table_lists_exactly_the_events_that_are_logged(varve):
    listed = re.findall(r"^\| `(\w+)` \|(.*?)\|", varve.run("serve", "--list-events").stdout, re.M)
    logged = set()
    for folder in ("engine", "server", "sim"):
        for path in (ROOT / folder).rglob("*.cpp"):
            logged |= set(re.findall(r'LogLevel::\w+,\s*"(\w+)",', path.read_text()))
    assert sorted(name for name, _ in listed) == sorted(logged)
    for _, fields in listed:
        assert not {"time", "level", "process", "event", "message"} & set(fields.split())


def test_no_stored_scenario_expects_wording():
    scenarios = [*(ROOT / "faults").rglob("*.json"), *(ROOT / "corpora").rglob("*.json")]
    assert scenarios
    assert not [path for path in scenarios if re.search(r'"(not_in_)?log": *\[', path.read_text())]


@pytest.mark.parametrize("form", ["text", "json"])
def test_both_processes_write_whole_lines_in_which_text_stays_text(
    varve, tiny_model, tmp_path, form
):
    model = shutil.copy(tiny_model(), tmp_path / os.fsdecode(HOSTILE.encode() + b"\xff.gguf"))
    log = tmp_path / "log"
    flags = ["--log-format", form] if form == "json" else []
    command = varve.command("serve", model, "--port", 0, "--state-dir", tmp_path, *flags)
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            eventually(lambda: b"workspace" in log.read_bytes())
        finally:
            process.terminate()
    text = log.read_text()
    assert "\x1b" not in text and "\u202e" not in text
    if form == "text":
        assert all(re.match(r"\d{4}-\S+Z ", line) for line in text.splitlines())
        return
    lines = {line["event"]: line for line in map(json.loads, text.splitlines())}
    assert "forged" not in lines
    assert lines["reading_header"]["path"] == f"{tmp_path}/{HOSTILE}\ufffd.gguf"
    assert (lines["memory_planned"]["process"], lines["listening"]["process"]) == (
        "engine",
        "server",
    )


def test_a_request_and_a_failure_have_their_fields(varve, tiny_model):
    with varve.serve(tiny_model()) as server:
        body = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 3}
        usage = json.loads(fetch(server, "/v1/chat/completions", body)[1])["usage"]
        ended = server.wait_for("request_ended", request=1, outcome="completed", level="info")
        assert ended["prompt_tokens"] == usage["prompt_tokens"]
        assert ended["generated_tokens"] == usage["completion_tokens"]
        os.kill(server.wait_for("engine_started")["pid"], signal.SIGKILL)
        failed = server.wait_for("engine_failed")
        assert (failed["level"], failed["kind"], failed["signal"]) == ("error", "exit", 9)


@pytest.mark.parametrize("wrong", [["--max-context", "many"], ["--config", "gone.json"], []])
def test_a_server_that_cannot_start_says_so_in_json(varve, tmp_path, wrong):
    (model := tmp_path / "m.gguf").write_text("no model")
    done = varve.run("serve", model, "--port", 0, "--log-format", "json", *wrong, status=2)
    assert [json.loads(line) for line in done.stderr.splitlines()][-1]["event"] == "server_failed"


@pytest.mark.parametrize(
    ("expect", "status", "words"),
    [
        ({"events": ["request_ended outcome=completed decode_s"], "log": ["accepted"]}, 0, ""),
        ({"events": ["request_ended outcome=failed"]}, 1, "no event matches"),
        ({"absent_events": ["engine_ready"]}, 1, "an event matches"),
        ({"not_in_log": ["accepted"]}, 1, "a log line has"),
        ({"absent_events": ["engine_faild"]}, 2, "did you mean engine_failed"),
        ({"events": ["listening port=1"]}, 2, "has no field 'port'; it has: url"),
    ],
)
def test_a_scenario_expects_events_or_words(varve, tmp_path, expect, status, words):
    path = tmp_path / "scenario.json"
    clients = [{"turns": [{"tokens": 4, "max_tokens": 2}]}]
    path.write_text(json.dumps({"version": 1, "clients": clients, "expect": expect}))
    done = varve.run("sim", path, status=status)
    assert words in done.stdout + done.stderr
