"""Checks what one request can cost the server: python3 bench/server/costs.py build/varve [PATTERN]

Each list, string and nesting of each route (hard_requests.py) is grown to the usual size of a body,
to ten times that, to the most text that a context of 256K takes, and to the limit. Each kind
gets a new server, whose memory is capped at what the docs allow, while /health is asked for.
The engine's work is left out: a client whose request was accepted leaves soon afterwards.
"""

import http.client
import re
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path

from client import call
from hard_requests import SHAPES, Request

from serving import Server, Varve, serve

MIB = 1 << 20
SIZES = [40_000, 400_000, 4_000_000, 33_000_000]
# Memory and time for a body's every byte, and besides.
BYTES_PER_BYTE, BASE_BYTES, PICTURE_BYTES = 20, 160 * MIB, 400 * MIB
SECONDS_PER_BYTE, BASE_SECONDS = 0.1e-6, 1.5
PICTURE_SECONDS_PER_BYTE, PICTURE_SECONDS = 2e-6, 3
HEALTH_MS = 50
CROWD = 64


@dataclass
class Cost:
    cpu_ms: float = 0
    mib: float = 0
    health_ms: float = 0
    # The serving thread's processor time during one /health, which other programs do not disturb.
    busy_ms: float = 0

    def __str__(self) -> str:
        return "".join(f"{getattr(self, one.name):11.0f}" for one in fields(self))


def status_bytes(server: Server, name: str) -> int:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition(f"{name}:")[2].split()[0]) << 10


@dataclass
class Memory:
    data: int
    resident: int


def memory_of(server: Server) -> Memory:
    return Memory(status_bytes(server, "VmData"), status_bytes(server, "VmRSS"))


def cpu_ms(server: Server) -> float:
    return time.clock_gettime(~server.process.pid << 3 | 2) * 1000  # as clock_getcpuclockid()


def serving_thread_ms(server: Server) -> float:
    return int(Path(f"/proc/{server.process.pid}/schedstat").read_text().split()[0]) / 1e6


def connect(server: Server) -> closing[http.client.HTTPConnection]:
    return closing(http.client.HTTPConnection(server.host, server.port, timeout=120))


@contextmanager
def measure(server: Server, resident: int) -> Iterator[Cost]:
    """Until the server has let go of all that was sent meanwhile. Memory counts from `resident`."""
    cost, is_sent = Cost(), threading.Event()

    def watch_health() -> None:
        with connect(server) as link:
            while True:
                was_sent = is_sent.is_set()
                start, busy = time.perf_counter(), serving_thread_ms(server)
                link.request("GET", "/health")
                health = link.getresponse().read()
                cost.health_ms = max(cost.health_ms, (time.perf_counter() - start) * 1000)
                cost.busy_ms = max(cost.busy_ms, serving_thread_ms(server) - busy)
                if was_sent and b'"request_body_bytes":0,' in health:
                    return
                time.sleep(0.005)

    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    spent = cpu_ms(server)
    with ThreadPoolExecutor(1) as pool:
        watch = pool.submit(watch_health)
        try:
            yield cost
        finally:
            is_sent.set()
        watch.result()
    cost.cpu_ms = cpu_ms(server) - spent
    cost.mib = (status_bytes(server, "VmHWM") - resident) / MIB


def send(server: Server, request: Request) -> tuple[int, str]:
    """The status, or 0 without a response, and the start of an error."""
    with connect(server) as link, suppress(OSError, http.client.HTTPException):
        link.request("POST", request.path, request.body, request.headers)
        response = link.getresponse()
        if response.status != 200:
            return response.status, response.read().decode().partition('"message":')[2][:90]
        while request.awaits_answer and response.read(MIB):
            pass
        return 200, ""
    return 0, ""


@contextmanager
def new_server(program: str, models: Path) -> Iterator[Server]:
    flags = ["--device", "cpu", "--pool-workers", 1, "--max-context", "256k", "--vision"]
    flags += ["--conversation-cache-mib", 0, "--slot-save-path", models]
    with serve(program, models / "model.gguf", *flags) as server:
        call(server.url, "/load", {})
        yield server


def check(server: Server, name: str, request: Request, idle: Memory) -> tuple[Cost, bool]:
    size = request.size or len(request.body)
    has_pictures = name.startswith("pictures")
    most_bytes = BYTES_PER_BYTE * size + BASE_BYTES + has_pictures * PICTURE_BYTES
    most_s = SECONDS_PER_BYTE * size + BASE_SECONDS
    most_s += has_pictures * (PICTURE_SECONDS_PER_BYTE * size + PICTURE_SECONDS)
    cap = idle.data + most_bytes
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, resource.RLIM_INFINITY))
    with measure(server, idle.resident) as cost:
        status, error = send(server, request)
    is_within = 0 < status < 500 and cost.cpu_ms <= most_s * 1000 and cost.busy_ms <= HEALTH_MS
    print(f"{name[-60:]:60}{size:10}{cost}  {'' if is_within else 'BEYOND '}{status} {error}")
    return cost, is_within


def check_sizes(server: Server, name: str) -> Iterator[tuple[int, Cost, bool]]:
    """What a smaller request leaves behind counts against the next."""
    idle, last_body = memory_of(server), b""
    for size in SIZES:
        request = SHAPES[name](size)
        if request.body == last_body:  # a limit on values has been reached
            return
        last_body = request.body
        yield size, *check(server, name, request, idle)


def check_crowd(server: Server, name: str, size: int) -> bool:
    request, idle = SHAPES[name](size), memory_of(server)
    with measure(server, idle.resident) as cost, ThreadPoolExecutor(CROWD) as pool:
        statuses = {status for status, _ in pool.map(send, [server] * CROWD, [request] * CROWD)}
    print(f"{f'{CROWD} at once: {name}'[-60:]:60}{len(request.body):10}{cost}  {statuses}")
    return 0 not in statuses and cost.busy_ms <= HEALTH_MS


def check_departure(server: Server, name: str, size: int) -> None:
    request = SHAPES[name](size)
    with connect(server) as link:
        link.request("POST", request.path, request.body)
        time.sleep(0.05)
    with measure(server, memory_of(server).resident) as cost:
        pass
    print(f"{f'after leaving: {name}'[-60:]:60}{len(request.body):10}{cost}")


CROWDS = [
    ("schema: patterns of many states", SIZES[0]),
    ("pictures: the largest", 8000),
    ("arguments of many values", SIZES[1]),
    ("nested objects", SIZES[3]),
]
DEPARTURES = [
    ("schema: patterns of many states", SIZES[0]),
    ("pictures: the largest", SIZES[1]),
    ("text of spaces", 1_000_000),
    ("nested objects", SIZES[3]),
]


def main(program: str, pattern: str = "") -> int:
    print(f"{'':60}{'bytes':>10}" + "".join(f"{one.name:>11}" for one in fields(Cost)))
    costs: dict[int, list[Cost]] = {size: [] for size in SIZES}
    is_right = True
    with tempfile.TemporaryDirectory() as folder:
        models = Path(folder)
        varve = Varve(Path(program).resolve(), models)
        synth = ["synth", "--arch", "qwen4exp", "--size", "tiny", "-o"]
        varve.run(*synth, models / "model.gguf")
        varve.run(*synth, models / "mmproj.gguf", "--mmproj")
        for name in filter(re.compile(pattern).search, SHAPES):
            with new_server(program, models) as server:
                for size, cost, is_within in check_sizes(server, name):
                    is_right &= is_within
                    costs[size] += [] if name.startswith("pictures") else [cost]
        for name, size in CROWDS if re.search(pattern, "at once") else []:
            with new_server(program, models) as server:
                is_right &= check_crowd(server, name, size)
        for name, size in DEPARTURES if re.search(pattern, "after leaving") else []:
            with new_server(program, models) as server:
                check_departure(server, name, size)
    for size, some in costs.items():
        worst = Cost(*(max((getattr(c, f.name) for c in some), default=0) for f in fields(Cost)))
        print(f"{f'the worst of {len(some)}, without pictures':60}{size:10}{worst}")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
