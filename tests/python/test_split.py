"""A model split over several devices: on the real CPU, on a real GPU, and on simulated cards."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from serving import client, engine_pid

PROFILE = Path(__file__).parents[2] / "sim" / "profiles" / "rtx-5070.json"
PROMPT = "the quick brown fox jumps over the lazy dog " * 6


def machine(tmp_path, *vram_mib, **changes):
    profile = json.loads(PROFILE.read_text()) | changes
    profile["gpus"] = [profile["gpus"][0] | {"vram_mib": mib} for mib in vram_mib]
    path = tmp_path / "profile.json"
    path.write_text(json.dumps(profile))
    return "--device", f"sim:{path}"


def answer(server):
    reply = client(server).chat.completions.create(
        model="any",
        messages=[{"role": "user", "content": PROMPT}],
        seed=1,
        max_tokens=24,
        logprobs=True,
    )
    return reply.choices, reply.usage.prompt_tokens_details.cached_tokens


@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize(("arch", "starts"), [("llama", "1"), ("qwen4exp", "1,3")])
def test_a_split_changes_no_answer_and_survives_a_restart(varve, tiny_model, device, arch, starts):
    if device == "gpu" and not any(line.get("device") == "gpu0" for line in varve.json("doctor")):
        pytest.skip("there is no GPU")
    options = (tiny_model(arch), "--device", "auto" if device == "gpu" else "cpu", "--prefill", 32)
    options += ("--pool-workers", 1, "--conversation-cache-disk-mib", 0)
    with varve.serve(*options) as server:
        cold, _ = answer(server)
        warm, reused = answer(server)
    gpus = ",".join("0" * (starts.count(",") + 2))
    with varve.serve(*options, "--gpu", gpus, "--layer-split", starts) as server:
        assert answer(server) == (cold, 0)
        os.kill(engine_pid(server), signal.SIGKILL)
        assert answer(server) == (warm, reused)
        assert reused > 0
        assert server.wait_for("memory_planned", card=1)["first_layer"] == 1


def test_two_equal_cards_read_a_long_prompt_much_faster_than_one(varve, hollow, tmp_path):
    def rate(*split):
        case = ("--case", "prompt", "--prompt-tokens", 16384, "--prefill", 2048, "--runs", 1)
        cards = machine(tmp_path, 49152, 49152)
        return varve.json("bench", hollow, *cards, *case, *split)[0]["tok_s"]

    # Either card could hold every expert, so the gain is that of the pipeline alone.
    assert 1.6 < rate("--layer-split", "auto") / rate() < 2


def test_auto_gives_a_larger_card_more_layers(varve, hollow, tmp_path):
    def plans(*vram_mib):
        lines = varve.json("doctor", hollow, *machine(tmp_path, *vram_mib), "--layer-split", "auto")
        return [line["plan"] for line in lines if "plan" in line]

    def starts(texts):
        return [int(re.search(r"layers (\d+) to", text)[1]) for text in texts]

    assert starts(plans(12288, 12288)) == [0, 24]
    unequal = plans(6144, 24576)
    assert 2 < starts(unequal)[1] < 12
    assert len({text.split("chunks of")[1] for text in unequal}) == 1


def test_the_first_cards_kv_leaves_the_seconds_experts_their_ram(varve, hollow, tmp_path):
    cards = machine(tmp_path, 12288, 12288, ram_mib=49152)
    options = ("--layer-split", 24, "--max-context", 262144, "--kv-tokens", 4 * 262144)
    lines = varve.json("doctor", hollow, *cards, *options, "--kv-resident", 32768)
    assert [" all in pinned RAM" in line["plan"] for line in lines if "plan" in line] == [True] * 2


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--gpu first", "'first' is not a list of up to 16 numbers"),
        ("--layer-split 2,1", "must be the first layer of each later GPU"),
        ("--layer-split 1 --gpu 0,1,2", "makes 2 parts, and --gpu 0,1,2 names a GPU for 3"),
        ("--layer-split 4", "the model's layers are 0 to 3"),
        ("--gpu 0,7", "GPU 7"),
    ],
)
def test_a_bad_split_is_named(varve, tiny_model, flags, words):
    options = ("--port", 0, "--device", "sim:small-trio", *flags.split())
    assert words in varve.run("serve", tiny_model("qwen4exp"), *options, status=2).stderr
