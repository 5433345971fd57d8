"""Strikes a real server's engine under load, again and again, and replays each incident file.

Usage: python3 bench/server/incidents.py VARVE MODEL COUNT [OPTIONS OF varve serve...]

It prints a line for each incident. The exit status is 1 unless each has all its decisions matched,
is reached again in shape mode, is under 5 MB and holds no word of a prompt.
"""

import gzip
import http.client
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).parents[1] / "server"))
from serving import Server, serve

CLIENTS = 4
MARKER = "quagga"
BLOWS = [signal.SIGKILL, signal.SIGSTOP, signal.SIGSEGV]
PATIENCE_S = 300


def call(port: int, path: str, body: object = None) -> Any:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
    with connection.getresponse() as response:
        return json.load(response)


def converse(port: int, seed: int) -> None:
    """Conversations of three turns, until the server has gone."""
    draw = random.Random(seed)
    with suppress(OSError, http.client.HTTPException):
        while True:
            messages = []
            for _ in range(3):
                words = (f"{MARKER} {draw.randrange(1000)}" for _ in range(draw.randrange(2, 30)))
                messages.append({"role": "user", "content": " ".join(words)})
                body = {"messages": messages, "max_tokens": draw.randrange(8, 48)}
                if "choices" not in (answer := call(port, "/v1/chat/completions", body)):
                    break
                text = answer["choices"][0]["message"]["content"]
                messages.append({"role": "assistant", "content": text or ""})


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("the server did not get there")
        time.sleep(0.05)


def strike(server: Server, count: int) -> list[bytes]:
    def completions() -> int:
        return len(server.events("request_ended", outcome="completed"))

    def saved() -> list[str]:
        return [
            line["path"] for line in server.events("incident_saved") if line["kind"] != "slowdown"
        ]

    server.wait_for("engine_ready")
    port = server.port
    for seed in range(CLIENTS):
        threading.Thread(target=converse, args=(port, seed), daemon=True).start()

    def strike_once(blow: signal.Signals) -> bytes:
        completed, incidents = completions(), len(saved())
        wait_for(lambda: completions() >= completed + CLIENTS)
        time.sleep(random.uniform(0, 0.2))
        os.kill(call(port, "/health")["engine"]["pid"], blow)
        wait_for(lambda: len(saved()) > incidents)
        return Path(saved()[-1]).read_bytes()

    return [strike_once(BLOWS[number % len(BLOWS)]) for number in range(count)]


def place(incident: Any) -> str:
    return "{kind} in {stage} at {position}".format(**incident) if incident else "nothing"


def replays(varve: str, path: Path) -> bool:
    output = subprocess.run([varve, "replay", path, "--json"], capture_output=True, check=False)
    if not output.stdout:
        sys.exit(output.stderr.decode())
    result = json.loads(output.stdout)
    rerun = result["rerun"]
    again = (rerun.get("forced") or rerun.get("unforced") or {}).get("incident")
    size = path.stat().st_size
    is_clean = MARKER.encode() not in gzip.decompress(path.read_bytes())
    print(
        f"{result['matched']} of {result['decisions']} decisions; {place(result['incidents'][-1])};"
        f" reached {rerun.get('reached') or rerun}: {place(again)}; {size} bytes",
        flush=True,
    )
    is_matched = result["matched"] == result["decisions"] > result["engine_decisions"] > 0
    return is_matched and bool(rerun.get("reached")) and size < 5e6 and is_clean


def main() -> int:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    varve, model, count, *options = sys.argv[1:]
    with serve(varve, model, *options) as server:
        recordings = strike(server, int(count))
    with tempfile.TemporaryDirectory() as folder:
        passed = 0
        for recording in recordings:
            (Path(folder) / "incident").write_bytes(recording)
            passed += replays(varve, Path(folder) / "incident")
    print(f"{passed} of {count} passed")
    return 0 if passed == int(count) else 1


if __name__ == "__main__":
    sys.exit(main())
