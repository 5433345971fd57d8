"""Logits against transformers: a tiny random model of each architecture, and a real one."""

import pydoc_data.topics
from functools import cache, partial

import numpy as np
import pytest
import torch
import transformers

from checkpoints import save_tokenizer
from tiny_models import CONFIGS, LENGTH, logits_by_transformers, random_model, random_tokens


@pytest.fixture(scope="module")
def reference(varve, tmp_path_factory):
    """reference(arch) is a converted model, some tokens, and transformers' logits for them."""

    @cache
    def make(arch):
        model, tokens = random_model(arch), random_tokens()
        folder = tmp_path_factory.mktemp(arch)
        model.save_pretrained(folder)
        save_tokenizer(folder)
        return varve.path_from("pull", folder), tokens, logits_by_transformers(model, tokens)

    return make


@pytest.mark.parametrize("decode_from", [0, 91, LENGTH], ids=["decode", "both", "prefill"])
@pytest.mark.parametrize("arch", CONFIGS)
def test_tiny_models_match_transformers(reference, logits_of, device, arch, decode_from):
    model, tokens, expected = reference(arch)
    logits = logits_of(model, tokens, "--kv", "fp32", "--prefill", 37, "--decode-from", decode_from)
    errors = np.abs(logits - expected).max(axis=1) / np.abs(expected).max(axis=1)
    print(f"relative error: median {np.median(errors):.1e}, worst {errors.max():.1e}")
    assert errors.max() < 1e-4, f"at position {errors.argmax()}"


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("arch", CONFIGS)
def test_chunks_and_threads_change_no_bit(reference, logits_of, arch):
    model, tokens, _ = reference(arch)
    whole = logits_of(model, tokens, "--pool-workers", 1)
    pieces = logits_of(model, tokens, "--pool-workers", 3, "--prefill", 7, "--decode-from", 100)
    assert whole.tobytes() == pieces.tobytes()


def test_rope_options_do_what_a_files_keys_do(reference, logits_of):
    plain, tokens, _ = reference("qwen4exp")
    stretched, _, _ = reference("qwen4exp-yarn")
    with_yarn, without = logits_of(stretched, tokens), logits_of(plain, tokens)
    assert not np.allclose(with_yarn, without, atol=0.01)
    assert np.array_equal(logits_of(plain, tokens, "--rope-scale", 4), with_yarn)
    assert np.array_equal(logits_of(stretched, tokens, "--rope-scaling", "none"), without)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("kv", ["fp16", "int8"])
@pytest.mark.parametrize("chunk", [7, 37])
def test_streaming_kv_changes_no_bit(reference, logits_of, kv, chunk):
    model, tokens, _ = reference("qwen4exp")
    run = partial(logits_of, model, tokens, "--kv", kv, "--prefill", chunk, "--decode-from", 60)
    expected = run("--kv-resident", 0).tobytes()
    for resident in (16, 144):
        assert run("--kv-resident", resident).tobytes() == expected


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("pack", ["F32", "Q8_0", "Q2_0", "IQ2_XS", "MIXED"])
@pytest.mark.parametrize("arch", ["qwen4exp", "qwen3moe"])
def test_where_experts_are_changes_no_bit(tiny_model, logits_of, arch, pack):
    model = tiny_model(arch, pack)
    tokens = np.random.default_rng(1).integers(256, size=LENGTH)
    run = partial(logits_of, model, tokens, "--prefill", 64, "--decode-from", 70)
    expected = run().tobytes()
    for cache_size, share in [(0, 0), (0, 1), (0, 0.5), (9, 0.3), (9, "auto")]:
        assert run("--expert-cache", cache_size, "--pcie-frac", share).tobytes() == expected


@torch.no_grad()
def top_tokens_by_transformers(checkpoint):
    text = pydoc_data.topics.topics["execmodel"]  # prose that comes with Python
    tokens = transformers.AutoTokenizer.from_pretrained(checkpoint)(text).input_ids[:1000]
    assert len(tokens) == 1000
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    return tokens, model(torch.tensor([tokens])).logits[0].argmax(dim=1).numpy()


def test_a_real_model_has_the_same_top_tokens(smol_model, smol_checkpoint, logits_of):
    tokens, expected = top_tokens_by_transformers(smol_checkpoint)
    logits = logits_of(smol_model(), tokens, "--decode-from", 960)
    agreement = np.mean(logits.argmax(axis=1) == expected)
    print(f"the top token agrees at {agreement:.1%} of positions")
    assert agreement >= 0.99
