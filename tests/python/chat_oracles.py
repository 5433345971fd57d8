"""Reference tokenizers and templates, and a way to give them to varve."""

import json
import random
import subprocess
import sys
import unicodedata
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from model_files import write_and_close

BOS, EOS = "<|begin_of_text|>", "<|endoftext|>"
CONTROL_TOKENS = [
    *("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|begin_of_text|>"),
    *("<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"),
]
TAG_TOKENS = [
    f"<{end}{tag}>" for tag in ("think", "tool_call", "tool_response") for end in ("", "/")
]

WORDS = r"""
    the quick brown Fox JUMPS over don't I'LL we've he'S 'd 'ſ x_y camelCase
    0 7 42 2026 3.14159 1,000,000 ٣٤٥ ½ Ⅷ ² { } (); -> == ... !? "q" \ / <b> </ <| |> # $5 — “a”
    naïve Straße привет 世界 こんにちは 한국어 مرحبا हिन्दी ภาษาไทย 🙂 👩‍👩‍👧 🇳🇴
"""
FRAGMENTS = [
    *WORDS.split(),
    *("e\u0301", "a\u0323\u0307", "q\u0307\u0323", "\u1112\u1161\u11ab", "\u212b", "\ufb01"),
    *(" ", " ", " ", "  ", "    ", "\n", "\n\n", "\r\n", "\r", "\t", " \n", "\n  ", "\x0b", "\x1c"),
    *("\x00", "\x04", "\x7f", "\x85", "\xa0", "\u180e", "\u2028", "\u3000", "\u200b", "\ufeff"),
]


@cache
def old_characters() -> list[str]:
    """Those whose class has long been settled, so that any version of Unicode agrees on them."""
    old = unicodedata.ucd_3_2_0
    return [
        character
        for character in map(chr, range(sys.maxunicode))
        if old.category(character) not in ("Cn", "Cs", "Co")
        and old.category(character) == unicodedata.category(character)
        and "CJK" not in old.name(character, "")
    ]


def varied_strings(count: int, seed: int) -> list[str]:
    """Slices of real source code and prose, mixes of awkward fragments, and random characters."""
    rng = random.Random(seed)
    source = Path(random.__file__).read_text() + Path(subprocess.__file__).read_text()

    def one() -> str:
        kind, length = rng.random(), rng.randrange(40)
        if kind < 0.25:
            start = rng.randrange(len(source))
            return source[start : start + 8 * length]
        odd_share = 0.5 if kind > 0.7 else 0.02
        return "".join(
            rng.choice(old_characters() if rng.random() < odd_share else FRAGMENTS)
            for _ in range(length)
        )

    return [one() for _ in range(count)]


def untrained(pre: str) -> Tokenizer:
    """With transformers' own pattern and normaliser for this value of tokenizer.ggml.pre."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=pre == "llama-bpe"))
    if pre == "gpt-2":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        return tokenizer
    from transformers.convert_slow_tokenizer import TikTokenConverter
    from transformers.models.qwen2 import tokenization_qwen2
    from transformers.models.qwen3_5 import tokenization_qwen3_5

    pattern = {
        "llama-bpe": TikTokenConverter().pattern,
        "qwen2": tokenization_qwen2.PRETOKENIZE_REGEX,
        "qwen35": tokenization_qwen3_5.PRETOKENIZE_REGEX,
    }[pre]
    if pre != "llama-bpe":
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(pattern), behavior="isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokenizer


@cache
def trained(pre: str) -> Tokenizer:
    """Learns merges across word boundaries too, so that a wrong cut changes the tokens."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=4000, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    learner.train_from_iterator(varied_strings(2000, seed=1), trainer)
    learnt = json.loads(learner.to_str())["model"]
    # Some tokens lose their merge, and only a tokenizer that takes whole words still finds them.
    merges = [tuple(pair) for rank, pair in enumerate(learnt["merges"]) if rank % 50 != 49]
    tokenizer = untrained(pre)
    tokenizer.model = models.BPE(learnt["vocab"], merges, ignore_merges=pre == "llama-bpe")
    tokenizer.add_special_tokens(CONTROL_TOKENS)
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in TAG_TOKENS])
    return tokenizer


def add_blank_model(writer: gguf.GGUFWriter, vocabulary: int) -> None:
    """One small layer of zeros, so that constraints and biases alone decide what it writes."""
    width = 32
    writer.add_context_length(1 << 17)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tensor("token_embd.weight", np.zeros((vocabulary, width), np.float32))
    for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
        writer.add_tensor(f"{name}.weight", np.zeros(width, np.float32))
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((width, width), np.float32))


def write_gguf(
    path: Path, tokenizer: Tokenizer, pre: str, template: str, runnable: bool = False
) -> Path:
    """A model file, which has no tensors unless it is `runnable`."""
    vocabulary = tokenizer.get_vocab()
    kinds = [gguf.TokenType.NORMAL] * len(vocabulary)
    for index, token in tokenizer.get_added_tokens_decoder().items():
        kinds[index] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(sorted(vocabulary, key=vocabulary.__getitem__))
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [" ".join(m) for m in json.loads(tokenizer.to_str())["model"]["merges"]]
    )
    writer.add_chat_template(template)
    if BOS in vocabulary and EOS in vocabulary:
        writer.add_bos_token_id(vocabulary[BOS])
        writer.add_eos_token_id(vocabulary[EOS])
    if runnable:
        add_blank_model(writer, len(vocabulary))
    write_and_close(writer)
    return path


def chat_tool(build_dir: Path, inputs: list[Any], *arguments: Any) -> list[Any]:
    """An answer for each input; see tests/tools/chat_tool.cpp."""
    result = subprocess.run(
        [build_dir / "bin" / "chat_tool", *arguments],
        input="".join(json.dumps(item) + "\n" for item in inputs),
        capture_output=True,
        text=True,
        timeout=600,
    )
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    return [json.loads(line) for line in result.stdout.split("\n")[:-1]]


def compile_template(source: str) -> Any:
    """As transformers does, but with chat_tool's clock."""
    from transformers.utils.chat_template_utils import _compile_jinja_template

    template = _compile_jinja_template(source)  # type: ignore[no-untyped-call]
    template.environment.globals["strftime_now"] = datetime(2026, 3, 14, 15, 9, 26).strftime
    return template
