"""Measures constraints on real schemas.

python3 bench/server/schemas.py build FOLDER [VOCABULARY.gguf]

FOLDER has the files of jsonschemabench's maskbench/data, each a schema with valid and invalid
values. For each set of schemas it prints how many compile, and how many random answers the
jsonschema package finds valid, with formats checked. With a vocabulary it times the masks instead.
"""

import json
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[2]))
from tests.python.schema_oracle import problem_with

SAMPLES = 10


def run_tool(command: list[str], files: list[Any], samples: int) -> list[Any]:
    lines = [
        {
            "schema": file["schema"],
            "texts": [
                json.dumps(test["data"], ensure_ascii=False) for test in file.get("tests", [])
            ],
            "samples": samples,
        }
        for file in files
    ]
    text = "\n".join(map(json.dumps, lines))
    output = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def spread(figures: list[int]) -> str:
    figures = sorted(figures)
    mean, most = sum(figures) / len(figures), figures[len(figures) * 99 // 100]
    return f"mean {mean:.0f}, 99% {most}, largest {figures[-1]} of {len(figures)}"


def check(paths: list[Path], files: list[Any], results: list[Any]) -> Counter[str]:
    counts: Counter[str] = Counter(schemas=len(files))
    for path, file, result in zip(paths, files, results, strict=True):
        if "error" in result:
            print(f"{path.name}: {result['error']}", file=sys.stderr)
            continue
        counts.update(compiled=1, answers=len(result["samples"]), dead_ends=result["stuck"])
        for sample in result["samples"]:
            if problem := problem_with(sample, file["schema"]):
                counts["invalid_answers"] += 1
                print(f"{path.name}: invalid: {problem[:200]!r}", file=sys.stderr)
        for test, is_accepted in zip(file.get("tests", []), result["accepted"], strict=True):
            kind = "valid" if test["valid"] else "invalid"
            counts.update({f"{kind}_values": 1, f"{kind}_values_allowed": int(is_accepted)})
    return counts


def main() -> None:
    command = [str(Path(sys.argv[1], "bin/grammar_tool")), *sys.argv[3:]]
    sets = defaultdict(list)
    for path in sorted(Path(sys.argv[2]).glob("*.json")):
        sets[path.name.split("---")[0]].append(path)
    for name, paths in sets.items():
        files = [json.loads(path.read_text()) for path in paths]
        results = run_tool(command, files, 0 if sys.argv[3:] else SAMPLES)
        print(name)
        print("  compiling, us:", spread([result["compile_us"] for result in results]))
        if sys.argv[3:]:
            print("  a mask, us:", spread([us for one in results for us in one.get("mask_us", [])]))
        else:
            print(" ", dict(check(paths, files, results)))


if __name__ == "__main__":
    main()
