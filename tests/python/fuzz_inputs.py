"""Writes the first inputs of the fuzzers for HTTP and pictures: fuzz_inputs.py FOLDER"""

import gzip
import sys
from pathlib import Path

from test_picture_files import FILES

POST = b"POST /v1/messages?a=b HTTP/1.1\r\nHost: localhost\r\n"
PACKED = gzip.compress(b"{}" * 50, mtime=0)
REQUESTS = [
    b"GET /health HTTP/1.0\r\nConnection: keep-alive\r\nX: ~\r\n\r\nHEAD / HTTP/1.1\r\n\r\n",
    POST + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n{}\r\n" + POST + b"\r\n",
    POST + b'Transfer-Encoding: chunked\r\n\r\n1;a="~"\r\n{\r\n1\r\n}\r\n0\r\nX: ~\r\n\r\n',
    POST + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%s" % (len(PACKED), PACKED),
]

if __name__ == "__main__":
    for reader, inputs in [("http", REQUESTS), ("picture", list(FILES.values()))]:
        for number, content in enumerate(inputs):
            (Path(sys.argv[1]) / reader / f"first-{number}").write_bytes(content)
