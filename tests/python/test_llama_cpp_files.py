"""Files that llama.cpp's own converter and quantiser write, of every architecture."""

import pydoc_data.topics
import shutil
from functools import cache

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import llama_cpp
from checkpoints import save_tokenizer
from tiny_models import ARCHITECTURES, LENGTH, logits_by_transformers, random_model, random_tokens

# Rows of 256 weights take every quantised type.
WIDE = {
    "hidden_size": 256,
    "intermediate_size": 256,
    "max_position_embeddings": 256,
    "num_experts": 6,
    "num_local_experts": 6,
    "moe_intermediate_size": 256,
    "shared_expert_intermediate_size": 256,
    "linear_num_value_heads": 8,
    "ple_embed_dim": 256,
}


def add_mtp_layer(folder, config):
    """The converter insists on one. It is a copy of the last layer, and no logit depends on it."""
    tensors = load_file(folder / "model.safetensors")
    last = f"layers.{config.num_hidden_layers - 1}."
    width, streams = config.hidden_size, getattr(config, "hc_count", 1)
    shapes = {"pre_fc_norm_embedding": [width], "pre_fc_norm_hidden": [streams * width]}
    if streams > 1:
        shapes |= {"fc_embedding": [width, width], "fc_hidden": [width, width]}
    else:
        shapes |= {"fc": [width, 2 * width], "norm": [width]}
    added = {f"{name}.weight": torch.randn(shape) / 16 for name, shape in shapes.items()}
    for name, values in tensors.items():
        for part, new in {last: "layers.0.", "hyper_connection_mixer.": None}.items():
            if part in name:
                added[(new or part) + name.partition(part)[2]] = values.clone()
    tensors |= {f"mtp.{name}": values.bfloat16() for name, values in added.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


@pytest.fixture(scope="module")
def converted(llama_cpp_source, tmp_path_factory):
    """For each architecture, the converter's file and transformers' logits for random_tokens()."""
    root, expected = tmp_path_factory.mktemp("converted"), {}
    for arch in ARCHITECTURES:
        # Published checkpoints are in BF16, which the converter keeps.
        model = random_model(
            arch, WIDE | {"tie_word_embeddings": arch == "granitemoe"}, most_layers=4
        )
        for parameter in model.parameters():
            parameter.data = parameter.data.bfloat16().float()
        expected[arch] = logits_by_transformers(model, random_tokens())
        model.bfloat16().save_pretrained(root / arch)
        save_tokenizer(root / arch)
        if hasattr(model.config, "linear_num_key_heads"):
            add_mtp_layer(root / arch, model.config)
    llama_cpp.convert(llama_cpp_source, [root / arch for arch in ARCHITECTURES])
    return {arch: (root / f"{arch}.gguf", expected[arch]) for arch in ARCHITECTURES}


def log_softmax(logits):
    return torch.log_softmax(torch.from_numpy(logits), -1).numpy()


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_converted_file_matches_transformers(converted, logits_of, arch):
    model, expected = converted[arch]
    # A GPU multiplies longer chunks of BF16 weights in half precision.
    logits = logits_of(model, random_tokens(), "--kv", "fp32", "--prefill", 23, "--decode-from", 91)
    worst = np.abs(log_softmax(logits) - log_softmax(expected)).max()
    print(f"the worst log-probability is off by {worst:.1e}")
    assert worst < 1e-3


def test_the_converter_still_merges_tensors_and_writes_zero_ratios(converted):
    """Otherwise the test above would not cover them."""
    reader = gguf.GGUFReader(converted["qwen4exp"][0])
    assert reader.fields["qwen4exp.attention.compress_ratios"].contents()[3] == 0
    merged = [
        "0.attn_qkv_gate",
        "0.ssm_beta_alpha",
        "0.hc_attn_down_inject",
        "4.hc_ffn_down_inject",
    ]
    assert {f"blk.{name}.weight" for name in merged} <= {tensor.name for tensor in reader.tensors}


def with_true_ratios(model, path):
    """llama.cpp aborts on the zeros that its own converter writes."""
    reader = gguf.GGUFReader(shutil.copy(model, path), "r+")
    if field := reader.get_field("qwen4exp.attention.compress_ratios"):
        field.parts[field.data[3]][0] = 4
        reader.data.flush()
    return path


@pytest.fixture(scope="module")
def importance(converted, llama_cpp_programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("importance")
    (folder / "text").write_text(pydoc_data.topics.topics["execmodel"][:2000])

    @cache
    def measure(arch):
        model = with_true_ratios(converted[arch][0], folder / "mended.gguf")
        return llama_cpp.measure_importance(
            llama_cpp_programs, model, folder / "text", folder / f"{arch}.gguf"
        )

    return measure


@pytest.mark.parametrize(
    "kind", ["Q4_K_M", "Q4_0", "Q2_K", "IQ4_XS", "IQ3_XXS", "IQ2_XS", "IQ1_S", "MXFP4_MOE"]
)
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_quantised_file_agrees_with_llama_cpp(
    converted, importance, llama_cpp_programs, logits_of, tmp_path, arch, kind
):
    model = llama_cpp.quantise(
        llama_cpp_programs, converted[arch][0], kind, importance(arch), tmp_path / "model.gguf"
    )
    tokens, ends = random_tokens().tolist(), range(4, LENGTH, 5)
    mended = with_true_ratios(model, tmp_path / "mended.gguf")
    theirs = llama_cpp.top_log_probabilities(llama_cpp_programs, mended, [tokens[:n] for n in ends])
    ours = log_softmax(logits_of(model, tokens, "--prefill", 48, "--decode-from", 96))
    errors = [
        np.mean([abs(ours[end - 1, token] - value) for token, value in top.items()])
        / ours[end - 1].std()
        for end, top in zip(ends, theirs, strict=True)
    ]
    # As a share of the logits' standard deviation.
    # Each side rounds activations in its own way, which now and then changes a choice of experts.
    print(f"log-probabilities differ by {np.median(errors):.3f}, at worst {max(errors):.3f}")
    assert np.median(errors) < 0.08
