"""Pictures for tests, made with Pillow."""

import base64
import io
import struct
import zlib

import numpy as np
from PIL import Image


def draw(width: int, height: int, seed: int = 1) -> Image.Image:
    """Blotches of colour under some noise, so that both place and resampling matter."""
    random = np.random.default_rng(seed)
    blotches = Image.fromarray(random.integers(200, size=(7, 9, 3), dtype=np.uint8))
    noise = random.integers(56, size=(height, width, 3), dtype=np.uint8)
    return Image.fromarray(np.asarray(blotches.resize((width, height))) + noise)


def file_of(picture: Image.Image, kind: str = "PNG", **options: object) -> bytes:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_file(
    width: int, height: int, rows: bytes, depth: int = 8, interlaced: bool = False
) -> bytes:
    """In red, green and blue. `rows` have their filter bytes, and need not fit the size."""
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, interlaced))
    data = png_chunk(b"IDAT", zlib.compress(rows))
    return b"\x89PNG\r\n\x1a\n" + header + data + png_chunk(b"IEND", b"")


def data_url(file: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(file).decode()


def question(*parts: str) -> list[dict[str, object]]:
    """A Chat Completions conversation of one message. A part with a scheme is a picture."""
    content = [
        {"type": "image_url", "image_url": {"url": part}}
        if part.startswith(("data:", "http:", "file:"))
        else {"type": "text", "text": part}
        for part in parts
    ]
    return [{"role": "user", "content": content}]
