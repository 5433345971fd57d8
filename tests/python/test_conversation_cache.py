"""The conversation cache and drafts, on the real server, against a server that has neither."""

import os
import signal

import pytest

from serving import client, engine_pid, eventually, get

PLAIN = ["--conversation-cache-mib", 0, "--spec", 0]
ARCHITECTURES = ["qwen3", "qwen4exp"]


def ask(server, messages, max_tokens=12):
    reply = client(server).chat.completions.create(
        model="any", messages=messages, max_tokens=max_tokens, seed=1, logprobs=True, temperature=0
    )
    return reply, [entry.logprob for entry in reply.choices[0].logprobs.content]


def session(name):
    return [{"role": "user", "content": f"{name}: " + "one two three four five " * 12}]


def follow_up(server):
    """Has a first turn; returns the second's messages and the length of the first's prompt."""
    reply, _ = ask(server, session("mine"))
    answer = {"role": "assistant", "content": reply.choices[0].message.content}
    messages = [*session("mine"), answer, {"role": "user", "content": "More"}]
    return messages, reply.usage.prompt_tokens


def reused(reply):
    return reply.usage.prompt_tokens_details.cached_tokens


# What a prompt has after its last turn: the opening of the answer.
OPENING_TOKENS = 16


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_turn_is_reused_after_other_sessions_a_kill_and_a_restart(
    varve, tiny_model, tmp_path, arch
):
    model = tiny_model(arch)
    with varve.serve(model, *PLAIN) as server:
        cold, cold_logprobs = ask(server, session("mine"))
    assert reused(cold) == 0

    def check(server):
        reply, logprobs = ask(server, session("mine"))
        assert logprobs == cold_logprobs
        assert reused(reply) >= cold.usage.prompt_tokens - OPENING_TOKENS

    with varve.serve(model, "--state-dir", tmp_path, "--parallel", 1) as server:
        ask(server, session("mine"))
        for other in "abcde":
            ask(server, session(other))
        check(server)
        os.kill(engine_pid(server), signal.SIGKILL)
        check(server)
        server.process.terminate()
        server.process.wait()
    with varve.serve(model, "--state-dir", tmp_path) as server:
        check(server)
    assert (tmp_path / "conversations").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_follow_up_reuses_the_prompt_and_the_answer(varve, tiny_model, arch):
    with varve.serve(tiny_model(arch)) as server:
        messages, first_prompt_tokens = follow_up(server)
        assert reused(ask(server, messages)[0]) >= first_prompt_tokens - OPENING_TOKENS


def test_damaged_files_are_misses(varve, tiny_model, tmp_path):
    with varve.serve(tiny_model(), "--state-dir", tmp_path) as server:
        _, expected = ask(server, session("mine"))
        server.process.terminate()
        server.process.wait()
    files = list(tmp_path.glob("conversations/*/*.kv"))
    assert files
    for path in files:
        path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with varve.serve(tiny_model(), "--state-dir", tmp_path) as server:
        reply, logprobs = ask(server, session("mine"))
        assert (reused(reply), logprobs) == (0, expected)
        server.wait_for("cache_disk_failed", reason="block_damaged")
        assert eventually(lambda: get(server, "/health")["status"] == "ok")


def test_drafts_are_accepted_on_a_rewrite_and_change_nothing(varve, smol_model):
    text = "".join(f"def add_{n}(value):\n    return value + {n}\n\n" for n in range(4))
    messages = [{"role": "user", "content": f"Repeat this code exactly:\n\n{text}"}]
    with varve.serve(smol_model("Q8_0"), *PLAIN) as server:
        plain, expected = ask(server, messages, 48)
    with varve.serve(smol_model("Q8_0")) as server:
        drafted, logprobs = ask(server, messages, 48)
    assert logprobs == expected
    assert plain.timings["draft_n"] == 0
    assert drafted.timings["draft_n"] >= drafted.timings["draft_n_accepted"] > 0


def test_a_follow_up_is_measured_without_reading_its_history_again(varve, hollow):
    flags = ["--device", "sim:rtx-5070", "--runs", 1, "--answer-tokens", 2, "--kv-resident", 1024]
    [result] = varve.json("bench", hollow, *flags, "--case", "follow-up", "--history-tokens", 16384)
    # The history alone takes about 5 s on that machine.
    assert result["floor_s"] < result["first_token_s"] < 2
