"""Granite 3.1 1B-A400M, a small model with trained experts. Needs --large-models."""

from pathlib import Path

import numpy as np
import openai
import pytest
from huggingface_hub import snapshot_download

from editors import continue_body
from test_completions import post, stream
from test_logits import top_tokens_by_transformers

NAME = "ibm-granite/granite-3.1-1b-a400m-instruct"


@pytest.fixture(scope="module")
def checkpoint(pytestconfig):
    if not pytestconfig.getoption("--large-models"):
        pytest.skip("needs --large-models")
    return Path(snapshot_download(NAME, allow_patterns=["*.json", "model.safetensors"]))


@pytest.fixture(scope="module")
def granite(varve, checkpoint):
    return lambda pack: varve.path_from("pull", checkpoint, "--pack", pack)


@pytest.fixture(scope="module")
def reference(checkpoint):
    return top_tokens_by_transformers(checkpoint)


def test_it_has_the_top_tokens_of_transformers(granite, reference, logits_of):
    tokens, expected = reference
    logits = logits_of(granite("BF16"), tokens, "--decode-from", 960)
    agreement = np.mean(logits.argmax(axis=1) == expected)
    print(f"the top token agrees at {agreement:.1%} of positions")
    assert agreement >= 0.99


def test_which_experts_a_gpu_has_cached_changes_no_bit(granite, reference, dump_logits):
    model, tokens = granite("Q8_0"), reference[0][:190]
    # A chunk whose experts are streamed, one that shares them with the CPU, and decoding.
    flags = ["--max-context", 256, "--prefill", 110, "--decode-from", 150]
    expected = dump_logits(model, tokens, *flags, "--device", "cpu").tobytes()
    for cached in (0, 200, "auto"):
        on_gpu = ["--device", "sim:rtx-5070", "--expert-cache", cached]
        assert dump_logits(model, tokens, *flags, *on_gpu).tobytes() == expected, cached


def test_it_answers_and_calls_a_tool(varve, granite):
    with varve.serve(granite("Q8_0")) as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none")

        def ask(question, **more):
            messages = [{"role": "user", "content": question}]
            answer = client.chat.completions.create(
                model="granite", messages=messages, temperature=0, max_tokens=100, **more
            )
            print(answer.choices[0].message)
            return answer.choices[0].message

        assert "Paris" in ask("What is the capital of France?").content
        city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        weather = {"name": "get_weather", "description": "The weather now", "parameters": city}
        tools = [{"type": "function", "function": weather}]
        (call,) = ask("What is the weather in Oslo?", tools=tools).tool_calls
        assert call.function.name == "get_weather"
        assert "Oslo" in call.function.arguments


def test_it_fills_in_a_gap(varve, granite):
    """It has the tokens for that, but seldom uses the suffix, in llama.cpp's server too."""
    prefix, suffix = "def print_one_two_three():\n    print('one')\n", "\n    print('three')\n"
    with varve.serve(granite("Q8_0")) as server:
        body = continue_body(f"<fim_prefix>{prefix}<fim_suffix>{suffix}<fim_middle>", 6)
        chunks = stream(server, "/v1/completions", **body)
        assert "".join(chunk["choices"][0]["text"] for chunk in chunks).split() == ["print('two')"]
        ask = {"prompt": prefix, "suffix": suffix, "max_tokens": 6, "temperature": 0}
        (choice,) = post(server, "/v1/completions", **ask)["choices"]
        assert choice["text"].split() == ["print('two')"]
