"""Models in the other forms that their files take, and with metadata that is wrong."""

import gguf
import numpy as np
import pytest

import llama_cpp
from model_files import rewrite
from tiny_models import ARCHITECTURES


@pytest.fixture
def logits_of(dump_logits):
    return lambda model, *flags: dump_logits(model, range(50), "--device", "cpu", *flags).tobytes()


def test_fused_gate_and_up_experts_give_the_same_logits(tiny_model, logits_of, tmp_path):
    def fuse(tensors):
        for layer in range(4):
            parts = [tensors.pop(f"blk.{layer}.ffn_{part}_exps.weight") for part in ("gate", "up")]
            tensors[f"blk.{layer}.ffn_gate_up_exps.weight"] = np.concatenate(parts, axis=1)

    model = tiny_model("qwen35moe")
    assert logits_of(rewrite(model, tmp_path / "fused.gguf", {}, fuse)) == logits_of(model)


@pytest.mark.parametrize("arch", ["qwen35", "qwen4exp"])
def test_merged_tensors_give_the_same_logits(varve, logits_of, tmp_path, arch):
    flags = ["synth", "--arch", arch, "--size", "tiny", "--pack", "F32", "--mtp", "included"]
    merged = varve.path_from(*flags, "--merged", "-o", tmp_path / "merged.gguf")
    assert "blk.0.attn_qkv_gate.weight" in [t.name for t in gguf.GGUFReader(merged).tensors]
    assert logits_of(merged) == logits_of(varve.path_from(*flags, "-o", tmp_path / "apart.gguf"))


def test_fused_queries_keys_and_values_give_the_same_logits(tiny_model, logits_of, tmp_path):
    def fuse(tensors):
        for name in ("blk.0.attn_{}.weight", "blk.0.attn_{}.bias", "blk.1.attn_{}.weight"):
            parts = [tensors.pop(name.format(part)) for part in "qkv"]
            tensors[name.format("qkv")] = np.concatenate(parts)

    model = tiny_model("qwen2")
    assert logits_of(rewrite(model, tmp_path / "fused.gguf", {}, fuse)) == logits_of(model)


def test_early_files_of_qwen3_next_give_the_same_logits(tiny_model, logits_of, tmp_path):
    def group_by_key_head(tensors):
        for layer in range(3):
            parts = np.split(tensors.pop(f"blk.{layer}.attn_qkv.weight"), [64, 128])
            parts.append(tensors.pop(f"blk.{layer}.attn_gate.weight"))
            grouped = np.concatenate([part.reshape(2, -1, 64) for part in parts], axis=1)
            tensors[f"blk.{layer}.ssm_in.weight"] = grouped.reshape(-1, 64)

    model = tiny_model("qwen3next")
    early = rewrite(model, tmp_path / "early.gguf", {}, group_by_key_head)
    assert logits_of(early) == logits_of(model)


def test_a_compress_ratio_of_zero_means_four(tiny_model, logits_of, tmp_path):
    def with_ratio(ratio):
        keys = {"attention.compress_ratios": [0, 0, 0, ratio]}
        return logits_of(rewrite(tiny_model("qwen4exp"), tmp_path / f"{ratio}.gguf", keys))

    assert with_ratio(0) == with_ratio(4) != with_ratio(2)


@pytest.fixture(scope="module")
def mixed(tiny_model, llama_cpp_source):
    models = {arch: tiny_model(arch, "MIXED", seed) for seed, arch in enumerate(ARCHITECTURES)}
    llama_cpp.dequantise(llama_cpp_source, models.values())
    return models


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_any_type_in_any_tensor(mixed, dump_logits, device, arch):
    """Beside the same weights in F32, as llama.cpp decodes them."""
    model, plain = mixed[arch], f"{mixed[arch]}.f32"
    flags = ["--prefill", 40, "--decode-from", 80, "--device"]
    logits = dump_logits(model, range(100), *flags, device).reshape(100, -1)
    expected = dump_logits(plain, range(100), *flags, "cpu").reshape(100, -1)
    errors = np.linalg.norm(logits - expected, axis=1) / np.linalg.norm(expected, axis=1)
    print(f"relative error: median {np.median(errors):.3f}, worst {errors.max():.3f}")
    assert np.median(errors) < 0.1


@pytest.mark.parametrize("arch", ["qwen3next", "qwen35moe", "qwen4exp"])
def test_a_drafting_layer_in_the_file_changes_nothing(varve, logits_of, tmp_path, arch):
    flags = ["--arch", arch, "--size", "tiny", "--pack", "F32", "--mtp", "included"]
    model = varve.path_from("synth", *flags, "-o", tmp_path / "mtp.gguf")
    assert logits_of(model) == logits_of(model, "--mtp", "off")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"expert_used_count": 17}, "expert_used_count is 17; it must be from 1 to 16"),
        ({"expert_count": 32}, "tensor blk.0.ffn_gate_inp.weight is 64 x 16"),
        ({"ssm.state_size": 48}, "ssm.state_size is 48, not a power of two"),
        ({"attention.compress_ratios": [0, 0, 0, 3]}, "blocks of 3"),
        ({"attention.compress_ratios": [0, 0, 2, 4]}, "blocks of several sizes"),
        ({"attention.value_length": 64}, "keys and values of different sizes"),
        ({"ple.head_offsets": [0, 101, 204, 500]}, "is 32 x 512; the metadata calls for 32 x 609"),
        ({"attention.compress_ratios": [0, 4]}, "compress_ratios must be 4 numbers"),
        ({"attention.indexer.top_k": 2}, "budget is less than a block"),
        ({"ple.ngram_size": 1}, "n-grams of one token"),
        ({"ple.head_vocab_sizes": [101, 0, 107, 109]}, "n-gram head that is empty"),
        ({"ple.head_offsets": [0, 101, 204, 10**12]}, "head_offsets must be 4 numbers"),
    ],
)
def test_wrong_metadata_is_named(varve, tiny_model, tmp_path, keys, cause):
    model = rewrite(tiny_model("qwen4exp"), tmp_path / "wrong.gguf", keys)
    assert cause in varve.run("doctor", model, "--device", "cpu", status=2).stderr


def test_a_file_without_its_ngram_table_is_explained(varve, tiny_model, tmp_path):
    def drop(tensors):
        del tensors["per_layer_token_embd.weight"]

    model = rewrite(tiny_model("qwen4exp"), tmp_path / "no-ple.gguf", {}, drop)
    assert "without --no-ple" in varve.run("doctor", model, "--device", "cpu", status=2).stderr


def test_what_a_gpu_cannot_run_is_refused_before_the_engine_is_ready(varve, tiny_model, tmp_path):
    def widen(tensors):
        for name in tensors:
            if "ffn" in name and "norm" not in name:
                tensors[name] = np.zeros((64, 65536) if "down" in name else (65536, 64), np.float32)
        q8_0 = gguf.GGMLQuantizationType.Q8_0
        tensors["blk.1.ffn_down.weight"] = (np.zeros((64, 65536 // 32 * 34), np.uint8), q8_0)

    wide = rewrite(tiny_model("llama"), tmp_path / "w.gguf", {"feed_forward_length": 65536}, widen)
    cause = "layer 1: the GPU cannot run matmul: rows of 65536 Q8_0 weights need"
    assert (
        cause in varve.run("serve", wide, "--device=sim:rtx-5070", "--port=0", status=None).stderr
    )
    varve.run("doctor", wide, "--device", "cpu")
