"""Writes GGUF files, and changed copies of them."""

import gguf


def write_and_close(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def rewrite(source, path, keys=None, change_tensors=lambda tensors: None):
    """`change_tensors` edits a dict of arrays; one of quantised bytes goes with its type."""
    reader = gguf.GGUFReader(source)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(path, architecture)
    for key, field in reader.fields.items():
        if not key.startswith("GGUF.") and key != "general.architecture":
            value = (keys or {}).get(key.removeprefix(f"{architecture}."), field.contents())
            writer.add_key_value(key, value, *field.types)
    for key, value in (keys or {}).items():
        if f"{architecture}.{key}" not in reader.fields:
            writer.add_uint32(f"{architecture}.{key}", value)
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    change_tensors(tensors)
    for name, values in tensors.items():
        data, kind = values if isinstance(values, tuple) else (values, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    write_and_close(writer)
    return path
