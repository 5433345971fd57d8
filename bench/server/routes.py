"""Times the routes for editors beside llama.cpp's server, on small and large inputs.

python3 bench/server/routes.py build/varve MODEL.gguf LLAMA_SERVER [THREADS]

The model needs FIM tokens. The two servers take turns on the same new input, and the best time of
each counts. The text is Python's own library.
"""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from client import call

from serving import serve

CONTEXT = 8192
LIBRARY = Path(json.__file__).parents[1]
TEXT = "".join(path.read_text(errors="replace") for path in sorted(LIBRARY.glob("*.py")))
ANSWER = {"n_predict": 16, "ignore_eos": True, "temperature": 0.8}


def text(size: int, run: int) -> str:
    return TEXT[100_003 * run :][:size]


def uncached(size: int, run: int) -> str:
    return f"{time.time_ns() % 999_983} {text(size, run)}"


def conversation(turns: int, run: int) -> Any:
    roles = ["user", "assistant"]
    messages = [{"role": roles[n % 2], "content": text(500 + n, run % 9)} for n in range(turns)]
    return {"messages": messages}


def content(size: int, with_pieces: bool, run: int) -> Any:
    return {"content": text(size, run % 9), "with_pieces": with_pieces}


def tokens(url: str, size: int, run: int) -> Any:
    return json.load(call(url, "/tokenize", content(size, False, run)))


def prompt(size: int, answers: int, run: int) -> Any:
    return {"prompt": uncached(size, run), "n": answers} | ANSWER


def gap(size: int, run: int) -> Any:
    whole = uncached(size, run)
    return {"input_prefix": whole[: size * 3 // 4], "input_suffix": whole[size * 3 // 4 :]} | ANSWER


def cases(url: str) -> Iterator[tuple[str, str, int, Callable[[int], Any]]]:
    """The route, the input in words, the number of runs, and what makes the body of each."""
    for size, runs in ((100, 200), (1_000_000, 5)):
        words = f"{size:,} bytes"
        yield "/tokenize", words, runs, partial(content, size, False)
        yield "/tokenize", f"{words}, with pieces", runs, partial(content, size, True)
        yield "/detokenize", words, runs, partial(tokens, url, size)
    for turns, runs in ((1, 200), (201, 5)):
        yield "/apply-template", f"{turns} turns", runs, partial(conversation, turns)
    for size in (100, 4000):
        words = f"{size:,} bytes, 16 tokens"
        for answers in (1, 3):
            yield "/v1/completions", f"{words}, n = {answers}", 3, partial(prompt, size, answers)
        yield "/infill", words, 3, partial(gap, size)


@contextmanager
def serve_peer(program: str, model: str, threads: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "-m", model, "--port", str(port), "-c", str(CONTEXT), "-t", threads]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as peer:
        try:
            while peer.poll() is None:
                with suppress(OSError), call(f"http://127.0.0.1:{port}", "/health"):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            peer.kill()


def seconds(url: str, path: str, body: Any) -> float:
    data = json.dumps(body).encode()
    start = time.perf_counter()
    with call(url, path, data) as response:
        response.read()
    return time.perf_counter() - start


def main() -> None:
    program, model, peer_program, threads = [*sys.argv[1:], "2"][:4]
    options = ["--device", "cpu", "--max-context", CONTEXT, "--pool-workers", threads]
    with (
        serve(program, model, *options) as server,
        serve_peer(peer_program, model, threads) as peer,
    ):
        server.wait_for("engine_ready")
        print("| Route | Input | varve, ms | llama.cpp, ms |\n|---|---|---|---|")
        for path, words, runs, make_body in cases(server.url):
            bodies = map(make_body, range(runs))
            times = [[seconds(url, path, body) for url in (server.url, peer)] for body in bodies]
            ours, theirs = (1000 * min(side) for side in zip(*times, strict=True))
            print(f"| `{path}` | {words} | {ours:.2f} | {theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
