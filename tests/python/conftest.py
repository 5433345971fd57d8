"""Fixtures that all Python tests share. See harness.py for `Varve` and `Server`."""

import os
import re
import subprocess
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pytest

import llama_cpp
from harness import TIMEOUT_S, Varve

ROOT = Path(__file__).resolve().parents[2]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def pytest_addoption(parser: pytest.Parser) -> None:
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser.addoption("--build-dir", type=Path, default=ROOT / "build", help="holds varve and bin/")
    parser.addoption(
        "--model-cache",
        type=Path,
        default=cache_home / "varve-tests",
        help="keeps downloaded models between runs",
    )
    parser.addoption("--large-models", action="store_true", help="also downloads Granite (2.7 GB)")
    parser.addoption("--llama-cpp", type=Path, help="a folder of llama.cpp's programs, to compare")
    parser.addoption("--claude-code", type=Path, help="Claude Code's program, to run a session")
    parser.addoption(
        "--add-to-lists", action="store_true", help="lets test_interface.py list what is new"
    )


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if {
            "smol_model",
            "smol_checkpoint",
            "llama_cpp_source",
            "granite",
            "granite_tokenizer",
        } & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.hub)


@pytest.fixture(scope="session")
def build_dir(pytestconfig: pytest.Config) -> Path:
    """Test tools are in its bin/."""
    return Path(pytestconfig.getoption("--build-dir")).resolve()


@pytest.fixture(scope="session")
def varve(build_dir: Path, tmp_path_factory: pytest.TempPathFactory) -> Varve:
    return Varve(build_dir / "varve", tmp_path_factory.mktemp("varve"))


@pytest.fixture(scope="session")
def tiny_model(varve: Varve, tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """tiny_model("qwen3", pack="Q8_0", seed=2). Tests share the file, and must not change it."""

    @cache
    def synthesise(arch: str = "qwen3", pack: str = "F32", seed: int = 1) -> Path:
        path = tmp_path_factory.mktemp("model") / f"tiny-{arch}.gguf"
        flags = ["--arch", arch, "--size", "tiny", "--pack", pack, "--seed", seed]
        return varve.path_from("synth", *flags, "-o", path)

    return synthesise


@pytest.fixture(scope="session")
def dump_logits(build_dir: Path, tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Any]:
    """dump_logits(model, tokens, *flags) is the logits at every position, as one flat array."""
    import numpy as np

    folder = tmp_path_factory.mktemp("logits")

    def run(model: Path, tokens: Any, *flags: object) -> Any:
        np.asarray(tokens, np.int32).tofile(folder / "tokens")
        command = [build_dir / "bin/dump_logits", model, folder / "tokens", folder / "logits"]
        result = subprocess.run(
            list(map(str, [*command, *flags])), capture_output=True, text=True, timeout=TIMEOUT_S
        )
        if result.returncode and re.search("built without|no usable GPU|driver is", result.stderr):
            pytest.skip(result.stderr.strip())
        assert result.returncode == 0, result.stderr
        return np.fromfile(folder / "logits", np.float32)

    return run


@pytest.fixture(params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest, dump_logits: Any, tiny_model: Any) -> str:
    dump_logits(tiny_model(), [1], "--device", request.param)  # skips if there is none
    return request.param


@pytest.fixture
def logits_of(dump_logits: Any, device: str) -> Callable[..., Any]:
    """logits_of(model, tokens, *flags) has a row for each token. The test runs on each device."""

    def run(model: Path, tokens: Any, *flags: object) -> Any:
        return dump_logits(model, tokens, "--device", device, *flags).reshape(len(tokens), -1)

    return run


@pytest.fixture(scope="session")
def llama_cpp_source(pytestconfig: pytest.Config) -> Path:
    return llama_cpp.source(pytestconfig.getoption("--model-cache"))


@pytest.fixture(scope="session")
def llama_cpp_programs(pytestconfig: pytest.Config) -> Path:
    return pytestconfig.getoption("--llama-cpp") or pytest.skip("needs --llama-cpp FOLDER")


@pytest.fixture(scope="session")
def hollow(varve: Varve, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Flash-Next at full size, without weights."""
    path = tmp_path_factory.mktemp("hollow") / "flash.gguf"
    return varve.path_from("synth", "--arch", "qwen4exp", "--size", "full", "--hollow", "-o", path)


@pytest.fixture(scope="session")
def tiny_encoder(varve: Varve, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """For tiny_model("qwen4exp"). A token is 8 x 8 pixels."""
    path = tmp_path_factory.mktemp("encoder") / "mmproj.gguf"
    return varve.path_from("synth", "--arch=qwen4exp", "--size=tiny", "--mmproj", "-o", path)


@pytest.fixture(scope="session")
def smol_checkpoint() -> Path:
    """The folder of SmolLM2-135M-Instruct as published, for transformers and tokenizers."""
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMOL, allow_patterns=["*.json", "model.safetensors"]))


@pytest.fixture(scope="session")
def smol_model(varve: Varve, pytestconfig: pytest.Config) -> Callable[..., Path]:
    """smol_model() is SmolLM2-135M-Instruct as GGUF in BF16; smol_model("Q8_0") is quantised."""
    state = pytestconfig.getoption("--model-cache")

    @cache
    def pull(pack: str = "BF16") -> Path:
        return varve.path_from("pull", SMOL, "--pack", pack, "--state-dir", state)

    return pull


@pytest.fixture(scope="session")
def granite_tokenizer() -> Any:
    """With its chat template, as transformers loads it."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained("ibm-granite/granite-3.1-1b-a400m-instruct")
