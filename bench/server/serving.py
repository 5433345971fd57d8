"""Starts a server for a benchmark, the way the tests do."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
from tests.python.harness import Server, Varve

__all__ = ["Server", "Varve", "serve"]


@contextmanager
def serve(program: str | Path, model: object, *options: object) -> Iterator[Server]:
    """On a free port and with a new state folder. After a failure it prints the server's log."""
    with tempfile.TemporaryDirectory() as folder:
        varve = Varve(Path(program).resolve(), Path(folder), prints_logs=False)
        with varve.serve(model, *options) as server:
            try:
                yield server
            except Exception:
                print(server.log(), file=sys.stderr)
                raise
