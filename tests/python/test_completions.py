"""Completions, llama.cpp's routes for editors, and several answers to one prompt."""

import json
import typing
from pathlib import Path

import openai
import pytest

import llama_cpp
from editors import continue_body, llama_vscode_body, llama_vscode_preparation
from serving import HELLO, client, fetch, get, never_stop

# The SDK calls this API deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
DIGITS = "0123456789" * 30  # a token each
SOURCE = Path(json.__file__).with_name("decoder.py").read_text()


@pytest.fixture(scope="module", params=["qwen3", "qwen4exp"])
def any_server(request, varve, tiny_model):
    with varve.serve(tiny_model(request.param), "--device", "cpu", "--parallel", 2) as running:
        yield running


@pytest.fixture(scope="module")
def coder(tiny_model, tmp_path_factory):
    """It has Qwen's markers for a repository too."""
    path = tmp_path_factory.mktemp("coder") / "coder.gguf"
    data = tiny_model().read_bytes()
    for old, new in {b"<|image_pad|>": b"<|repo_name|>", b"</tool_call>": b"<|file_sep|>"}.items():
        data = data.replace(b"\0" + old, b"\0" + new)  # where it is a whole string
    path.write_bytes(data)
    return path


@pytest.fixture(scope="module")
def server(varve, coder):
    with varve.serve(coder, "--device", "cpu", "--max-context", 4096) as running:
        yield running


@pytest.fixture(scope="module")
def smol(varve, smol_model):
    with varve.serve(smol_model(), "--device", "cpu", "--max-context", 4096) as running:
        yield running


def post(server, path, **body):
    status, text = fetch(server, path, body)
    assert status == 200, text
    return json.loads(text)


def tokenize(server, content, **more):
    return post(server, "/tokenize", content=content, **more)["tokens"]


def stream(server, path, **body):
    lines = fetch(server, path, body | {"stream": True})[1].splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


def test_the_sdk_gets_the_same_text_streamed_and_not(smol):
    ask = {"model": "any", "prompt": "1, 2, 3, 4,", "max_tokens": 9, "temperature": 0}
    whole = client(smol).completions.create(**ask, logprobs=2, stop=" 7")
    whole.model_validate(whole.to_dict())
    (choice,) = whole.choices
    assert (choice.text, choice.finish_reason) == (" 5, 6,", "stop")
    assert choice.logprobs.tokens[:3] == [" ", "5", ","]
    assert choice.logprobs.text_offset[:3] == [0, 1, 2]
    assert max(choice.logprobs.top_logprobs[1].items(), key=lambda pair: pair[1])[0] == "5"

    usage = {"stream_options": {"include_usage": True}}
    *chunks, last = client(smol).completions.create(**ask, **usage, echo=True, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == "1, 2, 3, 4, 5, 6, 7,"
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "length"]
    assert (last.choices, last.usage.prompt_tokens, last.usage.completion_tokens) == ([], 11, 9)


def test_each_answer_is_that_of_its_seed_and_the_prompt_is_read_once(any_server):
    sdk, before = client(any_server), get(any_server, "/metrics")["totals"]
    ask = {"model": "any", "prompt": DIGITS, "max_tokens": 12, "temperature": 1}
    several = sdk.completions.create(**ask, n=5, seed=3)
    after = get(any_server, "/metrics")["totals"]
    assert after["reused"] - before["reused"] == 4 * (len(DIGITS) - 1)
    alone = [sdk.completions.create(**ask, seed=3 + index) for index in range(5)]
    texts = [one.choices[0].text for one in alone]
    assert [(one.index, one.text) for one in several.choices] == list(enumerate(texts))
    assert len(set(texts)) == 5 and several.usage.prompt_tokens == len(DIGITS)
    assert several.usage.completion_tokens == sum(one.usage.completion_tokens for one in alone)
    streamed = [""] * 5
    for chunk in sdk.completions.create(**ask, n=5, seed=3, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert streamed == texts


def test_the_sdk_joins_several_chat_answers(any_server):
    sdk = client(any_server)
    tool = {"type": "function", "function": {"name": "f", "parameters": {"properties": {}}}}
    ask = {"model": "any", "messages": HELLO, "seed": 1, "reasoning_effort": "none", "n": 3}
    ask |= {"max_tokens": 8, "temperature": 1, "logprobs": True}
    whole = sdk.chat.completions.create(**ask)
    with sdk.chat.completions.stream(**ask) as events:
        for _ in events:
            pass
        joined = events.current_completion_snapshot
    for one, other in zip(whole.choices, joined.choices, strict=True):
        assert (one.message.content, one.logprobs) == (other.message.content, other.logprobs)
    assert len({choice.message.content for choice in whole.choices}) == 3

    ask |= {"tools": [tool], "tool_choice": "required", "parallel_tool_calls": False}
    calls = sdk.chat.completions.create(
        **ask | {"max_tokens": 200, "logit_bias": {str(ord("}")): 100}}
    ).choices
    assert len({choice.message.tool_calls[0].id for choice in calls}) == 3


def test_several_prompts_in_any_form(server):
    ask = {"max_tokens": 4, "temperature": 0}
    alone = [post(server, COMPLETIONS, prompt=text, **ask) for text in ("12", "345")]
    first, second = (one["choices"][0]["text"] for one in alone)
    for prompts in (["12", "345"], [[49, 50], ["3", 52, "5"]]):
        answer = post(server, COMPLETIONS, prompt=prompts, n=2, echo=True, **ask)
        texts = [choice["text"] for choice in answer["choices"]]
        assert texts == 2 * ["12" + first] + 2 * ["345" + second]
        assert answer["usage"]["prompt_tokens"] == 5


@pytest.mark.parametrize("path", [COMPLETIONS, "/completion"])
def test_token_ids_are_limited_by_the_context_alone(varve, tiny_model, path):
    with varve.serve(tiny_model(), "--max-context", "256k", "--lazy-load") as server:
        error = json.loads(fetch(server, path, {"prompt": [1] * 262_144})[1])["error"]
        assert error["message"].startswith("prompt is too long: 262144 tokens")


def test_only_a_whole_prompt_may_spell_control_tokens(server):
    def count(path, **fields):
        answer = post(server, path, n_predict=0, **fields)
        return answer.get("tokens_evaluated") or answer["usage"]["prompt_tokens"]

    marker = "<|fim_middle|>"
    as_text = len(tokenize(server, marker, parse_special=False))
    assert as_text > 5 and count(COMPLETIONS, prompt=marker) == 1
    assert count(COMPLETIONS, prompt=marker, suffix="") == 1
    assert count(COMPLETIONS, prompt=marker, suffix=marker) == 3 + 2 * as_text
    fields = {"input_prefix": marker, "prompt": marker, "input_suffix": marker}
    empty = count("/infill", input_prefix="", input_suffix="", input_extra=[{"text": ""}])
    assert count("/infill", **fields, input_extra=[{"text": marker}]) == empty + 4 * as_text
    assert len(tokenize(server, "<|file_sep|>", parse_special=False)) > 1


def test_the_prompt_for_a_gap(server):
    gap = post(server, "/completion", prompt="a", suffix="b", n_predict=0)["prompt"]
    assert gap == "<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>"
    body = llama_vscode_body("a\n", "b", "c", [{"filename": "x.py", "text": "d"}])
    assert post(server, "/infill", **body | {"n_cmpl": 1})["prompt"] == (
        "<|repo_name|>myproject\n<|file_sep|>x.py\nd<|file_sep|>filename\n"
        "<|fim_prefix|>a\nb<|fim_suffix|>c<|fim_middle|>"
    )
    long = {"input_prefix": "1" * 5000, "input_suffix": "2" * 5000, "n_predict": 0}
    cut = post(server, "/infill", **long, input_extra=[{"text": "3" * 5000}])
    assert cut["truncated"] and cut["tokens_evaluated"] <= 4096 - 256
    assert (cut["prompt"].count("1"), cut["prompt"].count("2")) == (1536, 510)


def test_an_editors_files_are_read_once(any_server):
    files = [{"filename": "a.py", "text": DIGITS[:203]}]
    read = post(any_server, "/infill", **llama_vscode_preparation(files))
    assert read["content"] == ""
    answers = post(any_server, "/infill", **llama_vscode_body("1\n", "2", "3", files))
    reused = [answer["timings"]["cache_n"] for answer in answers]
    assert reused == [read["tokens_evaluated"] - 2] + 2 * [answers[0]["tokens_evaluated"] - 1]


def test_what_ends_a_text(server, coder):
    def ending(text, **fields):
        bias = never_stop(coder) | {str(tokenize(server, text)[0]): 100}
        ask = {"prompt": "1", "n_predict": 3, "logit_bias": bias, **fields}
        answer = post(server, "/completion", **ask)
        return answer["content"], answer["stop_type"], answer["tokens_predicted"]

    assert ending("<|repo_name|>") == ("", "eos", 1)
    assert ending("<|fim_prefix|>") == ("", "limit", 3)
    assert ending("<|fim_prefix|>", stop=["<|fim_prefix|>"]) == ("", "eos", 1)
    assert ending("<think>") == ("<think>" * 3, "limit", 3)
    assert ending("\n") == ("\n\n\n", "limit", 3)
    text, reason, _ = ending("\n", t_max_predict_ms=1, n_predict=4000, ignore_eos=True)
    assert reason == "limit" and 0 < len(text) < 4000
    assert ending("1", t_max_predict_ms=1, n_predict=200)[0] == "1" * 200


def test_a_line_with_less_indentation_ends_a_suggestion(smol):
    code = "def one():\n    x = 1\n    return x\n\ndef two():\n    x = 2\n    return x\n\n"
    ask = {"prompt": code + "def three():\n    x =", "temperature": 0, "n_predict": 24}
    assert post(smol, "/completion", **ask)["content"].startswith(" 3\n    return x\n\ndef")
    answer = post(smol, "/completion", **ask, n_indent=4)
    assert (answer["content"], answer["stop_type"]) == (" 3\n    return x\n", "limit")
    parts = stream(smol, "/completion", **ask, n_indent=4)
    assert "".join(part["content"] for part in parts) == answer["content"]
    assert [part["stop"] for part in parts] == [False] * (len(parts) - 1) + [True]
    assert get(smol, "/metrics")["requests"][0]["finish"] == "length"


def test_the_infill_sampler_stops_where_the_model_is_unsure(smol):
    ask = {"samplers": ["top_k", "top_p", "infill"], "top_p": 0.99, "n_predict": 6, "n": 3}
    sure = post(smol, "/completion", prompt="1, 2, 3, 4, 5,", **ask)
    assert {answer["content"] for answer in sure} == {" 6, 7,"}
    unsure = post(smol, "/completion", prompt="Yesterday I saw a", **ask)
    assert {(answer["content"], answer["stop_type"]) for answer in unsure} == {("", "eos")}


def test_continue_gets_its_text_from_either_route(smol):
    body = continue_body("1, 2, 3, 4,", max_tokens=6)
    assert "".join(c["choices"][0]["text"] for c in stream(smol, COMPLETIONS, **body)) == " 5, 6,"
    body["n_predict"] = body.pop("max_tokens")
    assert "".join(part["content"] for part in stream(smol, "/completion", **body)) == " 5, 6,"
    status, text = fetch(smol, COMPLETIONS, {"prompt": "a", "suffix": "b"})
    assert status == 400 and "'suffix' cannot be used" in text


def test_tokens_and_text_are_those_of_transformers(smol, smol_checkpoint):
    from transformers import AutoTokenizer

    reference = AutoTokenizer.from_pretrained(smol_checkpoint)
    text = f"<|im_start|>{SOURCE} 🙂世界<|im_end|>"
    tokens = tokenize(smol, text, add_special=True)
    assert tokens == reference.encode(text)
    assert post(smol, "/detokenize", tokens=tokens)["content"] == text
    pieces = [each["piece"] for each in tokenize(smol, text, with_pieces=True)]
    assert b"".join(p.encode() if isinstance(p, str) else bytes(p) for p in pieces) == text.encode()
    prompt = post(smol, "/apply-template", messages=HELLO)["prompt"]
    assert prompt == reference.apply_chat_template(
        HELLO, tokenize=False, add_generation_prompt=True
    )


def test_a_prompt_starts_with_one_bos_token_if_the_file_asks(varve, tiny_model, tmp_path):
    key = b"tokenizer.ggml.add_bos_token\7\0\0\0"
    model = tmp_path / "bos.gguf"
    model.write_bytes(tiny_model().read_bytes().replace(key + b"\0", key + b"\1"))
    with varve.serve(model, "--device", "cpu") as server:

        def read(prompt, **more):
            return post(server, "/completion", prompt=prompt, n_predict=0, **more)["prompt"]

        assert read("1") == read("<|endoftext|>1") == "<|endoftext|>1"
        assert read([49]) == read("1", add_special_tokens=False) == "1"
        assert [len(tokenize(server, "1", add_special=add)) for add in (False, True)] == [1, 2]
        rendered = post(server, "/apply-template", messages=HELLO)["prompt"]
        usage = post(server, CHAT, messages=HELLO, n_predict=0)["usage"]
        assert len(tokenize(server, rendered, add_special=True)) == usage["prompt_tokens"]
        assert "<|endoftext|>" not in rendered


def test_every_field_of_the_sdk_is_read_or_known_to_change_nothing(server):
    names = typing.get_type_hints(
        openai.types.completion_create_params.CompletionCreateParamsStreaming
    )
    body = {"prompt": "1", "n_predict": 0}
    ignored = {name for name in names if fetch(server, COMPLETIONS, body | {name: [{}]})[0] == 200}
    assert ignored == {"model", "user"}


GAP = {"input_prefix": "", "input_suffix": ""}


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        (COMPLETIONS, {"prompt": ""}, "'prompt' is empty"),
        (COMPLETIONS, {"prompt": [1, 10**6]}, "token 1000000"),
        (COMPLETIONS, {"prompt": "1" * 4096}, "prompt is too long: 4096 tokens"),
        (COMPLETIONS, {"prompt": ["1"] * 9, "n": 8}, "more than 64 answers"),
        (COMPLETIONS, {"prompt": "1", "echo": True, "logprobs": 0}, "'echo'"),
        (COMPLETIONS, {"prompt": "1", "best_of": 3}, "'best_of'"),
        (COMPLETIONS, {"prompt": "1", "tools": [{}]}, "'tools'"),
        (COMPLETIONS, {"prompt": ["1", "2"], "suffix": "3"}, "'suffix'"),
        ("/infill", {"input_prefix": ""}, "'input_suffix' is required"),
        ("/infill", GAP | {"samplers": ["top_k", "temperature"]}, "'samplers'"),
        ("/infill", GAP | {"samplers": ["top_k", "infill"], "top_k": 41}, "top_k from 1 to 40"),
        ("/infill", GAP | {"samplers": ["top_k", "infill"], "ignore_eos": True}, "'ignore_eos'"),
        ("/infill", GAP | {"grammar": "root ::= [a]"}, "'grammar'"),
        ("/tokenize", {"prompt": "1"}, "'content' is required"),
        ("/tokenize", {"content": "1" * ((8 << 20) + 1)}, "more than 8 MiB"),
        ("/detokenize", {"tokens": [1, -1]}, "'tokens[1]' must be a whole number from 0"),
        ("/apply-template", {"messages": []}, "'messages' is empty"),
        ("/v1/responses", {"input": "1", "n": 2}, "'n' must be 1"),
        ("/v1/messages", {"messages": HELLO, "n_cmpl": 2}, "'n_cmpl' must be 1"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_cannot_be_done_is_refused_by_name(server, path, body, words):
    status, text = fetch(server, path, body)
    assert status == 400 and words in json.loads(text)["error"]["message"]


def test_prompts_are_llama_cpps_token_for_token(server, coder, llama_cpp_programs):
    text = "<|im_start|><think>" + SOURCE[:600]
    files = [{"filename": "a.py", "text": text}, {"text": "1"}]
    gaps = [
        GAP,
        {"input_prefix": text, "input_suffix": text, "prompt": " x =", "input_extra": files},
        {"input_prefix": SOURCE, "input_suffix": SOURCE, "prompt": " x ="},
    ]
    asks = [("/infill", gap | {"n_predict": 1}, ["prompt", "tokens_evaluated"]) for gap in gaps]
    asks += [("/completion", {"prompt": [text, 7], "n_predict": 1}, ["prompt", "tokens_evaluated"])]
    for flag in ("add_special", "parse_special", "with_pieces"):
        asks += [
            ("/tokenize", {"content": text + "é", flag: on}, ["tokens"]) for on in (True, False)
        ]
    asks += [("/detokenize", {"tokens": tokenize(server, text)}, ["content"])]
    asks += [("/apply-template", {"messages": HELLO}, ["prompt"])]
    longer = ["--override-kv", "qwen3.context_length=int:4096"]
    with llama_cpp.serve(llama_cpp_programs, coder, "-c", 4096, *longer) as ask_peer:
        for path, body, names in asks:
            theirs, ours = ask_peer(path, body), post(server, path, **body)
            assert [ours[name] for name in names] == [theirs[name] for name in names], path
