"""Two real replicas behind a real HAProxy, with the configuration that is shipped."""

import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import openai
import pytest

from harness import TIMEOUT_S, Server, Varve
from serving import engine_pid, eventually

CONFIGURATION = Path(__file__).parents[2] / "ci/examples/haproxy.cfg"
HAPROXY = shutil.which("haproxy", path=os.environ["PATH"] + ":/usr/sbin")


@contextmanager
def balancer(replicas: list[Server]) -> Iterator[openai.OpenAI]:
    with socket.create_server(("127.0.0.1", 0)) as front:
        addresses = {f"VARVE_REPLICA_{n}": f"{r.host}:{r.port}" for n, r in enumerate(replicas, 1)}
        process = subprocess.Popen(
            [str(HAPROXY), "-db", "-f", CONFIGURATION],
            env={"VARVE_FRONT": f"fd@{front.fileno()}", **addresses},
            pass_fds=[front.fileno()],
        )
        url = f"http://127.0.0.1:{front.getsockname()[1]}/v1"
    try:
        yield openai.OpenAI(base_url=url, api_key="none", max_retries=0, timeout=TIMEOUT_S)
    finally:
        process.kill()
        process.wait()


class Conversation:
    def __init__(self, front: openai.OpenAI, name: str) -> None:
        self.front, self.name = front, name
        self.messages: list = []

    def turn(self) -> int:
        """How many tokens were reused."""
        self.messages.append({"role": "user", "content": f"{self.name} goes on. " * 8})
        answer = self.front.chat.completions.create(
            model="any",
            messages=self.messages,
            max_tokens=2,
            extra_headers={"x-session-id": self.name},
        )
        self.messages.append({"role": "assistant", "content": "Yes."})
        return answer.usage.prompt_tokens_details.cached_tokens


@pytest.mark.skipif(HAPROXY is None, reason="needs haproxy")
def test_conversations_keep_their_replica_and_outlive_it(
    varve: Varve, tiny_model: Callable[..., Path]
) -> None:
    with ExitStack() as stack:
        options = ["--device", "cpu", "--pool-workers", 1, "--max-context", 1024]
        replicas = [stack.enter_context(varve.serve(tiny_model(), *options)) for _ in range(2)]
        for replica in replicas:
            engine_pid(replica)
        front = stack.enter_context(balancer(replicas))
        # An odd number, so that taking turns would move each of them.
        conversations = [Conversation(front, name) for name in ("ada", "bob", "cyd")]
        for conversation in conversations:
            conversation.turn()
        assert all(conversation.turn() > 32 for conversation in conversations)
        served = [len(replica.events("request_accepted")) for replica in replicas]
        assert sorted(served) == [2, 4]

        doomed = replicas[served.index(2)]
        os.killpg(doomed.process.pid, signal.SIGKILL)
        eventually(lambda: doomed.process.poll() is not None)
        assert sorted(conversation.turn() > 32 for conversation in conversations) == [
            False,
            True,
            True,
        ]
        assert all(conversation.turn() > 32 for conversation in conversations)
