"""The picture encoder, and the logits after pictures, against transformers on tiny models."""

import io
import re
import subprocess
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from PIL import ExifTags, Image, ImageOps
from tokenizers import Tokenizer
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil
from transformers.models.qwen4_exp import modeling_qwen4_exp

from checkpoints import save_tokenizer
from drawing import data_url, draw, file_of, question
from harness import TIMEOUT_S
from model_files import write_and_close
from serving import client
from tiny_models import CONFIGS, DENSE, randomise

MARKERS = START, END, PAD = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>"]
MOST_TOKENS = 100
# Heads of 72, as in the published encoders.
VISION = {
    "depth": 2,
    "hidden_size": 144,
    "num_heads": 2,
    "intermediate_size": 208,
    "num_position_embeddings": 49,
    "out_hidden_size": DENSE["hidden_size"],
}
# From the checkpoint's names to llama.cpp's.
NAMES = {
    "patch_embed.proj": "v.patch_embd",
    "pos_embed": "v.position_embd",
    "blocks": "v.blk",
    "norm1": "ln1",
    "norm2": "ln2",
    "attn.qkv": "attn_qkv",
    "attn.proj": "attn_out",
    "mlp.linear_fc1": "ffn_up",
    "mlp.linear_fc2": "ffn_down",
    "merger.norm": "v.post_ln",
    "merger.linear_fc1": "mm.0",
    "merger.linear_fc2": "mm.2",
}
PROCESSOR = Qwen2VLImageProcessorPil(
    patch_size=16,
    image_mean=[0.5] * 3,
    image_std=[0.5] * 3,
    size={"shortest_edge": 64 * 32 * 32, "longest_edge": MOST_TOKENS * 32 * 32},
)


def write_mmproj(tower, path):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_projector_type(gguf.VisionProjectorType.QWEN3VL)
    writer.add_vision_block_count(VISION["depth"])
    writer.add_vision_embedding_length(VISION["hidden_size"])
    writer.add_vision_head_count(VISION["num_heads"])
    writer.add_vision_feed_forward_length(VISION["intermediate_size"])
    writer.add_vision_projection_dim(VISION["out_hidden_size"])
    writer.add_vision_patch_size(16)
    writer.add_vision_image_size(7 * 16)
    writer.add_vision_spatial_merge_size(2)
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    for source, tensor in tower.state_dict().items():
        name = re.sub("|".join(NAMES), lambda match: NAMES[match[0]], source)
        if tensor.ndim == 5:
            writer.add_tensor(name + ".1", tensor[:, :, 1].contiguous().numpy())
        writer.add_tensor(name, (tensor[:, :, 0] if tensor.ndim == 5 else tensor).numpy().copy())
    write_and_close(writer)


@dataclass
class Reference:
    model: torch.nn.Module
    tokenizer: Tokenizer
    path: Path
    mmproj: Path

    @torch.no_grad()
    def embeddings(self, picture):
        seen = PROCESSOR([picture], return_tensors="pt")
        return self.model.model.visual(seen.pixel_values, seen.image_grid_thw).pooler_output.numpy()

    @torch.no_grad()
    def greedy_logprobs(self, parts, steps):
        """The prompt's length, and the 20 largest logprobs at each step."""
        seen = PROCESSOR([part for part in parts if not isinstance(part, str)], return_tensors="pt")
        counts = iter(seen.image_grid_thw.prod(dim=1) // 4)
        text = "".join(
            part if isinstance(part, str) else START + PAD * next(counts) + END for part in parts
        )
        prompt = f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant\n"
        tokens = self.tokenizer.encode(prompt).ids
        length, rows = len(tokens), []
        stable = partial(modeling_qwen4_exp.select_topk_indices, deterministic=True)
        for _ in range(steps):
            ids = torch.tensor([tokens])
            kinds = (ids == self.tokenizer.token_to_id(PAD)).int()
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(modeling_qwen4_exp, "select_topk_indices", stable)
                logits = self.model(ids, mm_token_type_ids=kinds, use_cache=False, **seen).logits
            best = logits[0, -1].log_softmax(dim=0).topk(20)
            rows.append(best.values.numpy())
            tokens.append(best.indices[0].item())
        return length, np.array(rows)


@torch.no_grad()
def make_reference(varve, arch, folder):
    torch.manual_seed(1)
    save_tokenizer(folder, *MARKERS)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    text_config, settings = CONFIGS[arch]
    config = getattr(transformers, text_config.replace("Text", ""))(
        text_config=settings,
        vision_config=VISION,
        tie_word_embeddings=settings.get("tie_word_embeddings", False),
        vision_start_token_id=tokenizer.token_to_id(START),
        vision_end_token_id=tokenizer.token_to_id(END),
        image_token_id=tokenizer.token_to_id(PAD),
    )
    model = transformers.AutoModelForImageTextToText.from_config(
        config, attn_implementation="eager"
    ).eval()
    randomise(model)
    model.model.visual.patch_embed.proj.weight.mul_(0.05)
    model.save_pretrained(folder)
    write_mmproj(model.model.visual, folder / "mmproj.gguf")
    return Reference(model, tokenizer, varve.path_from("pull", folder), folder / "mmproj.gguf")


@pytest.fixture(scope="module")
def reference(varve, tmp_path_factory):
    return cache(lambda arch: make_reference(varve, arch, tmp_path_factory.mktemp(arch)))


@pytest.fixture(params=["cpu", "cuda"])
def device(request, embed):
    if request.param != "cpu":
        embed(file_of(draw(8, 8)), request.param)
    return request.param


@pytest.fixture
def embed(reference, build_dir, tmp_path):
    def embed(file, device="cpu"):
        subject = reference("qwen4exp")
        (tmp_path / "url").write_text(data_url(file))
        command = [build_dir / "bin/dump_picture", subject.path, tmp_path / "url", tmp_path / "out"]
        flags = ["--mmproj", subject.mmproj, "--max-picture-tokens", MOST_TOKENS]
        result = subprocess.run(
            list(map(str, [*command, *flags, "--device", device])),
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        if re.search("built without|no usable GPU|driver is missing", result.stderr):
            pytest.skip(result.stderr.strip())
        assert result.returncode == 0, result.stderr
        return np.fromfile(tmp_path / "out", np.float32).reshape(-1, DENSE["hidden_size"])

    return embed


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    print(f"relative error: {error:.1e}")
    return error


def test_the_encoder_matches_transformers(reference, embed, device):
    picture = draw(11 * 32, 7 * 32)
    expected = reference("qwen4exp").embeddings(picture)
    assert relative_error(embed(file_of(picture), device), expected) < 1e-4


@pytest.mark.parametrize(
    ("kind", "width", "height"),
    [("PNG", 1000, 700), ("PNG", 33, 90), ("JPEG", 301, 250), ("GIF", 400, 175), ("WEBP", 50, 50)],
)
def test_files_are_decoded_and_scaled_as_the_processor_does(reference, embed, kind, width, height):
    file = file_of(draw(width, height), kind)
    expected = reference("qwen4exp").embeddings(Image.open(io.BytesIO(file)).convert("RGB"))
    assert relative_error(embed(file), expected) < 1e-2


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("orientation", range(10))
def test_a_photo_is_turned_upright(embed, orientation, byte_order):
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({ExifTags.Base.Make: "a camera", ExifTags.Base.Orientation: orientation})
    photo = file_of(draw(301, 250), "JPEG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(photo)))
    assert relative_error(embed(photo), embed(file_of(upright))) < 1e-2


@pytest.mark.parametrize(
    "tiff", [b"", b"MM\0*\xff\xff\xff\xff", b"II*\0\x08\0\0\0\xff\xff\x12\x01"]
)
def test_damaged_exif_data_is_passed_over(embed, tiff):
    damaged = file_of(draw(90, 33), "JPEG", exif=b"Exif\0\0" + tiff)
    assert (embed(damaged) == embed(file_of(draw(90, 33), "JPEG"))).all()


def test_what_is_transparent_is_white(embed):
    white = file_of(Image.new("RGB", (9, 9), "white"))
    assert (embed(file_of(Image.new("RGBA", (9, 9), (9, 0, 0, 0)))) == embed(white)).all()


PARTS = ["Compare", draw(11 * 32, 7 * 32), "with this", draw(5 * 32, 13 * 32, 2), "in a word."]


def ask_for_logprobs(server, steps):
    parts = [part if isinstance(part, str) else data_url(file_of(part)) for part in PARTS]
    return client(server).chat.completions.create(
        model="any",
        messages=question(*parts),
        temperature=0,
        max_tokens=steps,
        logprobs=True,
        top_logprobs=20,
    )


@pytest.mark.parametrize("arch", ["qwen35", "qwen4exp"])
def test_the_logits_after_pictures_match_transformers(varve, reference, device, arch):
    subject = reference(arch)
    length, expected = subject.greedy_logprobs(PARTS, 5)
    flags = ["--mmproj", subject.mmproj, "--max-picture-tokens", MOST_TOKENS, "--vision", "gpu"]
    flags += ["--device", device, "--kv", "fp32", "--prefill", 37, "--max-context", 512]
    with varve.serve(subject.path, *flags) as server:
        answer = ask_for_logprobs(server, 5)
    assert answer.usage.prompt_tokens == length
    scores = answer.choices[0].logprobs.content
    logprobs = np.array([[other.logprob for other in score.top_logprobs] for score in scores])
    assert relative_error(logprobs, expected) < 1e-4
