"""Records incidents with known causes in the simulator, and counts how often `varve replay` ranks
the true one first.

    python3 bench/simulator/hidden_causes.py build/varve

The recorded machine has other speeds than its profile, and jitter and neighbours of its own.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

DECODING = {"stage": "decode", "position": 420}
READING = {"stage": "prefill", "layer": 1}
FAULTS: list[Json] = [
    {"kind": "ram-taken", "mib": 6700, **DECODING},
    {"kind": "device-slow", "delay_s": 0.004, **DECODING},
    {"kind": "device-slowing", "delay_s": 3e-6, **DECODING},
    {"kind": "late-worker", "delay_s": 0.05, "times": 10**6, **DECODING},
    {"kind": "stream-stall", **DECODING},
    {"kind": "stream-stall", **READING},
    {"kind": "engine-hang", **DECODING},
    {"kind": "engine-hang", **READING},
    {"kind": "engine-stop", **DECODING},
    {"kind": "engine-crash", **READING},
    {"kind": "engine-exit", **DECODING},
    {"kind": "oom-kill", **DECODING},
    {"kind": "device-lost", **DECODING},
    {"kind": "bad-alloc", **READING},
]
MACHINES: list[Json] = [
    {"profile": "cpu-only", "memory": {"ram_mib": 8000}, "timing": {"decode": 6, "prefill": 2}},
    {
        "profile": "rtx-5070",
        "memory": {"ram_mib": 8000, "vram_mib": 2600},
        "timing": {"decode": 40, "prefill": 3},
    },
]


def scenario_with(machine: Json, fault: Json) -> Json:
    shape = {"layers": 4, "vocabulary": 1024}
    return {
        "version": 1,
        "model": {"arch": "qwen3moe", "size": "full", "shape": shape},
        "options": {"max-context": 1024},
        "clients": [
            {"ignore_eos": True, "turns": [{"tokens": 100, "max_tokens": 420, "at_s": 10}]}
        ],
        "faults": [fault],
        **machine,
    }


def diagnose(varve: str, scenario: Json, seed: int) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        path, recording = Path(folder, "scenario.json"), Path(folder, "recording.gz")
        path.write_text(json.dumps(scenario))
        record = [varve, "sim", str(path), "--seed", str(seed), "--record", str(recording)]
        subprocess.run(record, capture_output=True, check=False)
        replay = [varve, "replay", str(recording), "--json"]
        result: Json = json.loads(subprocess.run(replay, capture_output=True, check=True).stdout)
        return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("varve")
    parser.add_argument("--first-seed", type=int, default=2)
    arguments = parser.parse_args()
    cases = [(machine, fault) for machine in MACHINES for fault in FAULTS]
    incidents = right = wrongly_sure = 0
    misfits = []
    for seed, (machine, fault) in enumerate(cases, arguments.first_seed):
        result = diagnose(arguments.varve, scenario_with(machine, fault), seed)
        if not result["incidents"]:
            print(f"{machine['profile']:9} {fault['kind']:15} makes no incident")
            continue
        first = result["causes"][0]["faults"] if result["causes"] else "nothing"
        incidents += 1
        right += first == fault["kind"]
        wrongly_sure += first != fault["kind"] and result["certainty"] == "reproduced"
        if (misfit := result["rerun"]["fit"]["misfit"]) is not None:
            misfits.append(misfit)
        print(f"{machine['profile']:9} {fault['kind']:15} {first:28} {result['certainty']}")
    print(f"first cause right in {right} of {incidents}; wrongly reproduced in {wrongly_sure}")
    print(f"largest misfit of healthy work: {max(misfits):.1%}")


if __name__ == "__main__":
    main()
