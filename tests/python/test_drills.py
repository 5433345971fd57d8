"""`varve drill`: faults in real processes end as their simulations do."""

import json
import shutil

import pytest

ON_ANY_DEVICE = ["engine-kill", "short-stall", "stall-past-the-limit", "vram-allocation-fails"]


def drill(varve, name, device):
    [both] = varve.json("drill", f"faults/drills/{name}.json", "--device", device)
    real, simulated = both["real"], both["simulated"]
    assert real["verdict"] == simulated["verdict"] == "pass"
    assert real["requests"] == simulated["requests"]
    assert {fault["kind"] for fault in real["faults"]} == {f["kind"] for f in simulated["faults"]}


@pytest.mark.parametrize("name", ON_ANY_DEVICE)
def test_on_the_cpu(varve, name):
    drill(varve, name, "cpu")


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU")
@pytest.mark.parametrize("name", ON_ANY_DEVICE)
def test_on_a_gpu(varve, name):
    drill(varve, name, "cuda")


def test_a_drill_fails_if_the_machine_does_otherwise(varve):
    # The CPU has no VRAM to give back.
    done = varve.run("drill", "faults/drills/vram-shortage.json", "--device", "cpu", status=1)
    assert "no event matches 'expert_cache_shrunk'" in done.stdout


def test_a_fault_that_needs_the_simulator_is_refused(varve, tmp_path):
    path = tmp_path / "s.json"
    path.write_text(json.dumps({"version": 1, "faults": [{"kind": "ram-taken"}]}))
    assert "'ram-taken'" in varve.run("drill", path, "--device", "cpu", status=2).stderr
