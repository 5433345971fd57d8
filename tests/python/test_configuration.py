"""Flags and config files, varve's and Strata's, and the agents' configuration."""

import json
import re
import shlex
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from serving import HELLO, client, fetch, get

ROOT = Path(__file__).resolve().parents[2]

# The engine's flags in Strata's issues 1971 and 2449.
STRATA_COMMAND_LINES = [
    "--expert-cache auto --prefill auto --spec 4 --spec-min-p 0.7 --mtp rt --max-context 131072 "
    "--kv int8 --kv-resident 32768 --pcie-frac 0.55 --vram-reserve-mib 1000 --vision",
    "--max-context 200000 --kv int8 --kv-resident 32768 --spec 4 --spec-min-p 0.5 --mtp "
    "--expert-cache auto --prefill auto --vision --vram-reserve-mib 2048 --pool-workers 13 "
    "--conversation-cache-mib 2048 --conversation-cache-slots 8 "
    "--conversation-cache-min-tokens 2000 --layer-split auto",
]


def write_config(folder, config):
    path = folder / "strata-model.json"
    path.write_text(json.dumps(config))
    return path


def test_the_reference_page_is_current(varve):
    page = (ROOT / "docs/options.md").read_text()
    assert page == varve.run("options").stdout, "run: build/varve options > docs/options.md"


@pytest.mark.parametrize("line", STRATA_COMMAND_LINES, ids=["1971", "2449"])
def test_stratas_command_lines_start_as_they_are(varve, tiny_model, line):
    words = line.split()
    with varve.serve(tiny_model("qwen4exp"), *words) as server:
        assert client(server).chat.completions.create(model="any", messages=HELLO, max_tokens=2)
        assert get(server, "/health")["max_context"] == int(words[words.index("--max-context") + 1])
        assert server.log().count("--kv-resident") == 0


def test_an_installers_config_finds_its_model_and_flags_override_it(varve, tiny_model, tmp_path):
    (tmp_path / "models/pack").mkdir(parents=True)
    shutil.copy(tiny_model(), tmp_path / "models/big.gguf")
    config = {
        "exe": "bin/strata",
        "cwd": "models",
        "args": ["--serve", "--pack", "pack", "--max-context", "512", "--prefill", "auto:64"],
        "env": {},
        "port": 1,
        "model_name": "flash",
        "aliases": ["gpt"],
        "gpu": [0],
        "parallel": 3.0,
        "mcp_servers": {},
        "reasoning_effort": "none",
        "sampling": {"top_k": 1},
    }
    with varve.serve(f"--config={write_config(tmp_path, config)}", "--parallel", 2) as server:
        assert [model.id for model in client(server).models.list()] == ["flash", "gpt"]
        props = get(server, "/props")
        assert props["model_path"].endswith("big.gguf")
        assert props["total_slots"] == 2
        assert props["default_generation_settings"]["n_ctx"] == 512

        def ask(**fields):
            create = client(server).chat.completions.create
            return create(model="any", messages=HELLO, max_tokens=20, **fields).choices

        assert ask() == ask(temperature=0, reasoning_effort="none") != ask(extra_body={"top_k": 0})


@pytest.fixture
def strata(varve, tiny_model, tmp_path):
    """Serves a config of Strata's with these further flags and keys, and loads nothing."""

    def serve(*flags, env=None, **keys):
        config = {"exe": "strata", "args": ["--native", str(tiny_model()), *flags], **keys}
        return varve.serve(f"--config={write_config(tmp_path, config)}", "--lazy-load", env=env)

    return serve


def settings_of(server):
    props = get(server, "/props")
    return props["default_generation_settings"] | {"slots": props["total_slots"]}


def test_what_varve_does_not_know_is_listed_once(strata):
    flags = "--bare --max-context 96 --pair secret -1 -ngl 99 --batch 3 --joined=secret --bare"
    keys = {"lib_dirs": [], "newer": {"a": "secret"}, "sampling": {"top_k": 7, "penalty_last_n": 9}}
    with strata(*flags.split(), "--ram-keep-gib", 8, **keys) as server:
        settings = settings_of(server)
        assert (settings["n_ctx"], settings["slots"], settings["params"]["top_k"]) == (96, 3, 7)
        names = "--bare, --joined, --pair, -ngl, lib_dirs, newer, sampling.penalty_last_n"
        assert any(names in line["message"] for line in server.events("option_ignored"))
        assert server.log().count("--bare") == server.log().count("--ram-keep-gib") == 1
        assert "secret" not in server.log()


@pytest.mark.parametrize(
    ("flags", "event", "name"),
    [
        (["--kv", "q4_0"], "option_replaced", "q4_0"),
        (["--kv k8v4"], "option_replaced", "k8v4"),
        (["--spec", "12"], "option_ignored", "--spec"),
        (["--expert-profile", "data/expert-profile.bin"], "option_ignored", "--expert-profile"),
        (["--vision", "--mmproj", "gone.gguf"], "file_missing", "gone.gguf"),
    ],
)
def test_a_value_that_varve_lacks_gets_a_note(strata, flags, event, name):
    with strata(*flags) as server:
        assert any(name in line["message"] for line in server.events(event))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"reasoning_effort": "max", "parallel": 0}, ["reasoning-effort=xhigh", "parallel=1"]),
        ({"reasoning_effort": False, "idle_unload_s": False}, ["reasoning-effort=none"]),
        ({"slot_save_path": False, "watchdog_s": 0}, ["slot-save-path="]),
        ({"gpu": 0, "layer_split": "24"}, ["gpu=0", "layer-split="]),
        ({"gpu": [0, 1], "layer_split": "24"}, ["gpu=0,1", "layer-split=24"]),
    ],
)
def test_keys_mean_what_they_do_to_strata(varve, tmp_path, keys, expected):
    config = write_config(tmp_path, {"args": [], **keys})
    assert set(expected) <= set(varve.run("serve", "--config", config, "--dry-run").stdout.split())


@pytest.mark.parametrize(
    ("config", "flags", "order"),
    [
        ({"args": [], "gpu": 0}, [], "PCI_BUS_ID"),
        ({"args": [], "gpu": 0}, ["--gpu", 0], "FASTEST_FIRST"),
        ({"args": []}, [], "FASTEST_FIRST"),
        ({"gpu": 0}, [], "FASTEST_FIRST"),
    ],
)
def test_only_stratas_file_numbers_gpus_as_nvidia_smi_does(
    varve, tiny_model, tmp_path, config, flags, order
):
    flags = ["--config", write_config(tmp_path, config), "--device", "cpu", *flags]
    with varve.serve(tiny_model(), *flags, env={"CUDA_DEVICE_ORDER": "FASTEST_FIRST"}) as server:
        client(server).chat.completions.create(model="any", messages=HELLO, max_tokens=1)
        engine = get(server, "/health")["engine"]["pid"]
        assert f"CUDA_DEVICE_ORDER={order}\0" in Path(f"/proc/{engine}/environ").read_text()


def test_user_args_go_on_top_unless_args_was_edited(strata):
    own = ["--max-context", "64", "--batch", "5"]
    written = ["--max-context", "96", "--batch", "2"]
    keys = {"user_args": own, "args_written": written, "parallel": 7}
    with strata("--max-context", "96", "--batch", "3", **keys) as server:
        assert (settings_of(server)["n_ctx"], settings_of(server)["slots"]) == (64, 3)


def test_stratas_file_never_opens_the_server_without_a_key(strata):
    with strata(host="0.0.0.0", api_key=False) as server:
        assert server.host == "127.0.0.1" and server.events("host_restricted")
    with strata(api_key="one, two", env={"STRATA_API_KEY": "three"}) as server:
        for key, status in [("two", 200), ("three", 200), ("", 401)]:
            assert fetch(server, "/props", headers={"x-api-key": key})[0] == status


def test_a_file_from_windows_finds_its_model_where_it_lies_now(varve, tiny_model, tmp_path):
    for folder in ("Strata", "Strata-data"):
        (tmp_path / folder).mkdir()
    model = Path(shutil.copy(tiny_model(), tmp_path / "Strata-data/m 1.gguf"))
    config = {"args": ["--native", r"D:\AI\Strata-data\m 1.gguf"], "cwd": r"D:\AI\Strata"}
    path = tmp_path / "Strata/strata-model.json"
    path.write_text(json.dumps(config, indent=1), encoding="utf-8-sig", newline="\r\n")
    with varve.serve(f"--config={path}", "--lazy-load") as server:
        assert model.samefile(get(server, "/props")["model_path"])


def test_all_that_would_change_answers_is_refused_at_once(varve, tmp_path):
    flags = "--control-vector-scaled v.gguf:1 --cvec-mode add --yarn-beta-fast 8 --rope-scale x"
    config = {"args": flags.split(), "mcp_servers": {"a": {}}, "sampling": {"top_p": 7}}
    error = varve.run("serve", "--config", write_config(tmp_path, config), status=2).stderr
    for name in [*flags.split()[::2], "mcp_servers", "top_p"]:
        assert name in error.splitlines()[-1]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"max_contxt": 5}, "did you mean max-context?"),
        ({"model": "m.gguf", "lib_dirs": []}, "there is no option 'lib_dirs'"),
        ({"kv": "q4_0"}, "'q4_0' is not one of"),
        ({"parallel": 0}, "0 is not between"),
        ({"args": "--kv int8"}, "'args' must be an array of flags"),
        ({"port": [1, 2]}, "'port' must be one value"),
        ({"port": "eighty"}, "'eighty' is not a whole number"),
        ({"mcp_servers": {"files": {}}}, "mcp_servers (varve gives the model no tools"),
        ({"args": ["--pack", "packs/iq2_xs"]}, "varve pull flash-next:IQ2_XS"),
        ({}, "no model was named"),
        ([], "must be an object"),
    ],
)
def test_a_config_that_cannot_work_names_its_cause(varve, tmp_path, config, words):
    assert words in varve.run("serve", "--config", write_config(tmp_path, config), status=2).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--max-contxt 5", "did you mean --max-context?"),
        ("--max-context", "--max-context needs a value"),
        ("--control-vector-layer-range 4 44", "--control-vector-layer-range (varve applies no"),
        ("--set parallel=99", "99 is not between"),
        ('--sampling {"temprature":1}', "did you mean temperature?"),
    ],
)
def test_a_flag_that_cannot_work_names_its_cause(varve, tiny_model, flags, words):
    assert words in varve.run("serve", tiny_model(), "--port", 0, *flags.split(), status=2).stderr


def test_connect_prints_each_agents_configuration(varve, tiny_model):
    name = 'it\'s "odd" $HOME'
    options = ["--max-context", 1000, "--model-name", name, "--api-key", "sesame", "--lazy-load"]
    with varve.serve(tiny_model(), *options) as server:
        setups = {
            agent: varve.run("connect", agent, "--port", server.port).stdout
            for agent in ["codex", "claude-code", "opencode", "pi", "continue", "generic"]
        }
        aider = varve.run("connect", "aider", "--port", server.port)
    assert all("VARVE_API_KEY" in text and "sesame" not in text for text in setups.values())

    codex = tomllib.loads(setups["codex"])
    assert (codex["model"], codex["model_context_window"]) == (name, 1000)
    assert codex["model_providers"]["varve"]["base_url"] == server.url + "/v1"
    opencode = json.loads(setups["opencode"])["provider"]["varve"]
    assert opencode["models"][name]["limit"] == {"context": 1000, "output": 250}
    assert json.loads(setups["pi"])["providers"]["varve"]["models"][0]["contextWindow"] == 1000
    script = setups["claude-code"] + 'printf %s "$ANTHROPIC_MODEL $ANTHROPIC_BASE_URL"'
    assert subprocess.check_output(["sh", "-c", script], text=True) == f"{name} {server.url}"
    script = setups["generic"] + 'printf %s "$OPENAI_API_KEY $OPENAI_BASE_URL"'
    printed = subprocess.check_output(["sh", "-c", script], text=True, env={"VARVE_API_KEY": "k"})
    assert printed == f"k {server.url}/v1"
    assert json.loads(aider.stdout)[f"openai/{name}"]["max_input_tokens"] == 750
    command = shlex.split(re.search("with: (.*)", aider.stderr)[1])
    assert command[2::2] == [f"openai/{name}", f"{server.url}/v1", "$VARVE_API_KEY"]
    chat, autocomplete = json.loads(setups["continue"])["models"]
    assert (chat["model"], chat["defaultCompletionOptions"]["contextLength"]) == (name, 1000)
    template = "<|fim_prefix|>{{{prefix}}}<|fim_suffix|>{{{suffix}}}<|fim_middle|>"
    assert autocomplete["autocompleteOptions"]["template"] == template
    assert "not one of" in varve.run("connect", "emacs", status=2).stderr
