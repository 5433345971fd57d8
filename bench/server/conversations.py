"""Measures the conversation cache on the real server. Other flags go to `varve serve`.

kill    The longest pause of eight streams of --tokens each when their engine is killed. They share
        their system prompt, so that it is read once; each has a copy of its KV.
logits  How far log-probabilities after a reused answer are from those of a cold run.
memory  What server and engine hold after each eighth of --requests mixed requests.
"""

import argparse
import json
import os
import random
import re
import signal
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from client import call, chat

from serving import Server, serve

STREAMS = 8


def digits(role: str, seed: int, tokens: int) -> dict[str, str]:
    """Each digit is one token."""
    return {"role": role, "content": "".join(random.Random(seed).choices("0123456789", k=tokens))}


def engine_of(server: Server) -> int:
    return int(json.load(call(server.url, "/health"))["engine"]["pid"])


def kill(server: Server, given: argparse.Namespace) -> dict[str, object]:
    system = digits("system", 0, given.tokens)
    chat(server.url, [system, digits("user", 0, 8)], 1).read()
    arrivals: list[list[float]] = [[] for _ in range(STREAMS)]
    killed: list[float] = []

    def stream(number: int) -> float:
        times = arrivals[number]
        with chat(server.url, [system, digits("user", number + 1, 30)], 2000, stream=True) as rows:
            for row in rows:
                if b'"content"' not in row:
                    continue
                times.append(time.monotonic())
                # What comes sooner was on its way already.
                if killed and times[-1] > killed[0] + 0.5:
                    return times[-1] - killed[0]
        raise RuntimeError("an answer ended before the engine was back")

    with ThreadPoolExecutor(STREAMS) as pool:
        pauses = [pool.submit(stream, number) for number in range(STREAMS)]
        while min(map(len, arrivals)) < 64 and not any(pause.done() for pause in pauses):
            time.sleep(0.01)
        engine = engine_of(server)
        killed.append(time.monotonic())
        os.kill(engine, signal.SIGKILL)
    restores = [
        (line["bytes"] >> 20, round(line["seconds"] * 1000))
        for line in server.events("cache_restored")
        if line["from"] == "ram"
    ]
    return {
        "pauses_s": sorted(round(pause.result(), 2) for pause in pauses),
        "restored_mib_ms": restores[-STREAMS:],
    }


def logits(server: Server, given: argparse.Namespace) -> dict[str, object]:
    def likeliest(messages: list[Any]) -> tuple[dict[bytes, float], int]:
        reply = json.load(
            chat(server.url, messages, 1, logprobs=True, top_logprobs=20, temperature=0)
        )
        top = reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        reused = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        return {bytes(entry["bytes"]): entry["logprob"] for entry in top}, reused

    conversations, cached = [], []
    for seed in range(STREAMS):
        messages = [digits("user", seed, given.tokens)]
        answer = json.load(chat(server.url, messages, 128, seed=seed))["choices"][0]["message"]
        conversations.append([*messages, answer, digits("user", seed + STREAMS, 30)])
        cached.append(likeliest(conversations[-1]))
    # Only the engine has a cache, and the server keeps the answers' tokens.
    os.kill(engine_of(server), signal.SIGKILL)
    cold = [likeliest(messages) for messages in conversations]
    pairs = [(one, other) for (one, _), (other, _) in zip(cached, cold, strict=True)]
    gaps = [abs(one[token] - other[token]) for one, other in pairs for token in one.keys() & other]
    return {
        "reused_when_cached": [reused for _, reused in cached],
        "reused_when_cold": [reused for _, reused in cold],
        "same_top_token": sum(next(iter(one)) == next(iter(other)) for one, other in pairs),
        "median_gap": statistics.median(gaps),
        "largest_gap": max(gaps),
    }


def memory(server: Server, given: argparse.Namespace) -> dict[str, object]:
    def converse(seed: int) -> None:
        """Five requests."""
        draw = random.Random(seed)
        messages = [digits("user", seed, draw.randint(1, given.tokens))]
        answer = json.load(chat(server.url, messages, draw.randint(1, 24)))["choices"][0]["message"]
        messages += [{"role": "assistant", "content": answer["content"] or "?"}, messages[0]]
        chat(server.url, messages, 12, response_format={"type": "json_object"}).read()
        with chat(server.url, messages, 200, stream=True) as abandoned:
            abandoned.readline()
        call(
            server.url, "/v1/messages", {"messages": messages, "max_tokens": 8, "stream": True}
        ).read()
        call(server.url, "/v1/responses", {"input": messages, "max_output_tokens": 16}).read()

    held: dict[str, list[float]] = {"server_mib": [], "engine_mib": []}
    with ThreadPoolExecutor(STREAMS) as pool:
        count = given.requests // 5 // 8
        for part in range(8):
            list(pool.map(converse, range(part * count, (part + 1) * count)))
            for name, pid in zip(held, (server.process.pid, engine_of(server)), strict=True):
                [kib] = re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
                held[name].append(round(int(kib) / 1024, 1))
    return {**held, "engines": len(server.events("engine_started"))}


CASES: dict[str, tuple[Callable[[Server, argparse.Namespace], object], list[object]]] = {
    "kill": (kill, ["--parallel", STREAMS]),
    "logits": (logits, ["--conversation-cache-mib", 0]),
    "memory": (memory, []),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("varve", type=Path)
    parser.add_argument("model")
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--tokens", type=int, default=400)
    parser.add_argument("--requests", type=int, default=2000)
    given, flags = parser.parse_known_args()
    measure, needed = CASES[given.case]
    with serve(given.varve, given.model, *needed, *flags) as server:
        figures = measure(server, given)
        print(server.log(), file=sys.stderr)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
