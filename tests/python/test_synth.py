"""Synthetic models must behave enough like real ones for a test on them to mean something."""

import json
import subprocess
import urllib.request

import gguf
import numpy as np
import pytest

ARCHITECTURES = ["llama", "qwen3", "qwen35", "qwen35moe", "qwen4exp"]


@pytest.mark.parametrize("arch", ARCHITECTURES[:4])
def test_tensor_names_are_ones_that_gguf_knows(tiny_model, arch):
    [known] = [key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == arch]
    patterns = [gguf.TENSOR_NAMES[tensor] for tensor in gguf.MODEL_TENSORS[known]]
    names = {pattern.format(bid=layer, xid=0) for pattern in patterns for layer in range(4)}
    for tensor in gguf.GGUFReader(tiny_model(arch, "Q8_0")).tensors:
        assert tensor.name.removesuffix(".weight").removesuffix(".bias") in names
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        assert np.isfinite(values).all() and values.std() > 0, tensor.name


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_the_last_logits_depend_on_the_first_token(tiny_model, build_dir, tmp_path, arch):
    def last_logits(first):
        np.array([first, *range(100, 227)], np.int32).tofile(tmp_path / "tokens")
        files = [tiny_model(arch), tmp_path / "tokens", tmp_path / "logits"]
        subprocess.run([build_dir / "bin/dump_logits", *files, "--device", "cpu"], check=True)
        return np.fromfile(tmp_path / "logits", np.float32).reshape(128, -1)[-1]

    assert 1 < last_logits(1).std() < 4
    assert not np.array_equal(last_logits(1), last_logits(2))


def test_uniform_routing_gives_no_expert_a_longer_router_row(varve, tmp_path):
    def spread(*flags):
        size = ["--arch", "qwen4exp", "--size", "tiny"]
        model = varve.path_from("synth", *size, *flags, "-o", tmp_path / f"{len(flags)}.gguf")
        routers = [t.data for t in gguf.GGUFReader(model).tensors if "ffn_gate_inp." in t.name]
        return np.log(np.linalg.norm(np.concatenate(routers), axis=1)).std()

    assert spread("--uniform-routing") < 0.12 < 0.15 < spread()


def test_greedy_answers_vary_and_mostly_end(varve, tiny_model):
    def answer(question):
        messages = [{"role": "user", "content": question}]
        body = json.dumps({"messages": messages, "temperature": 0, "max_tokens": 200}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{server.url}/v1/chat/completions", body, headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    with varve.serve(tiny_model(), "--device", "cpu") as server:
        answers = [answer(f"question {number} " * number) for number in range(1, 21)]
    lengths = [answer["usage"]["completion_tokens"] for answer in answers]
    assert len({json.dumps(answer["choices"]) for answer in answers}) >= 15
    assert sum(length < 200 for length in lengths) >= 10 and np.mean(lengths) > 10


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--arch", "gemma"], "varve runs llama, qwen2"),
        (["--arch", "llama", "--pack", "UD-Q4_K_XL"], "there is no pack 'UD-Q4_K_XL'"),
        (["--arch", "llama", "--mtp", "alone"], "llama has no MTP layer"),
    ],
)
def test_a_wrong_recipe_writes_nothing(varve, tmp_path, flags, cause):
    result = varve.run("synth", *flags, "--size", "tiny", "-o", tmp_path / "m.gguf", status=2)
    assert cause in result.stderr and list(tmp_path.iterdir()) == []
