"""Saving and restoring sessions through /slots/0."""

import json

import pytest

from serving import client, fetch

FIRST = [{"role": "user", "content": "one two three four five " * 12}]


def slot(server, action, name="mine.bin"):
    status, body = fetch(server, f"/slots/0?action={action}", {"filename": name})
    return status, json.loads(body)


def ask(server, messages):
    return client(server).chat.completions.create(
        model="any", messages=messages, max_tokens=8, logprobs=True, temperature=0
    )


@pytest.mark.parametrize("arch", ["qwen3", "qwen4exp"])
def test_another_server_goes_on_from_a_session_also_from_a_damaged_one(
    varve, tiny_model, tmp_path, arch
):
    flags = [
        tiny_model(arch),
        "--slot-save-path",
        tmp_path / "s",
        "--conversation-cache-disk-mib",
        0,
    ]
    with varve.serve(*flags) as server:
        first = ask(server, FIRST)
        status, saved = slot(server, "save")
        assert (status, saved["n_saved"], saved["n_computed"]) == (200, first.usage.total_tokens, 1)
        more = [
            *FIRST,
            {"role": "assistant", "content": "Yes"},
            {"role": "user", "content": "More"},
        ]
        expected = ask(server, more)
    path = tmp_path / "s/mine.bin"
    assert list(path.parent.iterdir()) == [path]
    data = bytearray(path.read_bytes())
    assert len(data) == saved["n_written"]
    data[32 + 4 * saved["n_saved"] + 100] ^= 1  # in the first page
    path.with_name("damaged").write_bytes(data)

    for name, computed in [("mine.bin", 1), ("damaged", saved["n_saved"])]:
        with varve.serve(*flags) as server:
            _, restored = slot(server, "restore", name)
            assert (restored["n_restored"], restored["n_computed"]) == (saved["n_saved"], computed)
            reply = ask(server, more)
            assert reply.choices[0].logprobs == expected.choices[0].logprobs
            assert reply.usage.prompt_tokens_details.cached_tokens > first.usage.prompt_tokens - 16


@pytest.mark.parametrize("arch", ["qwen3", "qwen4exp"])
def test_a_session_larger_than_the_cache_keeps_its_beginning(varve, tiny_model, tmp_path, arch):
    flags = [tiny_model(arch), "--slot-save-path", tmp_path, "--conversation-cache-disk-mib", 0]
    flags += ["--kv", "fp32"]
    system = {"role": "system", "content": "the " * 100}
    with varve.serve(*flags) as server:
        ask(server, [system, {"role": "user", "content": "and " * 1600}])
        _, saved = slot(server, "save")
    assert saved["n_written"] > 2**20
    with varve.serve(*flags, "--conversation-cache-mib", 1) as server:
        _, restored = slot(server, "restore")
    assert 1 < restored["n_computed"] < saved["n_saved"] - 100


def test_what_cannot_be_done_is_refused_with_its_cause(varve, tiny_model, tmp_path):
    def refused(status, words, *request):
        got, body = slot(server, *request)
        assert (got, words in body["error"]["message"]) == (status, True), body

    with varve.serve(tiny_model()) as server:
        refused(501, "--slot-save-path", "save")
    with varve.serve(tiny_model(), "--slot-save-path", tmp_path, "--device", "sim:small") as server:
        refused(501, "a real device", "save")
        assert server.events("option_ignored", option="slot-save-path")
    with varve.serve(tiny_model(), "--slot-save-path", tmp_path) as server:
        refused(400, "no conversation", "save")
        refused(400, "save or restore", "erase")
        refused(404, "no such session", "restore")
        ask(server, FIRST)
        for name in ["", "../up", "a/b", ".hidden", 'a"b', "a\nb", "x" * 201, "a.incomplete", 7]:
            refused(400, "'filename'", "save", name)
        assert slot(server, "save")[0] == 200
        good = (tmp_path / "mine.bin").read_bytes()
        for data, words in [
            (b"", "not a session"),
            (good[:8] + b"\3" + good[9:], "of format 3"),
            (good[:12] + b"\1" + good[13:], "another vocabulary"),
            (good[:40], "damaged"),
            (good[:35] + b"\1" + good[36:], "damaged"),
        ]:
            (tmp_path / "bad").write_bytes(data)
            refused(400, words, "restore", "bad")
        (tmp_path / "folder/taken").mkdir(parents=True)
        refused(400, "folder", "save", "folder")
        assert slot(server, "restore")[0] == 200
