"""Cached state is used only with the weights that computed it, whatever becomes of their file."""

import json
import os
import shutil
import signal
import time
from contextlib import contextmanager

import gguf
import pytest

from serving import engine_pid, eventually, fetch, get, logprobs_and_reuse

REQUEST = {
    "messages": [{"role": "user", "content": "one two three four five " * 12}],
    "max_tokens": 4,
    "temperature": 0,
    "logprobs": True,
}


def ask(server):
    return logprobs_and_reuse(server, REQUEST)


def damage(model):
    """Changes a few weights in place."""
    [tensor] = [t for t in gguf.GGUFReader(model).tensors if t.name == "blk.0.ffn_down.weight"]
    with open(model, "r+b") as file:
        file.seek(tensor.data_offset)
        file.write(b"\0\0\x40\x40" * 16)


@pytest.fixture
def model(tiny_model, tmp_path):
    return shutil.copy(tiny_model(), tmp_path / "model.gguf")


@pytest.fixture
def serve(varve, tmp_path):
    """Each server has the same folders, and writes what it has before it ends."""

    @contextmanager
    def run(model, *flags):
        folders = ["--state-dir", tmp_path / "state", "--slot-save-path", tmp_path / "sessions"]
        with varve.serve(model, "--device", "cpu", *folders, *flags) as server:
            yield server
            server.process.terminate()
            server.process.wait()

    return run


def test_a_copy_keeps_its_conversations(serve, model, tmp_path):
    with serve(model) as server:
        right, _ = ask(server)
    with serve(shutil.copyfile(model, tmp_path / "copy.gguf")) as server:
        logprobs, reused = ask(server)
    assert logprobs == right and reused > 100


def test_a_damaged_copy_leaves_nothing_wrong_in_the_cache_or_in_a_session(serve, model, tiny_model):
    damage(model)
    with serve(model) as server:
        wrong, _ = ask(server)
        assert fetch(server, "/slots/0?action=save", {"filename": "talk"})[0] == 200
    shutil.copyfile(tiny_model(), model)
    with serve(model, "--conversation-cache-disk-mib", 0) as server:
        restored = json.loads(fetch(server, "/slots/0?action=restore", {"filename": "talk"})[1])
        assert restored["n_computed"] == restored["n_restored"]
        right, _ = ask(server)
    assert right != wrong
    with serve(model) as server:
        assert ask(server) == (right, 0)
    with serve(model) as server:
        logprobs, reused = ask(server)
    assert logprobs == right and reused > 100


def test_a_touched_file_serves_on_and_a_changed_one_does_not(serve, model, tiny_model):
    with serve(model) as server:
        right, _ = ask(server)
        server.wait_for("weights_hashed")
        pid = engine_pid(server)
        os.utime(model)
        assert ask(server)[0] == right and engine_pid(server) == pid

        os.utime(model)
        os.kill(pid, signal.SIGKILL)
        logprobs, reused = ask(server)
        assert logprobs == right and reused > 100

        times = os.stat(model)
        damage(model)
        os.utime(model, ns=(times.st_atime_ns, times.st_mtime_ns))
        status, text = fetch(server, "/v1/chat/completions", REQUEST)
        assert status == 503 and "has changed since the server started" in text

        shutil.copyfile(tiny_model(), model)
        eventually(lambda: get(server, "/health")["status"] == "ok")
        assert ask(server)[0] == right


def test_a_file_that_is_touched_before_it_is_loaded_serves(serve, model):
    with serve(model, "--lazy-load") as server:
        os.utime(model)
        assert ask(server)[0]


def test_a_digest_is_remembered_once_its_file_has_settled(serve, tiny_model, tmp_path):
    time.sleep(max(0, tiny_model().stat().st_ctime + 2.1 - time.time()))
    with serve(tiny_model()) as server:
        ask(server)
    [digest] = (tmp_path / "state/digests").iterdir()
    # If the weights were hashed again, the files on disk would be found to be theirs.
    digest.write_bytes(bytes(16))
    with serve(tiny_model()) as server:
        assert ask(server)[1] == 0
