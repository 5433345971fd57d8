"""Token ids against Hugging Face tokenizers."""

import pytest
from tokenizers import Tokenizer

from chat_oracles import chat_tool, trained, varied_strings, write_gguf
from checkpoints import CHATML

# Quadratic work on any of these would take minutes to hours.
LONG_RUNS = [run * (300_000 // len(run)) for run in ("a", " ", "\n ", "7", "é", "\u0301\u0323")]


@pytest.fixture(scope="module")
def strings():
    return varied_strings(10_000, seed=2) + LONG_RUNS


def check(build_dir, model, reference, strings):
    expected = reference.encode_batch_fast(strings, add_special_tokens=False)
    actual = chat_tool(build_dir, strings, model)
    wrong = [s for s, e, a in zip(strings, expected, actual, strict=True) if e.ids != a]
    assert not wrong, f"{len(wrong)} differ; the shortest is {min(wrong, key=len)[:200]!a}"


@pytest.mark.parametrize("pre", ["gpt-2", "llama-bpe", "qwen2", "qwen35"])
def test_trained_tokenizer(build_dir, tmp_path, strings, pre):
    model = write_gguf(tmp_path / "model.gguf", trained(pre), pre, CHATML)
    check(build_dir, model, trained(pre), strings)


@pytest.mark.parametrize(
    ("pre", "like"), [("smaug-bpe", "llama-bpe"), ("deepseek-r1-qwen", "qwen2")]
)
def test_names_that_the_converter_gives_fine_tunes(build_dir, tmp_path, strings, pre, like):
    reference = Tokenizer.from_str(trained(like).to_str())
    reference.model.ignore_merges = False
    model = write_gguf(tmp_path / "model.gguf", reference, pre, CHATML)
    check(build_dir, model, reference, strings[:2000])


def test_smollm2(build_dir, smol_checkpoint, smol_model, strings):
    reference = Tokenizer.from_file(str(smol_checkpoint / "tokenizer.json"))
    check(build_dir, smol_model(), reference, strings)


def test_granite(build_dir, tmp_path, granite_tokenizer, strings):
    """llama.cpp's converter calls its pre-tokenizer refact."""
    reference = granite_tokenizer.backend_tokenizer
    model = write_gguf(tmp_path / "model.gguf", reference, "refact", CHATML)
    check(build_dir, model, reference, strings)


def test_unknown_pre_tokenizer_is_named(build_dir, tmp_path):
    model = write_gguf(tmp_path / "model.gguf", trained("gpt-2"), "tekken", CHATML)
    with pytest.raises(RuntimeError, match="'tekken' is not one of"):
        chat_tool(build_dir, ["hello"], model)
