"""What the command line tells people: help, sizes, and llama.cpp's flags."""

import fcntl
import os
import pty
import re
import shlex
import struct
import subprocess
import termios
from contextlib import suppress

import pytest


def on_terminal(varve, columns, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    output = b""
    with subprocess.Popen(varve.command(*arguments), stdout=theirs), suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 65536):
            output += chunk
    os.close(ours)
    return output.decode()


def options_of(varve, *arguments):
    lines = varve.run("serve", "--dry-run", *arguments).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines)


def test_each_commands_help_fits_the_terminal(varve):
    commands = re.findall(r"^  (\w+) ", varve.run("help").stdout, re.MULTILINE)
    assert {"serve", "chat", "list", "rm", "report"} <= set(commands)
    for command in commands:
        text = varve.run("help", command).stdout
        assert text == varve.run(command, "--help").stdout
        assert text.startswith(f"Usage: varve {command} ")
        assert max(map(len, text.splitlines())) <= 80
    wide, narrow = (on_terminal(varve, columns, "help", "doctor") for columns in [110, 50])
    assert wide.split() == narrow.split()
    assert 100 < max(map(len, wide.splitlines())) <= 110
    assert max(map(len, narrow.splitlines())) <= 50
    assert "did you mean serve?" in varve.run("help", "serv", status=2).stderr


def test_the_common_options_come_first(varve):
    sections = varve.run("serve", "--help").stdout.split("\n\n")
    assert sections[3].startswith("Common options:") and "--max-context" in sections[3]
    assert max(section.count("\n  -") for section in sections) <= 12


def test_sizes_in_flags_and_files(varve, tmp_path):
    (tmp_path / "c.json").write_text('{"kv_tokens": "1M", "vram_limit_mib": "11.5 GiB"}')
    flags = ["--max-context", "128k", "--conversation-cache-mib=8g", "--api-key", "sesame"]
    options = options_of(varve, "--config", tmp_path / "c.json", *flags)
    names = ["max-context", "conversation-cache-mib", "kv-tokens", "vram-limit-mib"]
    assert [options[name] for name in names] == ["131072", "8192", "1048576", "11776"]
    assert "sesame" not in options.values()


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (
            "-m 'my model.gguf' --ctx-size 8192 -ngl 99 --temp 0.6 --top-k=20 --jinja -fa on",
            {
                "model": "my model.gguf",
                "max-context": "8192",
                "sampling": '{"temperature":0.6,"top_k":20}',
            },
        ),
        (
            "-hf o/r:Q4_K_M -ngl 0 -t -1 -ctk q8_0 -ctv q8_0 -np 2 --reasoning-budget 0",
            {"model": "o/r:Q4_K_M", "device": "cpu", "kv": "int8", "reasoning-effort": "none"},
        ),
    ],
)
def test_llama_cpps_flags_get_words_that_work(varve, words, meant):
    words = shlex.split(words)
    message = varve.run("serve", "--dry-run", *words, status=2).stderr
    for flag in [word.split("=")[0] for word in words if re.match(r"--?[a-z]", word)]:
        assert f"\n  {flag} " in message
    advice = shlex.split(message.partition("In their place, write:")[2])
    assert meant.items() <= options_of(varve, *advice).items()
