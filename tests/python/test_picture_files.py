"""Picture files as programs really save them, decoded beside Pillow."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from drawing import draw, file_of, png_chunk, png_file

PICTURE = draw(53, 38)
SEE_THROUGH = Image.merge("RGBA", [*PICTURE.split(), draw(53, 38, 2).getchannel(0)])
TURNED = Image.Exif()
TURNED[ExifTags.Base.Orientation] = 6
FRAMES = {"save_all": True, "append_images": [draw(53, 38, 3)]}


def interlaced_png():
    """Pillow reads these, and does not write them."""
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [
        b"\0" + row.tobytes()
        for top, left, down, across in [*passes, (1, 0, 2, 1)]
        for row in np.asarray(PICTURE)[top::down, left::across]
    ]
    return png_file(53, 38, b"".join(rows), interlaced=True)


def deep_png():
    rows = (np.asarray(PICTURE).astype(">u2") * 257).astype(">u2")
    return png_file(53, 38, b"".join(b"\0" + row.tobytes() for row in rows), depth=16)


def with_chunk(file, chunk):
    return file[:33] + chunk + file[33:]


FILES = {
    "png": file_of(PICTURE),
    "png with alpha": file_of(SEE_THROUGH),
    "png in grey": file_of(PICTURE.convert("L")),
    "png in grey with alpha": file_of(SEE_THROUGH.convert("LA")),
    "png of one bit": file_of(PICTURE.convert("1")),
    "png with a palette": file_of(PICTURE.quantize(13), bits=4, transparency=2),
    "png with a transparent colour": file_of(PICTURE, transparency=PICTURE.getpixel((0, 0))),
    "png of 16 bits": deep_png(),
    "png interlaced": interlaced_png(),
    "png with gamma": with_chunk(file_of(PICTURE), png_chunk(b"gAMA", struct.pack(">I", 100000))),
    "png with a bad profile": file_of(PICTURE, icc_profile=b"nonsense"),
    "png turned": file_of(PICTURE, exif=TURNED),
    "png animated": file_of(PICTURE, **FRAMES),
    "png with bytes after it": file_of(PICTURE) + b"more",
    "jpeg": file_of(PICTURE, "JPEG"),
    "jpeg unsubsampled": file_of(PICTURE, "JPEG", subsampling=0, quality=98),
    "jpeg progressive": file_of(PICTURE, "JPEG", progressive=True),
    "jpeg in grey": file_of(PICTURE.convert("L"), "JPEG"),
    "jpeg for print": file_of(Image.merge("CMYK", SEE_THROUGH.split()), "JPEG"),
    "jpeg with restarts": file_of(PICTURE, "JPEG", restart_marker_rows=1),
    "jpeg turned": file_of(PICTURE, "JPEG", exif=TURNED, xmp=b"<x/>"),
    "jpeg of two pictures": file_of(PICTURE, "MPO", **FRAMES),
    "gif": file_of(PICTURE, "GIF", interlace=False),
    "gif interlaced": file_of(PICTURE, "GIF", interlace=True, comment="a comment"),
    "gif transparent": file_of(PICTURE.quantize(9), "GIF", transparency=1),
    "gif animated": file_of(PICTURE, "GIF", loop=0, **FRAMES),
    "webp": file_of(PICTURE, "WEBP"),
    "webp lossless": file_of(SEE_THROUGH, "WEBP", lossless=True),
    "webp with alpha": file_of(SEE_THROUGH, "WEBP"),
    "webp turned": file_of(PICTURE, "WEBP", exif=TURNED),
    "webp animated": file_of(PICTURE, "WEBP", **FRAMES),
}


@pytest.fixture
def decode(build_dir, tmp_path):
    """The pixels, or the words with which the file is refused."""

    def run(file):
        (tmp_path / "picture").write_bytes(file)
        command = [build_dir / "bin/dump_pixels", tmp_path / "picture"]
        result = subprocess.run(command, capture_output=True)
        assert result.returncode in (0, 2)
        if result.returncode:
            return result.stderr.decode()
        return np.asarray(Image.open(io.BytesIO(result.stdout))).astype(int)

    return run


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_pillows_pixels(decode, name):
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(FILES[name]))).convert("RGBA")
    expected = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture)
    assert np.abs(decode(FILES[name]) - np.asarray(expected)[..., :3]).max() <= 1


@pytest.mark.parametrize("name", ["png", "jpeg", "jpeg progressive", "gif", "webp"])
def test_a_file_that_is_cut_off_is_refused(decode, name):
    file = FILES[name]
    for length in [4, 20, len(file) // 2, len(file) * 9 // 10]:
        assert "file that cannot be read: " in decode(file[:length])


def test_a_jpeg_may_lack_its_last_marker(decode):
    assert (decode(FILES["jpeg"][:-2]) == decode(FILES["jpeg"])).all()


def test_small_files_cannot_ask_for_endless_work(decode):
    file = FILES["jpeg progressive"]
    first = file.index(b"\xff\xda")
    scan = file[first : file.index(b"\xff\xc4", first)]
    assert "more than 64 scans" in decode(file[:first] + scan * 70 + file[first:])
    assert "does not end where it should" in decode(png_file(8, 8, bytes(1 << 27)))
    note = png_chunk(b"zTXt", b"note\0\0" + zlib.compress(bytes(1 << 22)))
    assert (decode(with_chunk(FILES["png"], note * 2000)) == np.asarray(PICTURE)).all()
    markers = b"\xff\xe1\0\2" * 2_000_000
    assert decode(file[:2] + markers + file[2:]).shape == (38, 53, 3)
