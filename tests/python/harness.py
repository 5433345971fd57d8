"""Runs the built programs as a user would."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Only there to end a test that hangs, so generous enough for a loaded machine.
TIMEOUT_S = 600.0


@dataclass
class Server:
    """A running `varve serve`."""

    process: subprocess.Popen[bytes]
    log_path: Path
    host: str = ""
    port: int = 0

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}"

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def events(self, name: str | None = None, **fields: object) -> list[dict[str, Any]]:
        """The whole lines of the log that have this event and these values."""
        lines = [json.loads(line) for line in self.log().split("\n")[:-1] if line.startswith("{")]
        wanted = fields | ({"event": name} if name else {})
        return [line for line in lines if wanted.items() <= line.items()]

    def wait_for(
        self, *names: str, nth: int = 1, timeout_s: float = TIMEOUT_S, **fields: object
    ) -> dict[str, Any]:
        """The nth line of the log that has one of these events, and these values."""
        deadline = time.monotonic() + timeout_s
        while True:
            ended = self.process.poll() is not None
            found = [line for line in self.events(None, **fields) if line["event"] in names]
            if len(found) >= nth:
                return found[nth - 1]
            if ended or time.monotonic() > deadline:
                raise AssertionError(f"the server never logged {names} {fields}:\n{self.log()}")
            time.sleep(0.02)

    def wait_for_log(self, pattern: str, timeout_s: float = TIMEOUT_S) -> re.Match[str]:
        """For a log in the text format, when its wording is what is tested."""
        deadline = time.monotonic() + timeout_s
        while True:
            ended = self.process.poll() is not None
            if match := re.search(pattern, self.log()):
                return match
            if ended or time.monotonic() > deadline:
                raise AssertionError(f"the server never logged {pattern!r}:\n{self.log()}")
            time.sleep(0.02)


@dataclass(frozen=True)
class Varve:
    """The binary. Unless a test says otherwise, its state folder is inside `scratch`."""

    path: Path
    scratch: Path
    prints_logs: bool = True

    def command(self, *arguments: object) -> list[str]:
        return [str(part) for part in (self.path, *arguments)]

    def environment(self, changes: Mapping[str, str] | None = None) -> dict[str, str]:
        return {**os.environ, "XDG_STATE_HOME": str(self.scratch), **(changes or {})}

    def run(
        self, *arguments: object, status: int | None = 0, env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end, and checks its exit status unless `status` is None."""
        result = subprocess.run(
            self.command(*arguments),
            env=self.environment(env),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_S,
        )
        assert status in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
        return result

    def json(self, *arguments: object, status: int | None = 0) -> list[Any]:
        """The objects that a command prints with --json."""
        output = self.run(*arguments, "--json", status=status).stdout
        return [json.loads(line) for line in output.splitlines()]

    def path_from(self, *arguments: object, env: Mapping[str, str] | None = None) -> Path:
        """The path that `synth` or `pull` prints."""
        return Path(self.run(*arguments, env=env).stdout.strip())

    @contextmanager
    def serve(
        self, model: object, *options: object, env: Mapping[str, str] | None = None
    ) -> Iterator[Server]:
        """Serves on a free port, and logs JSON. The engine may still be loading at the yield."""
        log_flags = [] if "--log-format" in options else ["--log-format", "json"]
        folder = Path(tempfile.mkdtemp(prefix="server-", dir=self.scratch))
        with (folder / "log").open("wb") as log:
            process = subprocess.Popen(
                self.command("serve", model, "--port", 0, *log_flags, *options),
                env=self.environment({"XDG_STATE_HOME": str(folder), **(env or {})}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        server = Server(process, folder / "log")
        try:
            if log_flags:
                url = server.wait_for("listening")["url"]
            else:
                url = server.wait_for_log(r"listening on (http://\S+:\d+)\D")[1]
            server.host, port = url.removeprefix("http://").rsplit(":", 1)
            server.port = int(port)
            yield server
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            if self.prints_logs:
                print(server.log())  # pytest shows it if the test has failed
