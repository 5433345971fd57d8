"""A hub on loopback. Like the real one, it redirects large files to a second origin."""

import hashlib
import json
import re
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
    last_byte: int | None
    is_download: bool = False  # it asks for the end of a large file, as no look at a header does


@dataclass
class MockHub:
    urls: dict[str, str] = field(default_factory=dict)
    repositories: dict[str, dict[str, bytes]] = field(default_factory=dict)
    # The files of earlier commits, by their ids. main stands for those in `repositories`.
    history: dict[str, dict[str, bytes]] = field(default_factory=dict)
    token: str | None = None  # if set, the hub refuses any other
    is_private: bool = True  # and also requests without one
    limits: list[dict[str, str]] = field(default_factory=list)  # headers of the next answers: 429
    pages_at: str = "hub"  # the origin that links to further pages name
    listing_changes: dict[str, Any] = field(default_factory=dict)  # made to each entry
    # For the next downloads: cut, stall, hold, short, no-range, corrupt, extra, loop, or a status.
    troubles: list[str | int] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    sent_bytes: int = 0  # of large files
    holding: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)

    def downloads(self) -> list[Request]:
        return [request for request in self.requests if request.is_download]

    def commit(self, repository: str) -> str:
        files = self.repositories[repository]
        commit = hashlib.sha1(repr([self.entry(*file) for file in files.items()]).encode())
        self.history[commit.hexdigest()] = dict(files)
        return commit.hexdigest()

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
        hub, url = self.hub, urlsplit(self.path)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        first, last = map(int, wanted.groups()) if wanted else (0, None)
        request = Request(self.origin, self.path, self.headers.get("Authorization"), first, last)
        hub.requests.append(request)
        owner, name, view, revision, *path = url.path.removeprefix("/api/models")[1:].split("/")
        repository, files = f"{owner}/{name}", hub.history.get(revision)
        accepted = [f"Bearer {hub.token}", *([] if hub.is_private else [None])]
        if hub.limits:
            self.reply(429, b"slow down", **hub.limits.pop(0))
        elif self.origin == "hub" and hub.token and request.authorization not in accepted:
            self.reply(401)
        elif view == "revision" and repository in hub.repositories:
            commit = hub.commit(repository) if revision == "main" else revision
            self.reply(200, json.dumps({"sha": commit}).encode())
        elif files is None:
            self.reply(404)
        elif view == "tree":
            self.list_files(files, url.path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        elif last is None:
            self.reply(400, b"a file must be asked for by a range with an end")
        elif self.origin == "cdn":
            self.send_file(files["/".join(path)], request)
        elif is_large(url.path):
            self.reply(302, b"Found", Location=hub.urls["cdn"] + self.path)
        else:
            self.reply(200, files["/".join(path)])

    def reply(self, status: int, body: bytes = b"", length: int = 0, /, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content_Length": str(length or len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def list_files(self, files: dict[str, bytes], path: str, cursor: int) -> None:
        entries = [{"type": "directory", "path": "folder"}]
        entries += [self.hub.entry(*file) for file in files.items()]
        body = json.dumps(entries[cursor : cursor + PAGE]).encode()
        page = self.hub.urls[self.hub.pages_at] + path
        more = f'<{page}>; rel="first", <{page}?cursor={cursor + PAGE}>; rel="next"'
        self.reply(200, body, Link=more if cursor + PAGE < len(entries) else "")

    def send_file(self, data: bytes, request: Request) -> None:
        first, end = request.first_byte, min(request.last_byte + 1, len(data))
        request.is_download = end == len(data)
        trouble = self.hub.troubles.pop(0) if self.hub.troubles and request.is_download else None
        if isinstance(trouble, int):
            return self.reply(trouble, b"sorry")
        if trouble == "loop":
            return self.reply(307, Location=self.path)
        if trouble == "no-range":
            first = 0
        if trouble == "short":
            end = (first + end) // 2
        body = data[first:end]
        body = {"corrupt": body[:-1] + b"?", "extra": body + b"?"}.get(trouble or "", body)
        sent = len(body) // 2 if trouble in ("cut", "stall", "hold") else len(body)
        self.hub.sent_bytes += sent
        place = f"bytes {first}-{end - 1}/{len(data)}"
        status = 200 if trouble == "no-range" else 206
        self.reply(status, body[:sent], len(body), Content_Range=place)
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
