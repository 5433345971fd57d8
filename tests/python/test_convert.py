"""`varve pull FOLDER`: safetensors to GGUF. The logits tests check what the weights compute."""

import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from checkpoints import CHATML, save_small_llama

QWEN2_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@pytest.fixture
def tensors(tmp_path):
    return save_small_llama(tmp_path)


def change(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def keys_of(path):
    return {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items()}


def split_by(pattern):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    spell = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
    return {"type": "Sequence", "pretokenizers": [split, spell]}


@pytest.mark.parametrize("pack", [None, "F32", "BF16", "Q8_0", "q4_0"])
def test_tensors_get_the_names_and_bytes_that_gguf_gives(varve, tmp_path, tensors, pack):
    path = varve.path_from("pull", tmp_path, *(["--pack", pack] if pack else []))
    converted = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    assert len(converted) == len(tensors)
    for name, values in tensors.items():
        tensor = converted[names.get_name(name, try_suffixes=[".weight"])]
        if "q_proj" in name or "k_proj" in name:
            values = values.reshape(-1, 2, 16, 64).swapaxes(1, 2).reshape(values.shape)
        wanted = "F32" if values.ndim == 1 else (pack or "F16").upper()
        if wanted == "Q4_0" and len(values) == 264:
            wanted = "Q8_0"
        assert tensor.tensor_type.name == wanted
        expected = gguf.quantize(values.astype(np.float32), tensor.tensor_type)
        assert tensor.data.tobytes() == expected.tobytes(), name


def test_the_tokenizer_and_the_defaults_come_along(varve, tmp_path, tensors):
    generation = {"eos_token_id": [257, 259], "temperature": 0.5, "top_k": 20}
    (tmp_path / "generation_config.json").write_text("\ufeff" + json.dumps(generation))
    path = varve.path_from("pull", tmp_path)
    keys = keys_of(path)
    added = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "[PAD261]"]
    assert keys["tokenizer.ggml.tokens"][256:262] == ["Ġt", *added]
    assert keys["tokenizer.ggml.token_type"][256:] == [1, 3, 3, 3, 4, 5, 5, 5]
    expected = {
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.merges": ["Ġ t"],
        "tokenizer.ggml.eos_token_id": 259,
        "tokenizer.ggml.eot_token_id": 257,
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": CHATML,
        "general.sampling.temp": 0.5,
        "general.sampling.top_k": 20,
    }
    assert {key: keys[key] for key in expected} == expected

    assert varve.run("pull", tmp_path).stderr == ""  # nothing is converted twice
    (tmp_path / "chat_template.jinja").write_text("newer")
    assert keys_of(varve.path_from("pull", tmp_path))["tokenizer.chat_template"] == "newer"


def test_qwens_and_llamas_tokenizers_are_recognised(varve, tmp_path, tensors):
    tokenizer = tmp_path / "tokenizer.json"
    change(tokenizer, pre_tokenizer=split_by(QWEN2_PATTERN), normalizer={"type": "NFC"})
    assert keys_of(varve.path_from("pull", tmp_path))["tokenizer.ggml.pre"] == "qwen2"

    pattern = QWEN2_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
    start = {"type": "TemplateProcessing", "single": [{"SpecialToken": {}}, {"Sequence": {}}]}
    change(tokenizer, pre_tokenizer=split_by(pattern), normalizer=None, post_processor=start)
    change(tmp_path / "tokenizer_config.json", bos_token={"content": "<|endoftext|>"})
    keys = keys_of(varve.path_from("pull", tmp_path))
    assert keys["tokenizer.ggml.pre"] == "llama-bpe"
    assert keys["tokenizer.ggml.add_bos_token"] and keys["tokenizer.ggml.bos_token_id"] == 257


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"model_type": "gemma"}, "'gemma' is not supported"),
        ("config.json", {"hidden_size": "64"}, "'hidden_size' must be a whole number"),
        ("config.json", {"num_attention_heads": 0}, "'num_attention_heads' must be a whole number"),
        ("config.json", {"intermediate_size": None}, "'intermediate_size' is required"),
        ("config.json", {"intermediate_size": 128}, "calls for 128 rows, not 96"),
        ("config.json", {"num_hidden_layers": 2}, "holds tensor 'layers.1."),
        ("config.json", {"vocab_size": 260}, "'<think>' has no id below vocab_size"),
        ("config.json", {"rope_scaling": {"type": "dynamic"}}, "'dynamic' is not supported"),
        ("config.json", {"quantization_config": {}}, "unquantised"),
        ("tokenizer.json", {"pre_tokenizer": split_by(r"\w+")}, "its pre-tokenizer is not"),
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "its normalizer"),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, "only byte-level BPE"),
    ],
)
def test_what_cannot_be_expressed_is_refused(varve, tmp_path, tensors, file, changes, cause):
    change(tmp_path / file, **changes)
    assert cause in varve.run("pull", tmp_path, status=2).stderr


def test_damaged_files_are_named(varve, tmp_path, tensors):
    def refusal():
        return varve.run("pull", tmp_path, status=2).stderr

    bias = "model.layers.0.self_attn.q_proj.bias"
    extra = tmp_path / "model-extra.safetensors"
    save_file({bias: np.zeros(64, np.float16)}, extra)
    assert "no place for tensor 'layers.0.self_attn.q_proj.bias'" in refusal()
    extra.write_bytes(extra.read_bytes()[:-2])
    assert f"{extra}: tensor '{bias}': the file is truncated" in refusal()
    extra.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "Git LFS pointer" in refusal()
    (tmp_path / "config.json").write_text("[" * 100_000)
    assert "config.json: the JSON is nested more than 64 deep" in refusal()
    (tmp_path / "config.json").write_text('{"model_type": ')
    assert "config.json: malformed JSON" in refusal()
