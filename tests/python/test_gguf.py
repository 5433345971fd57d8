"""The reader and the writer against the gguf package, and what a bad file is told."""

import struct
import subprocess

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType as Kind

from model_files import write_and_close

VALUES = {
    Kind.UINT8: 200,
    Kind.INT8: -100,
    Kind.UINT16: 60_000,
    Kind.INT16: -30_000,
    Kind.UINT32: 4_000_000_000,
    Kind.INT32: -2_000_000_000,
    Kind.FLOAT32: 0.15625,
    Kind.BOOL: True,
    Kind.STRING: "é世界\n" * 20_000,  # longer than the reader's buffer
    Kind.UINT64: 2**64 - 1,
    Kind.INT64: -(2**63),
    Kind.FLOAT64: 0.1,
}
TYPES = (
    "F32 F16 BF16 Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K "
    "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_NL IQ4_XS MXFP4"
)


def write_with_gguf(path, types=TYPES, alignment=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for kind, value in VALUES.items():
        writer.add_key_value(f"one.{kind.name}", value, kind)
        writer.add_key_value(f"many.{kind.name}", [value] * 3, Kind.ARRAY, sub_type=kind)
    random = np.random.default_rng(1)
    for name in types.split():
        shape = gguf.quant_shape_to_byte_shape((2, 3, 256), Type[name])
        writer.add_tensor(name, random.integers(0, 256, shape, np.uint8), raw_dtype=Type[name])
    write_and_close(writer)
    return sorted(path.parent.glob(f"{path.stem}*"))


def contents(paths):
    readers = [gguf.GGUFReader(path) for path in paths]
    keys = {
        key: (field.types, field.contents())
        for key, field in readers[0].fields.items()
        if key.startswith(("one.", "many."))
    }
    tensors = {
        tensor.name: (tensor.tensor_type, list(tensor.shape), tensor.data.tobytes())
        for reader in readers
        for tensor in reader.tensors
    }
    assert len(keys) == 2 * len(VALUES) and len(tensors) == len(TYPES.split())
    return keys, tensors


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ({}, 1),
        ({"alignment": 256}, 3),
        ({"split_max_tensors": 7}, 1),
        ({"split_max_tensors": 7, "small_first_shard": True}, 2),
    ],
)
def test_a_model_survives_our_reader_and_writer(build_dir, tmp_path, options, files):
    theirs = write_with_gguf(tmp_path / "theirs.gguf", **options)
    command = [build_dir / "bin/copy_gguf", theirs[-1], tmp_path / "ours.gguf", str(files)]
    subprocess.run(command, check=True)
    ours = sorted(tmp_path.glob("ours*"))
    assert len(ours) == files
    assert contents(ours) == contents(theirs)


def refusal(varve, path):
    message = varve.run("pull", path, status=2).stderr
    assert str(path.parent) in message
    return message


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (struct.pack("<Q", 2) + b"{}", "safetensors"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\x03\x04", "PyTorch"),
        (b"hello", "does not start with the letters GGUF"),
        (b"GGUF" + struct.pack("<III", 1, 0, 0), "version 1"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "big-endian"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "tensors, and the limit is"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 9), "truncated"),
    ],
)
def test_a_foreign_file_is_named_for_what_it_is(varve, tmp_path, data, cause):
    (tmp_path / "model.gguf").write_bytes(data)
    assert cause in refusal(varve, tmp_path / "model.gguf")


@pytest.mark.parametrize(
    "name",
    [kind.name for kind in gguf.GGML_QUANT_SIZES if kind.name not in [*TYPES.split(), "Q2_0"]],
)
def test_every_other_type_is_refused_by_name(varve, tmp_path, name):
    [path] = write_with_gguf(tmp_path / "model.gguf", types=f"F16 {name}")
    assert f"tensor '{name}': its type {name} is not supported" in refusal(varve, path)


def test_a_bad_tensor_is_named(varve, tmp_path):
    [path] = write_with_gguf(tmp_path / "model.gguf", types="F16 Q8_0")
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    assert "truncated" in refusal(varve, path) and "tensor 'Q8_0'" in refusal(varve, path)

    entry = b"F16" + struct.pack("<IQQQ", 3, 256, 3, 2)
    for type_id, cause in [
        (Type.F32, "as F32 it needs 6144 bytes"),
        (99, "its type 99 is unknown"),
    ]:
        path.write_bytes(whole.replace(entry + b"\x01", entry + bytes([type_id])))
        assert f"tensor 'F16': {cause}" in refusal(varve, path)


def test_a_split_model_must_be_whole(varve, tmp_path):
    first, second, third = write_with_gguf(tmp_path / "model.gguf", split_max_tensors=8)
    assert varve.path_from("pull", first) == first
    renamed = second.rename(tmp_path / "renamed.gguf")
    assert f"{second}: part 2 of 3 of the model is missing" in refusal(varve, first)
    assert "its name must end in -00002-of-00003.gguf" in refusal(varve, renamed)
    second.write_bytes(third.read_bytes())
    assert "says that it is part 3 of 3" in refusal(varve, first)
