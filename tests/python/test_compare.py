"""bench/peers/compare.py, with a second varve as the peer. No time is asserted."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "bench/peers/compare.py"


def compare(build_dir, model, peer, *flags):
    command = [sys.executable, SCRIPT, build_dir / "varve", model, "--peer", peer, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def lines_of(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("case", ["decode", "prompt", "agents"])
def test_a_peer_gets_no_credit_for_texts_that_it_remembers(varve, build_dir, tiny_model, case):
    model = tiny_model()
    skipped = [f"--skip={other}" for other in ("decode", "prompt", "agents") if other != case]
    flags = ["--scale", "0.02", "--device", "cpu", *skipped]
    with varve.serve(model, "--max-context", 4096, "--device", "cpu") as peer:
        _, other = lines_of(compare(build_dir, model, peer.url, *flags))
        assert case in other["varve_times_as_fast"]
        again = compare(build_dir, model, peer.url, *flags)
        assert again.returncode == 1 and "give other --texts" in again.stderr
        lines_of(compare(build_dir, model, peer.url, *flags, "--texts", "1"))


def test_both_read_as_many_tokens_and_the_hit_rate_is_given(varve, build_dir, tiny_model):
    model = tiny_model("qwen4exp")
    machine = ["--device", "sim:rtx-5070", "--expert-cache", "9"]
    with varve.serve(model, "--max-context", 4096, "--device", "cpu") as peer:
        flags = ["--scale", "0.2", "--skip=prompt", "--skip=agents", *machine]
        own, other = lines_of(compare(build_dir, model, peer.url, *flags))
    assert own["follow_up_read_tokens"] == other["follow_up_read_tokens"] > 100
    assert 0 < own["expert_hit_rate"] < 1


def test_an_engine_that_cannot_start_ends_it_with_the_cause(build_dir, tiny_model):
    no_room = ["--device", "sim:small", "--vram-limit-mib", "1"]
    result = compare(build_dir, tiny_model("qwen4exp"), "never-run", *no_room)
    assert result.returncode == 1 and "1 MiB can be used" in result.stderr.strip().splitlines()[-1]
