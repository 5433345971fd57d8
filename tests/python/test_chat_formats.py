"""Prompts against published templates, run by jinja2 as transformers runs them."""

import json
import random
import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from importlib.metadata import distribution
from pathlib import Path

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

from chat_oracles import BOS, EOS, FRAGMENTS, chat_tool, compile_template, trained, write_gguf
from serving import HELLO, fetch

TRL = Path(distribution("trl").locate_file("trl/chat_templates"))
# What a template's own model would have as added tokens.
MARKER = re.compile(r"<[|｜][^<>'\"{}\s]+[|｜]>|</?(?:think|tool_call|tool_response)>|\[/?INST\]")


def template_source(name):
    path = Path(__file__).parent / "data" / f"{name}.jinja"
    return (path if path.exists() else TRL / path.name).read_text()


def byte_tokenizer(source):
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate([*letters, "ab"])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    for marker in sorted({BOS, EOS, *MARKER.findall(source)}):
        tokenizer.add_tokens([AddedToken(marker, normalized=False, special=marker[1] in "|｜")])
    return tokenizer


class Model:
    """A template in a file without weights."""

    def __init__(self, build_dir, folder, source, chat_format="auto", tokenizer=None, pre="gpt-2"):
        self.source, self.tokenizer = source, tokenizer or byte_tokenizer(source)
        self.command = write_gguf(folder / "model.gguf", self.tokenizer, pre, source), chat_format
        self.build_dir = build_dir

    def ask(self, *inputs):
        return chat_tool(self.build_dir, inputs, *self.command)

    def spell(self, tokens):
        """Added tokens stand in brackets."""
        assert isinstance(tokens, list), tokens
        added = self.tokenizer.get_added_tokens_decoder()
        parts = [f"«{added[t]}»" if t in added else self.tokenizer.id_to_token(t) for t in tokens]
        return "".join(parts).replace("Ġ", " ").replace("Ċ", "\n")

    def prompt(self, *messages, **fields):
        return self.spell(self.ask({"messages": messages, **fields})[0])

    def compare(self, count, seed):
        """On the conversations that jinja2 renders without a loss, and returns those."""
        template, generator = compile_template(self.source), Conversations(seed)
        fixed = {"bos_token": BOS, "eos_token": EOS, "add_generation_prompt": True}
        conversations, prompts = [], []
        for _ in range(count):
            conversation = generator.draw()
            try:
                prompt = template.render(
                    {"tools": None, "documents": None, **conversation}, **fixed
                )
            except Exception:
                continue
            if all(word in prompt for word in generator.words):
                conversations.append({**conversation, "tool_choice": "none"})
                prompts.append(prompt)
        answers = self.ask(*conversations) if conversations else []
        for tokens, prompt in zip(answers, prompts, strict=True):
            expected = self.tokenizer.encode(prompt).ids
            assert tokens == expected or self.spell(tokens) == self.spell(expected)
            assert tokens == expected
        return conversations


class Conversations:
    """Random ones. Whatever a template might drop has a word of its own, which is in `words`."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.words = []

    def word(self):
        self.words.append(f"w{len(self.words):07}x")
        return self.words[-1]

    def message(self, role, **fields):
        return {"role": role, "content": self.text() + self.word() + self.text(), **fields}

    def text(self):
        return "".join(self.rng.choices(FRAGMENTS, k=self.rng.choice([0, 1, 3, 12])))

    def value(self, depth=0):
        plain = [self.text(), self.text(), 7, -2.5, 1e-07, True, False, None, [], {}]
        if depth > 1 or self.rng.random() < 0.7:
            return self.rng.choice(plain)
        return self.rng.choice([[self.value(depth + 1), 1], self.members(depth + 1)])

    def members(self, depth=0):
        keys = self.rng.sample(["path", "b", "a", "old text", "é"], self.rng.randrange(4))
        return {key: self.value(depth) for key in keys}

    def tool(self):
        kinds = [{"type": "string", "enum": ["a", "b"]}, {"type": "integer", "minimum": 0}]
        kinds += [{"type": "array", "items": {"type": "string"}}, {"type": ["number", "null"]}]
        fields = {k: {**self.rng.choice(kinds), "description": self.text()} for k in self.members()}
        schema = {"type": "object", "properties": fields, "required": list(fields)[:1]}
        function = {"name": self.word(), "description": "Does " + self.text(), "parameters": schema}
        return {"type": "function", "function": function}

    def call(self):
        function = {"name": "edit", "arguments": {"at": self.word(), **self.members()}}
        return {"id": f"call{len(self.words):05}", "type": "function", "function": function}

    def draw(self):
        rng, self.words = self.rng, []
        with_tools = rng.random() < 0.6
        messages = [self.message("system") for _ in range(rng.choice([0, 0, 1, 1, 1, 2]))]
        messages.append(self.message("user"))
        for _ in range(rng.randrange(4)):
            answer = {"role": "assistant", "content": self.text()}
            if rng.random() < 0.6:
                answer["reasoning_content"] = answer["thinking"] = "So " + self.text()
            messages.append(answer)
            if with_tools and rng.random() < 0.7:
                calls = answer["tool_calls"] = [self.call() for _ in range(rng.choice([1, 1, 2]))]
                messages += [self.message("tool", tool_call_id=call["id"]) for call in calls]
            if rng.random() < (0.3 if "tool_calls" in answer else 0.9):
                messages.append(self.message("system" if rng.random() < 0.1 else "user"))
        conversation = {"messages": messages}
        if with_tools and rng.random() < 0.9:
            conversation["tools"] = [self.tool() for _ in range(rng.randint(1, 2))]
        if rng.random() < 0.6:
            conversation["enable_thinking"] = rng.random() < 0.5
        if rng.random() < 0.6:
            conversation["reasoning_effort"] = rng.choice(["low", "medium", "high", "xhigh"])
        return conversation


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def calling(*arguments):
    calls = [{"function": {"name": "f", "arguments": given}} for given in arguments]
    return say("assistant", "", tool_calls=calls)


TOOLS = [{"type": "function", "function": {"name": "f"}}]

# The template, and what varve must find out about it: its family, calls and reasoning.
KNOWN = [
    ("smollm2", "chatml", "tagged_json", "none"),
    ("qwen2_5", "chatml", "tagged_json", "none"),
    ("qwen2_5_v2", "chatml", "tagged_json", "none"),
    ("qwen3", "qwen3", "tagged_json", "optional"),
    ("qwen3_instruct_2507", "chatml", "tagged_json", "none"),
    ("qwen3_thinking_2507", "qwen3", "tagged_json", "open"),
    ("qwen3_coder", "chatml", "tagged_xml", "none"),
    ("qwen3_coder_next", "chatml", "tagged_xml", "none"),
    ("qwen3_5_think", "qwen3.5", "tagged_xml", "open"),
    ("qwen3_5_nothink", "qwen3.5", "tagged_xml", "none"),
    ("qwen3_6", "qwen3.5", "tagged_xml", "open"),
    ("qwen3_8", "flash-next", "tagged_xml", "open"),
    ("flash_next_unsloth", "flash-next", "tagged_xml", "open"),
    ("llama3", "llama3", "bare_json", "none"),
    ("llama3_1", "llama3", "bare_json", "none"),
    ("llama3_2", "llama3", "bare_json", "none"),
]


@pytest.mark.parametrize(("name", "family", "calls", "reasoning"), KNOWN)
def test_a_known_template(build_dir, tmp_path, name, family, calls, reasoning):
    source = template_source(name)
    model = Model(build_dir, tmp_path, source, tokenizer=trained("qwen35"), pre="qwen35")
    [found] = model.ask({})
    assert (found["format"], found["calls"], found["reasoning"]) == (family, calls, reasoning)
    assert found["warnings"] == ""
    assert len(model.compare(100, seed=name)) > 25


@pytest.mark.parametrize(
    ("chat_format", "name"),
    [
        ("chatml", "qwen3_instruct_2507"),
        ("qwen3", "qwen3"),
        ("qwen3.5", "qwen3_6"),
        ("flash-next", "flash_next_unsloth"),
        ("llama3", "llama3"),
    ],
)
def test_a_named_format_equals_its_template(build_dir, tmp_path, chat_format, name):
    model = Model(build_dir, tmp_path, template_source(name), chat_format)
    assert len(model.compare(150, seed=name)) > 40


def test_llama_cpps_templates(build_dir, tmp_path, llama_cpp_source, pytestconfig):
    """Only what jinja2 fails on may be refused. With --large-models it is longer, and has trl's."""
    is_long = pytestconfig.getoption("--large-models")
    paths = sorted((llama_cpp_source / "models/templates").glob("*.jinja"))
    assert len(paths) >= 70
    for path in paths + (sorted(TRL.glob("*.jinja")) if is_long else []):
        print(path.name)
        Model(build_dir, tmp_path, path.read_text()).compare(200 if is_long else 8, path.name)


def test_granite(build_dir, tmp_path, granite_tokenizer):
    """Its template tells of the syntax of calls, but does not write them."""
    source, tokenizer = granite_tokenizer.chat_template, granite_tokenizer.backend_tokenizer
    model = Model(build_dir, tmp_path, source, tokenizer=tokenizer, pre="refact")
    assert len(model.compare(100, seed=1)) > 25
    [found] = model.ask({})
    assert (found["calls"], found["stop_tokens"], found["turns"]) == ("json_list", [0], 3)
    assert found["departures"].endswith(": tool calls in the history")
    prompt = model.prompt(say("user", "u"), calling({"a": 1}, {}), say("tool", "r"), tools=TOOLS)
    assert "Today's Date: March 14, 2026." in prompt
    assert (
        '«<|tool_call|>»[{"name": "f", "arguments": {"a": 1}}, {"name": "f", "arguments": {}}]'
        "«<|end_of_text|>»\n«<|start_of_role|>»tool«<|end_of_role|>»r«" in prompt
    )


@pytest.mark.parametrize("name", ["glm4moe", "deepseekv3", "gptoss", "mistral_medium_3_5"])
def test_tools_are_refused_if_calls_cannot_be_read(build_dir, tmp_path, name):
    model = Model(build_dir, tmp_path, template_source(name))
    found, refusal = model.ask({}, {"messages": [say("user", "u")], "tools": TOOLS})
    assert "requests with tools are refused" in found["warnings"]
    assert "'tools' cannot be used" in refusal["error"]
    history = [say("user", "u"), calling({"a": "earlier"}), say("tool", "r"), say("user", "more")]
    assert "earlier" in model.prompt(*history)


def test_no_template_is_rendered_differently_in_silence(build_dir, tmp_path, llama_cpp_source):
    """Also where jinja2 drops a part of the conversation, and with reasoning as clients send it."""
    fixed = {"bos_token": BOS, "eos_token": EOS, "add_generation_prompt": True}
    rules, question = say("system", "s"), say("user", "u")
    call = {"id": "call00001", "type": "function", "function": {"name": "f", "arguments": {"a": 1}}}
    result = say("tool", "r", tool_call_id="call00001")
    # By what the log has to say.
    histories = {
        "'thinking'": [question, say("assistant", "a", reasoning_content="r"), question],
        "after the start|system messages": [
            rules,
            question,
            say("assistant", "a"),
            rules,
            question,
        ],
        "in the history|results": [question, say("assistant", "", tool_calls=[call]), result],
    }
    seen = set()
    for path in sorted((llama_cpp_source / "models/templates").glob("*.jinja")):
        model = Model(build_dir, tmp_path, path.read_text())
        template = compile_template(model.source)
        prompts = {}
        for words, messages in histories.items():
            with suppress(Exception):
                prompts[words] = template.render(messages=messages, tools=None, **fixed)
        if not prompts:
            continue
        found, *answers = model.ask({}, *({"messages": histories[words]} for words in prompts))
        for (words, prompt), tokens in zip(prompts.items(), answers, strict=True):
            if tokens != model.tokenizer.encode(prompt).ids:
                assert re.search(words, found["departures"]), path.name
                seen.add(words)
    assert seen == set(histories)


def test_the_date_is_the_local_one(varve, tmp_path):
    source = "{{ strftime_now('%F %H') }}{% for m in messages %}|{{ m.content }}{% endfor %}"
    model = write_gguf(tmp_path / "m.gguf", byte_tokenizer(source), "gpt-2", source, runnable=True)
    zone = timezone(timedelta(hours=-11))
    with varve.serve(model, "--lazy-load", env={"TZ": "WEST+11"}) as server:
        before = datetime.now(zone)
        prompt = json.loads(fetch(server, "/apply-template", {"messages": HELLO})[1])["prompt"]
        assert prompt.partition("|")[0] in (f"{before:%F %H}", f"{datetime.now(zone):%F %H}")
        assert "tool calls in the history" in server.wait_for("chat_format_departs")["message"]


def test_the_server_says_so_at_the_start(varve, tmp_path):
    source = template_source("glm4moe")
    model = write_gguf(tmp_path / "m.gguf", byte_tokenizer(source), "gpt-2", source, runnable=True)
    with varve.serve(model, "--device", "cpu") as server:
        assert "<arg_key>path</arg_key>" in server.wait_for("chat_format_doubtful")["message"]
        body = {"messages": HELLO, "max_tokens": 1}
        assert fetch(server, "/v1/chat/completions", body)[0] == 200
        assert fetch(server, "/v1/chat/completions", body | {"tools": TOOLS})[0] == 400


@pytest.mark.parametrize("name", [row[0] for row in KNOWN] + ["gemma", "mistral", "phi4"])
def test_an_odd_history_loses_nothing(build_dir, tmp_path, name):
    model, rng = Model(build_dir, tmp_path, template_source(name)), random.Random(name)
    histories = []
    for _ in range(60):
        roles = rng.choices(["system", "user", "assistant", "tool", "call"], k=rng.randint(1, 6))
        histories.append(
            [
                calling(f"{{w{i}x", {}) if role == "call" else say(role, f"w{i}x")
                for i, role in enumerate(roles)
            ]
        )
    answers = model.ask(*({"messages": history, "tools": TOOLS} for history in histories))
    for history, tokens in zip(histories, answers, strict=True):
        prompt = model.spell(tokens)
        assert all(f"w{i}x" in prompt for i in range(len(history))), (history, prompt)


@pytest.mark.parametrize("name", ["qwen3_6", "qwen3_8", "flash_next_unsloth"])
def test_a_late_system_message_only_adds_its_turn(build_dir, tmp_path, name):
    """These templates reject it, and Claude Code sends it."""
    model = Model(build_dir, tmp_path, template_source(name))
    history = [say("user", "u"), {**calling({}), "reasoning_content": "why"}, say("tool", "r")]
    start, opener, answer = model.prompt(*history).rpartition("«<|im_start|>»")
    turn = f"{opener}system\n</think>late«<|im_end|>»\n"
    assert "why" in start
    assert model.prompt(*history, say("system", "</think>late")) == start + turn + opener + answer


def test_tools_are_described_if_the_template_fails_on_them(build_dir, tmp_path):
    failing = "{% for tool in tools or [] %}{{ tool.function.parameters.type }}{% endfor %}"
    model = Model(build_dir, tmp_path, failing + template_source("qwen2_5"))
    assert '"name": "f"' in model.prompt(say("user", "u"), tools=TOOLS)


def test_a_template_without_tools_is_given_them_as_qwen2_5_has_them(build_dir, tmp_path):
    history = [say("system", "s"), say("user", "u"), calling({"a": 1}, {})]
    history += [say("tool", "1"), say("tool", "2")]
    smol, qwen = (
        Model(build_dir, tmp_path, template_source(name), "auto", trained("qwen2"), "qwen2").prompt(
            *history, tools=TOOLS
        )
        for name in ("smollm2", "qwen2_5")
    )
    assert smol == qwen
    model = Model(build_dir, tmp_path, template_source("smollm2"))
    assert "trained by Hugging Face\n\n# Tools" in model.prompt(say("user", "u"), tools=TOOLS)


@pytest.mark.parametrize("name", ["smollm2", "qwen3", "qwen3_8", "llama3_1"])
def test_a_continued_message_is_left_open_as_transformers_leaves_it(build_dir, tmp_path, name):
    from transformers.utils.chat_template_utils import render_jinja_template

    model = Model(build_dir, tmp_path, template_source(name))
    history = [say("user", "Count."), say("assistant", "1, 2,")]
    [expected], _ = render_jinja_template(
        [history], chat_template=model.source, continue_final_message=True, bos_token=BOS
    )
    prompt = model.prompt(*history, continue_final_message=True)
    assert prompt == model.spell(model.tokenizer.encode(expected).ids)
