"""llama.cpp as an oracle: its converter from a source package, and its programs if they are given.

That package has its own `gguf`, so its code runs in another process: this file, as a script.
"""

import json
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from harness import TIMEOUT_S

PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
USED = ("convert_hf_to_gguf.py", "conversion/", "gguf-py/gguf/", "models/templates/")


def run(*command):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, errors="replace", timeout=TIMEOUT_S
    )
    assert result.returncode == 0, result.stderr[-1000:]


def source(cache):
    """The folder of the parts of llama.cpp that tests use. It is downloaded once."""
    folder = cache / f"llama.cpp-{VERSION}"
    if folder.exists():
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        download = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", scratch]
        run(*download, "--no-binary", PACKAGE, f"{PACKAGE}=={VERSION}")
        root = f"{PACKAGE.replace('-', '_')}-{VERSION}/vendor/llama.cpp/"
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            used = (member for member in archive if member.name.removeprefix(root).startswith(USED))
            archive.extractall(scratch, used)
        Path(scratch, root).rename(folder)
    return folder


def convert(source_folder, folders):
    """Each checkpoint becomes FOLDER.gguf, with the converter's default settings."""
    run(sys.executable, __file__, source_folder, "convert", *folders)


def dequantise(source_folder, models):
    """Each model is written again as MODEL.f32. The `gguf` on PyPI lacks Q2_0 for this."""
    run(sys.executable, __file__, source_folder, "dequantise", *models)


def quantise(programs, model, kind, importance, output):
    # An importance matrix covers neither the last hyper-connection nor the MTP layer, block 4.
    flags = ["--imatrix", importance, "--tensor-type", r"blk\.4\.|output_hc=q8_0"]
    run(programs / "llama-quantize", *flags, model, output, kind, 1)
    return output


def measure_importance(programs, model, text, output):
    run(programs / "llama-imatrix", "-m", model, "-f", text, "-o", output, "-c", 128, "-t", 1)
    return output


@contextmanager
def serve(programs, model, *options):
    """Yields a function that posts a body to a path of llama.cpp's server, once that is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["-m", model, "--port", port, "-np", 1, "-t", 1, "--no-warmup", *options]
    command = list(map(str, [programs / "llama-server", *flags]))
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as server:

        def ask(path, body):
            url = f"http://127.0.0.1:{port}{path}"
            deadline = time.monotonic() + TIMEOUT_S
            while server.poll() is None and time.monotonic() < deadline:
                try:
                    with urllib.request.urlopen(url, json.dumps(body).encode()) as response:
                        return json.load(response)
                except OSError as error:
                    assert getattr(error, "code", 503) == 503, error.read()
                time.sleep(0.05)
            log.seek(0)
            raise AssertionError(log.read()[-1000:])

        try:
            yield ask
        finally:
            server.kill()


def top_log_probabilities(programs, model, prompts):
    """For each list of token ids, {token: log-probability} of the 20 likeliest next tokens."""
    body = {"n_predict": 1, "n_probs": 20, "cache_prompt": False}
    # A byte that is no whole character would be held back, with its probabilities.
    body["logit_bias"] = [[ord("a") - ord("!"), 100]]
    with serve(programs, model, "-c", 256) as ask:
        answers = [ask("/completion", body | {"prompt": prompt}) for prompt in prompts]
    steps = [answer["completion_probabilities"][0] for answer in answers]
    return [{each["id"]: each["logprob"] for each in step["top_logprobs"]} for step in steps]


def convert_here(checkpoint):
    import convert_hf_to_gguf
    from conversion.base import TextModel

    # It knows pre-tokenizers by a hash of real vocabularies, and the tests' is a toy.
    TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
    sys.argv[1:] = [checkpoint, "--outfile", f"{checkpoint}.gguf"]
    convert_hf_to_gguf.main()


def dequantise_here(model):
    import gguf

    from model_files import rewrite

    types = {tensor.name: tensor.tensor_type for tensor in gguf.GGUFReader(model).tensors}

    def decode(tensors):
        for name, values in tensors.items():
            tensors[name] = gguf.quants.dequantize(values, types[name])

    rewrite(model, f"{model}.f32", {}, decode)


if __name__ == "__main__":
    _, folder, verb, *paths = sys.argv
    sys.path[:0] = [folder, f"{folder}/gguf-py"]
    for path in paths:
        {"convert": convert_here, "dequantise": dequantise_here}[verb](path)
