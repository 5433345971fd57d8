"""`varve sim --vary`, `--threshold`, `--fail-if`, the flags for debugging, and `varve explain`."""

import json

import pytest

CLIENT = {"turns": [{"tokens": 9, "max_tokens": 4}]}
PAUSE = {"kind": "stream-stall", "stage": "decode", "duration_s": 3}
SMALL_SHAPE = {"layers": 2, "experts": 16, "vocabulary": 1024}
FULL_SIZE = {
    "profile": "rtx-5070",
    "model": {"arch": "qwen3moe", "size": "full", "shape": SMALL_SHAPE},
    "options": {"max-context": 1024},
}


@pytest.fixture
def scenario(tmp_path):
    def write(**fields):
        path = tmp_path / "scenario.json"
        path.write_text(json.dumps({"version": 1, "clients": [CLIENT], **fields}))
        return path

    return write


def test_options_and_a_faults_parameters_are_varied_together(varve, scenario, tmp_path):
    flags = ["--vary", "device-timeout-s=2,5", "--vary", "stream-stall.duration_s=1,3"]
    path = scenario(faults=[PAUSE], description="<script>")
    lines = varve.json("sim", path, *flags, "--seeds", "1..3", "--html", tmp_path / "page.html")
    assert [(line["setting"], line["runs"], line["incidents"]) for line in lines] == [
        ("device-timeout-s=2 stream-stall.duration_s=1", 3, 0),
        ("device-timeout-s=2 stream-stall.duration_s=3", 3, 3),
        ("device-timeout-s=5 stream-stall.duration_s=1", 3, 0),
        ("device-timeout-s=5 stream-stall.duration_s=3", 3, 0),
    ]
    assert lines[0]["rate_interval"] == pytest.approx([0, 0.5615], abs=1e-3)
    assert 0 < lines[0]["first_token_p50_s"] <= lines[0]["first_token_p99_s"] < 1
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 8 and "<script" not in page


def test_the_threshold_of_a_limit_is_the_pause_that_it_must_outlast(varve, scenario):
    flags = ["--threshold", "device-timeout-s=1..9", "--seeds", "1..1"]
    lines = varve.json("sim", scenario(faults=[PAUSE]), *flags)
    values = {float(line["setting"].partition("=")[2]): line["incidents"] for line in lines}
    assert 2.9 < max(value for value in values if values[value]) <= 3
    assert 3 <= min(value for value in values if not values[value]) < 3.1


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("device=sim:h200", "profile=NAME"),
        ("device=hip", "profile=NAME"),
        ("port=1", "cannot obey"),
        ("cpu_isa=scalar", "cannot obey"),
        ("mtp=on", "model.mtp"),
        ("ram-taken.mib=1", "no fault ram-taken"),
        ("clients.1.copies=2", "no '1'"),
        ("memory.ram=1", "not known"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(varve, scenario, setting, cause):
    for flag in ["--set", "--vary"]:
        assert cause in varve.run("sim", scenario(), flag, setting, status=2).stderr


def test_full_size_seeds_differ_unless_the_machine_is_held_steady(varve, scenario):
    def spread(**fields):
        clients = [{"turns": [{"tokens": 9, "max_tokens": 40, "at_s": 5}]}]
        runs = varve.json(
            "sim", scenario(**FULL_SIZE, clients=clients, **fields), "--seeds", "1..6"
        )
        pauses = [run["longest_pause_s"] for run in runs]
        return max(pauses) / min(pauses) - 1

    assert spread(timing={"jitter": 0}) < spread() / 2 and spread() > 0.02


def test_a_fault_that_needs_a_shortage_fires_under_some_seeds(varve, scenario):
    fault = {"kind": "engine-crash", "stage": "decode", "ram_below_mib": 1000}
    path = scenario(faults=[fault], memory={"ram_mib": 4000}, neighbours={"period_s": 1000})
    flags = ["--vary", "neighbours.ram_mib=0,2500", "--seeds", "1..12"]
    alone, crowded = varve.json("sim", path, *flags)
    assert alone["incidents"] == 0 < crowded["incidents"] < 12


def test_any_condition_is_a_verdict_and_shrinks(varve, scenario, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = scenario(faults=[{"kind": "graph-fails"}, PAUSE])
    varve.run("sim", path, "--fail-if", "incident")
    varve.run("sim", path, "--fail-if", "log=without a graph", status=1)
    varve.run("sim", path, "--fail-if", "longest_pause_s>2", "--shrink", status=1)
    [small] = tmp_path.glob("varve-failure-*.json")
    assert [fault["kind"] for fault in json.loads(small.read_text())["faults"]] == ["stream-stall"]
    varve.run("sim", path, "--fail-if", "pause>2", status=2)
    varve.run("sim", tmp_path / "missing.json", "--bisect", status=125)


def test_a_run_stops_where_it_is_told_or_where_it_differs(varve, scenario, tmp_path):
    path, events = scenario(faults=[PAUSE]), tmp_path / "events.gz"
    state = varve.run("sim", path, "--stop-at", 2).stdout
    assert "Time: 2.000000 s" in state and "gpu0/compute: await_flag (decode" in state
    assert "Engine: none" not in varve.run("sim", path, "--stop-at", "is ready").stdout
    varve.run("sim", path, "--events", events)
    assert "the same" in varve.run("sim", path, "--diff", events).stdout
    other = varve.run("sim", path, "--diff", events, "--set", "faults.0.duration_s=2", status=1)
    assert "first difference" in other.stdout and "Time: 2.0" in other.stdout


def test_explain_names_what_is_needed_and_when_it_was_certain(varve, scenario):
    options = {"device-timeout-s": 2, "parallel": 2}
    [always] = varve.json(
        "explain", scenario(faults=[{"kind": "graph-fails"}, PAUSE], options=options)
    )
    assert always["needed"] == [
        "fault 2 (stream-stall)",
        "client 1 (1 x 1 turns)",
        "--device-timeout-s 2",
    ]
    assert always["not_needed"] == ["fault 1 (graph-fails)", "--parallel 2"]
    assert always["certain_from_s"] == 0
    assert any("gpu0/compute" in wait for wait in always["waits"])

    late = [{"turns": [{"tokens": 9, "max_tokens": 2, "at_s": 8}]}]
    rare = {"kind": "non-finite-logits", "chance": 0.1, "at_s": 8}
    path = scenario(clients=late, faults=[rare], expect={"faults_fire": False})
    seed = next(run["seed"] for run in varve.json("sim", path, "--seeds", "1..20") if run["faults"])
    [chance] = varve.json("explain", path, "--seed", seed, "--fail-if", "log=not finite")
    assert 8 <= chance["certain_from_s"] <= chance["time_s"]
    varve.run("explain", scenario(), status=1)
