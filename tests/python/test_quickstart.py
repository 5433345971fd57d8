"""ci/quickstart, from the point at which it has built the binary."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import Server
from mock_hub import running_hub

CI = Path(__file__).parents[2] / "ci"


@pytest.fixture
def quickstart(varve, tiny_model, tmp_path):
    """Returns what it has printed by the time the server listens."""
    for folder in ["ci", "build"]:
        (tmp_path / folder).mkdir()
    (tmp_path / "build/varve").symlink_to(varve.path)
    shutil.copy(CI / "quickstart", tmp_path / "ci")
    built = "install_packages() { :; }\nbuild() { :; }\n"
    (tmp_path / "ci/common.sh").write_text((CI / "common.sh").read_text() + built)

    def run(*arguments):
        command = [tmp_path / "ci/quickstart", "--port", "0", "--lazy-load", *arguments]
        with running_hub() as hub, (tmp_path / "log").open("w") as log:
            small = {"small-Q8_0.gguf": tiny_model().read_bytes()}
            hub.repositories["HuggingFaceTB/SmolLM2-1.7B-Instruct"] = small
            env = {"HF_ENDPOINT": hub.urls["hub"], "no_proxy": "127.0.0.1"}
            env |= {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_TOKEN": ""}
            process = subprocess.Popen(
                command, cwd=tmp_path, env=varve.environment(env), stderr=log
            )
            try:
                return Server(process, tmp_path / "log").wait_for_log("listening on").string
            finally:
                process.terminate()
                process.wait()

    return run


def test_without_a_model_it_serves_a_small_one_and_names_a_large_one(quickstart, tmp_path):
    log = quickstart("--device", "sim:rtx-5070", "--state-dir", "state")
    assert "serving small-Q8_0" in log and list(tmp_path.glob("state/models/*/*/small*"))
    assert f"\n    {tmp_path}/build/varve serve flash-next:" in log


def test_a_model_in_a_config_file_or_after_a_flag_counts(quickstart, tiny_model, tmp_path):
    (tmp_path / "c.json").write_text(json.dumps({"model": str(tiny_model("llama"))}))
    for arguments in [["--config", "c.json"], [tiny_model("llama")]]:
        log = quickstart(*arguments)
        assert "serving tiny-llama" in log and "small" not in log
