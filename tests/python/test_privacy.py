"""Whose conversations are whose, and what of them stays on disk."""

import json
import os
import time
from pathlib import Path

import pytest

from serving import eventually, fetch

KEYS = ["--api-key", "first-secret", "--api-key", "second-secret"]
FIRST, SECOND = {"Authorization": "Bearer first-secret"}, {"x-api-key": "second-secret"}
TEXT = "one two three four five " * 12


def reused(server, key=None, text=TEXT, **fields):
    body = {"messages": [{"role": "user", "content": text}], "max_tokens": 2, **fields}
    status, reply = fetch(server, "/v1/chat/completions", body, key)
    assert status == 200, reply
    return json.loads(reply)["usage"]["prompt_tokens_details"]["cached_tokens"]


def session(server, action, key, **fields):
    status, text = fetch(server, f"/slots/0?action={action}", {"filename": "talk", **fields}, key)
    return json.loads(text).get(f"n_{action}d") if status == 200 else status


def stop(server):
    server.process.terminate()
    server.process.wait()


def test_each_key_and_each_salt_has_its_own_cache(varve, tiny_model, tmp_path):
    with varve.serve(tiny_model(), *KEYS, "--state-dir", tmp_path) as server:
        owners = [(FIRST, None), (SECOND, None), (FIRST, "a"), (FIRST, "b"), (SECOND, "a")]
        assert [reused(server, key, cache_salt=salt) for key, salt in owners] == [0] * 5
        assert all(reused(server, key, cache_salt=salt) for key, salt in owners)
        stop(server)
    reordered = [*KEYS[2:], "--api-key", "third-secret"]
    with varve.serve(tiny_model(), *reordered, "--state-dir", tmp_path) as server:
        assert reused(server, SECOND) and not reused(server, {"x-api-key": "third-secret"})


def test_each_key_and_each_salt_has_its_own_sessions(varve, tiny_model, tmp_path):
    with varve.serve(tiny_model(), *KEYS, "--slot-save-path", tmp_path) as server:
        reused(server, FIRST)
        assert session(server, "save", SECOND) == 400
        assert session(server, "save", FIRST, cache_salt="a") == 400
        first = session(server, "save", FIRST)
        assert session(server, "restore", SECOND) == 404
        assert session(server, "restore", FIRST, cache_salt="a") == 404
        reused(server, SECOND, "Something shorter")
        second = session(server, "save", SECOND)
        assert session(server, "restore", FIRST) == first != second
        assert session(server, "restore", SECOND) == second


def test_neither_the_log_nor_the_list_of_processes_shows_a_key(varve, tiny_model):
    more = ["--api-key=third=secret", "--set", "api-key=fourth-secret"]
    with varve.serve(tiny_model(), *KEYS, *more) as server:
        assert "secret" not in Path(f"/proc/{server.process.pid}/cmdline").read_text()
        assert fetch(server, "/props", headers={"x-api-key": "third=secret"})[0] == 200
        assert fetch(server, "/props", headers={"x-api-key": "wrong-secret"})[0] == 401
        server.wait_for("key_refused", route="/props", peer="127.0.0.1", has_key=True)
        fetch(server, "/unload", {}, SECOND)
        server.wait_for("unload_asked", client="API key 2 at 127.0.0.1")
        assert "secret" not in server.log()


@pytest.fixture
def state(varve, tiny_model, tmp_path):
    """After one conversation, which has also been saved."""
    earlier = os.umask(0o022)
    with varve.serve(tiny_model(), "--state-dir", tmp_path, "--slot-save-path", tmp_path) as server:
        os.umask(earlier)
        reused(server)
        session(server, "save", None)
        stop(server)
    return tmp_path


def blocks(state):
    return sorted(state.glob("conversations/*/*.kv"))


def test_files_are_private(state):
    assert blocks(state) and (state / "talk").exists()
    assert [path for path in state.rglob("*") if path.stat().st_mode & 0o077] == []


def test_conversations_leave_the_disk_after_seven_days(varve, tiny_model, state):
    kept, *old = blocks(state)
    for path in blocks(state):
        os.utime(path, (0, time.time() - 86400 * (6.9 if path == kept else 7.1)))
    with varve.serve(tiny_model(), "--state-dir", state, "--lazy-load") as server:
        server.wait_for("cache_expired", blocks=len(old))
    assert blocks(state) == [kept]


def test_the_cache_command_shows_and_clears_while_a_server_runs(varve, tiny_model, state):
    [[model]] = (shown["models"] for shown in varve.json("cache", "--state-dir", state))
    assert model["bytes"] == sum(path.stat().st_size for path in blocks(state))
    assert model["identity"] in varve.run("cache", "--state-dir", state).stdout
    with varve.serve(tiny_model(), "--state-dir", state) as server:
        assert reused(server)
        varve.run("cache", "clear", "--state-dir", state)
        assert len(blocks(state)) < model["blocks"] and (state / "talk").exists()
        reused(server, text="Another conversation. " * 9)
        eventually(lambda: blocks(state))
        reused(server)
        stop(server)
    with varve.serve(tiny_model(), "--state-dir", state) as server:
        assert reused(server) > 100
    varve.run("cache", "clear", "--state-dir", state)
    assert "No conversations" in varve.run("cache", "--state-dir", state).stdout
