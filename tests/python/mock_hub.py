"""A hub on loopback. Like the real one, it redirects large files to a second origin."""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

PAGE = 3


@dataclass
class Request:
    origin: str  # "hub" or "cdn"
    path: str
    authorization: str | None
    first_byte: int


@dataclass
class MockHub:
    urls: dict[str, str] = field(default_factory=dict)
    repositories: dict[str, dict[str, bytes]] = field(default_factory=dict)
    token: str | None = None  # if set, the hub demands it
    listing_changes: dict[str, Any] = field(default_factory=dict)  # made to each entry
    # For the next downloads: cut, stall, hold, no-range, corrupt, extra, loop, or a status.
    troubles: list[str | int] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    holding: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)

    def downloads(self) -> list[Request]:
        return [request for request in self.requests if request.origin == "cdn"]

    def entry(self, path: str, data: bytes) -> dict[str, Any]:
        oid = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
        entry: dict[str, Any] = {"type": "file", "path": path, "size": len(data), "oid": oid}
        if is_large(path):
            entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest()}
        return entry | self.listing_changes


def is_large(path: str) -> bool:
    return path.endswith((".gguf", ".safetensors"))


class Handler(BaseHTTPRequestHandler):
    hub: MockHub
    origin: str

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        first = int(self.headers.get("Range", "bytes=0-")[6:-1])
        authorization = self.headers.get("Authorization")
        self.hub.requests.append(Request(self.origin, self.path, authorization, first))
        url = urlsplit(self.path)
        owner, name, _, _, *path = url.path.removeprefix("/api/models")[1:].split("/")
        files = self.hub.repositories.get(f"{owner}/{name}")
        if self.origin == "hub" and self.hub.token and authorization != f"Bearer {self.hub.token}":
            self.reply(401)
        elif files is None:
            self.reply(404)
        elif not path:
            self.list_files(files, url.path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        elif self.origin == "cdn":
            self.send_file(files["/".join(path)], first)
        elif is_large(url.path):
            self.reply(302, b"Found", Location=self.hub.urls["cdn"] + self.path)
        else:
            self.reply(200, files["/".join(path)])

    def reply(self, status: int, body: bytes = b"", length: int = 0, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content_Length": str(length or len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def list_files(self, files: dict[str, bytes], path: str, cursor: int) -> None:
        entries = [{"type": "directory", "path": "folder"}]
        entries += [self.hub.entry(*file) for file in files.items()]
        body = json.dumps(entries[cursor : cursor + PAGE]).encode()
        more = f'<{self.hub.urls["hub"]}{path}?cursor={cursor + PAGE}>; rel="next"'
        self.reply(200, body, Link=more if cursor + PAGE < len(entries) else "")

    def send_file(self, data: bytes, first: int) -> None:
        trouble = self.hub.troubles.pop(0) if self.hub.troubles else None
        if isinstance(trouble, int):
            return self.reply(trouble, b"sorry")
        if trouble == "loop":
            return self.reply(307, Location=self.path)
        if trouble == "no-range":
            first = 0
        body = {"corrupt": data[:-1] + b"?", "extra": data + b"?"}.get(trouble or "", data)[first:]
        sent = len(body) // 2 if trouble in ("cut", "stall", "hold") else len(body)
        place = f"bytes {first}-{len(data) - 1}/{len(data)}"
        self.reply(206 if first else 200, body[:sent], len(body), Content_Range=place)
        if trouble in ("stall", "hold"):
            self.hub.holding.set()
            self.hub.release.wait()
        if trouble == "hold":
            self.wfile.write(body[sent:])


@contextmanager
def running_hub() -> Iterator[MockHub]:
    hub = MockHub()
    servers = []
    for origin in ("hub", "cdn"):
        handler = type(origin, (Handler,), {"hub": hub, "origin": origin})
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        hub.urls[origin] = f"http://127.0.0.1:{servers[-1].server_port}"
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,)).start()
    try:
        yield hub
    finally:
        hub.release.set()
        for server in servers:
            server.shutdown()
            server.server_close()
