"""Measures the server's own delays: python3 bench/server/latency.py build/varve MODEL.gguf

The engine is stopped throughout, since it has no part in them. A stream's headers are sent right
after its request has gone to the engine, so the time to them is the time spent in the server.
"""

import http.client
import json
import os
import random
import re
import resource
import signal
import socket
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from serving import serve

CONNECTIONS = 1000
TURNS = 50
WORDS_A_TURN = 2000
RUNS = 9
WORDS = re.findall(r"[a-z]+", __doc__ or "")


def timed(port: int, path: str, body: bytes | None = None) -> tuple[float, Any]:
    """Milliseconds to the response's headers, and the JSON of a GET."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    start = time.perf_counter()
    connection.request("POST" if body else "GET", path, body)
    response = connection.getresponse()
    elapsed_ms = (time.perf_counter() - start) * 1000
    if body and response.status != 200:
        raise RuntimeError(response.read().decode())
    answer = None if body else json.load(response)
    response.close()
    connection.close()
    return elapsed_ms, answer


def request_body(seed: int, extra_turns: int) -> bytes:
    draw = random.Random(seed)
    texts = [" ".join(draw.choices(WORDS, k=WORDS_A_TURN)) for _ in range(TURNS)]
    texts += ["Go on."] * (1 + extra_turns)
    roles = ["user", "assistant"]
    messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
    return json.dumps({"messages": messages, "stream": True}).encode()


def wait_until_idle(port: int) -> None:
    while sum(timed(port, "/health")[1]["requests"].values()):
        time.sleep(0.05)


def cpu_ms(pid: int) -> float:
    """Of all the server's threads. Unlike the wall clock, it means something on a busy machine."""
    files = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(file.read_text().split()[0]) for file in files) / 1e6


def measure(port: int, pid: int) -> dict[str, float]:
    held = [socket.create_connection(("127.0.0.1", port)) for _ in range(CONNECTIONS)]
    cold, follow_up, follow_up_cpu, health = [], [], [], []
    with ThreadPoolExecutor(1) as pool:
        for seed in range(RUNS):
            first = pool.submit(timed, port, "/v1/chat/completions", request_body(seed, 0))
            while not first.done():
                health.append(timed(port, "/health")[0])
                time.sleep(0.002)
            cold.append(first.result()[0])
            wait_until_idle(port)
            before = cpu_ms(pid)
            follow_up.append(timed(port, "/v1/chat/completions", request_body(seed, 2))[0])
            follow_up_cpu.append(cpu_ms(pid) - before)
            wait_until_idle(port)
    return {
        "connections": len(held),
        "prompt_tokens": timed(port, "/metrics")[1]["requests"][0]["prompt_tokens"],
        "new_prompt_ms": statistics.median(cold),
        "follow_up_ms": statistics.median(follow_up),
        "follow_up_cpu_ms": statistics.median(follow_up_cpu),
        "health_median_ms": statistics.median(health),
        "health_worst_ms": max(health),
    }


def main() -> None:
    varve, model = sys.argv[1:]
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    options = ["--max-context=131072", "--parallel=1", "--watchdog-s=3600"]
    with serve(varve, model, *options) as server:
        server.wait_for("engine_ready")
        os.kill(timed(server.port, "/health")[1]["engine"]["pid"], signal.SIGSTOP)
        figures = measure(server.port, server.process.pid)
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
