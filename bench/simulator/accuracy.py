"""Says how well the simulator predicts this machine.

It measures a profile, runs `varve bench` on the GPU, fits the profile's shares to some of those
runs, and predicts the others. The exit status is 1 if a prediction is off by more than 15%.
"""

import argparse
import copy
import json
import math
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
Vector = NDArray[np.float64]

TOLERANCE = 0.15
ANSWER_TOKENS = 96
# By VRAM limit, which sets the expert cache's size. A case is KIND:PROMPT_TOKENS:STREAMS.
BASIC = ["decode:512:1", "decode:512:6", "prompt:8192"]
PLAN = {
    8192: [*BASIC, "decode:1024:3", "prompt:3000"],
    12288: ["decode:4096:1", "decode:1024:2", "decode:1024:4", "decode:16384:1", "prompt:20000"],
    16384: ["decode:2048:1", "decode:768:5", "decode:8192:2", "prompt:12000"],
    24576: [*BASIC, "decode:6000:1", "prompt:3000"],
}
# The others are held out. The link alone bounds the short prompt with the small cache.
FITTED = {8192: [*BASIC, "prompt:3000"], 24576: BASIC}
# What is fitted: where it lies in a profile, its first guess, and its largest value.
UNKNOWNS = [
    ("gpu", "fixed_factor", 1.5, 10.0),
    ("gpu", "arithmetic_share", 0.21, 1.0),
    ("gpu", "extra_row_share", 0.3, 4.0),
    ("gpu", "fetch_share", 0.9, 1.0),
    ("gpu", "copy_share", 0.9, 1.0),
    ("cpu", "fixed_factor", 30.0, 500.0),
    ("cpu", "memory_share", 0.7, 1.0),
    ("cpu", "unpack_share", 1.5, 10.0),
    ("routing", "offset", 40.0, 1000.0),
    ("routing", "skew", 2.0, 6.0),
]
PROBE_STEP = 0.25  # in logarithms, as all steps are
PULL = 0.06  # towards the first guesses, for what the runs leave open
ROUNDS = 5


def bench(varve: str, model: str, device: str, limit: int, cases: list[str]) -> list[Json]:
    """The plan must not depend on which cases run, so the sizes that follow from them are given."""
    command = [varve, "bench", model, "--json", "--device", device, "--runs", "1"]
    command += ["--vram-limit-mib", str(limit), "--answer-tokens", str(ANSWER_TOKENS)]
    command += ["--max-context", "20480", "--kv-tokens", "20480", "--parallel", "6", "--mtp", "off"]
    command += [word for case in cases for word in ("--case", case)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return [json.loads(line) for line in done.stdout.splitlines()]


def measure(varve: str, model: str, device: str, folder: Path) -> Json:
    path = folder / "measured.json"
    doctor = [varve, "doctor", "--device", device, "--write-profile", str(path)]
    subprocess.run(doctor, check=True, stdout=subprocess.DEVNULL)
    runs = {str(limit): bench(varve, model, device, limit, cases) for limit, cases in PLAN.items()}
    return {"profile": json.loads(path.read_text()), "runs": runs}


class Fit:
    def __init__(self, varve: str, model: str, measured: Json, folder: Path) -> None:
        self.varve, self.model, self.measured, self.folder = varve, model, measured, folder
        self.first = np.log([guess for _, _, guess, _ in UNKNOWNS])
        self.most = np.log([most for _, _, _, most in UNKNOWNS])

    def profile(self, point: Vector) -> Json:
        profile: Json = copy.deepcopy(self.measured["profile"])
        routing = profile.setdefault("routing", {})
        parts = {"gpu": profile["gpus"][0], "cpu": profile["cpu"], "routing": routing}
        for (part, key, _, _), value in zip(UNKNOWNS, point, strict=True):
            parts[part][key] = float(f"{math.exp(value):.3g}")
        return profile

    def compare(self, point: Vector, limit: int) -> list[tuple[str, Json, Json]]:
        """Each case, its real run and its prediction. A case starts from what the last one left."""
        with tempfile.NamedTemporaryFile("w", dir=self.folder, suffix=".json") as file:
            json.dump(self.profile(point), file)
            file.flush()
            predicted = bench(self.varve, self.model, f"sim:{file.name}", limit, PLAN[limit])
        return list(zip(PLAN[limit], self.measured["runs"][str(limit)], predicted, strict=True))

    def errors(self, point: Vector) -> Vector:
        """Of the times and hit rates of the fit's own cases."""
        found = []
        for limit, cases in FITTED.items():
            for case, real, guess in self.compare(point, limit):
                if case in cases:
                    found.append(math.log(real["tok_s"] / guess["tok_s"]))
                    found.append(2 * (guess.get("hit_rate", 0) - real.get("hit_rate", 0)))
        return np.array(found)

    def loss(self, point: Vector, errors: Vector) -> float:
        return float(errors @ errors + PULL**2 * np.sum((point - self.first) ** 2))

    def solve(self) -> Vector:
        """Gauss-Newton. The slopes are measured once, and corrected by each step (Broyden)."""
        unit = np.eye(len(UNKNOWNS))
        point = self.first
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            errors, *moved = pool.map(self.errors, [point, *(point - PROBE_STEP * unit)])
        slopes = (errors[:, None] - np.array(moved).T) / PROBE_STEP
        for _ in range(ROUNDS):
            wanted = -np.concatenate([errors, PULL * (point - self.first)])
            step = np.linalg.lstsq(np.vstack([slopes, PULL * unit]), wanted, rcond=None)[0]
            step = np.minimum(point + step / max(1.0, np.abs(step).max()), self.most) - point
            if np.abs(step).max() < 0.02:
                break
            new_errors = self.errors(point + step)
            slopes += np.outer(new_errors - errors - slopes @ step, step) / (step @ step)
            if self.loss(point + step, new_errors) < self.loss(point, errors):
                point, errors = point + step, new_errors
        return point


def report(fit: Fit, point: Vector) -> float:
    """Prints every run, and returns the largest error of those held out."""
    with ThreadPoolExecutor() as pool:
        comparisons = pool.map(lambda limit: fit.compare(point, limit), PLAN)
    print("VRAM MiB  case             use       tok/s  predicted  error of time  hits  predicted")
    worst = 0.0
    for limit, compared in zip(PLAN, comparisons, strict=True):
        for case, real, guess in compared:
            held_out = case not in FITTED.get(limit, [])
            error = real["tok_s"] / guess["tok_s"] - 1
            worst = max(worst, abs(error) if held_out else 0)
            hits = [f"{run['hit_rate']:.0%}" if "hit_rate" in run else "" for run in (real, guess)]
            print(
                f"{limit:8}  {case:15}  {'held out' if held_out else 'fit':8}"
                f"{real['tok_s']:7.0f}{guess['tok_s']:11.0f}{error:+15.1%}{hits[0]:>6}{hits[1]:>11}"
            )
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("varve")
    parser.add_argument("model", help="Flash-Next at full size")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--runs", type=Path, help="keeps the real runs; reused if it exists")
    parser.add_argument("--no-fit", action="store_true", help="ends after the real runs")
    parser.add_argument("--write-profile", type=Path, help="gets the fitted profile")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        runs = args.runs or Path(name, "runs.json")
        if not runs.exists():
            runs.write_text(json.dumps(measure(args.varve, args.model, args.device, Path(name))))
        if args.no_fit:
            return 0
        fit = Fit(args.varve, args.model, json.loads(runs.read_text()), Path(name))
        point = fit.solve()
        worst = report(fit, point)
    values = zip(UNKNOWNS, np.exp(point), strict=True)
    print("Fitted:", ", ".join(f"{part}.{key} {value:.3g}" for (part, key, *_), value in values))
    print(f"The largest error of a run that was held out is {worst:.1%}.")
    if args.write_profile:
        args.write_profile.write_text(json.dumps(fit.profile(point), indent=2) + "\n")
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
