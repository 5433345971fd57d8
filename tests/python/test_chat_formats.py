"""Rendered prompts against published templates, run by jinja2 as transformers runs them."""

import json
import random
from importlib.metadata import distribution
from pathlib import Path

import pytest
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from chat_oracles import FRAGMENTS, trained, varve_tokens, write_gguf

WITHOUT_TOOLS = ["smollm2", "qwen2", "llama3"]
WITH_TOOLS = [
    *("qwen2_5", "qwen3", "qwen3_instruct_2507", "qwen3_thinking_2507", "llama3_1", "llama3_2"),
    *("qwen3_5_think", "qwen3_5_nothink", "qwen3_6", "qwen3_8", "flash_next_unsloth"),
]


def template_source(name):
    path = Path(__file__).parent / "data" / f"{name}.jinja"
    if not path.exists():
        path = distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")
    return path.read_text()


def compile_template(source):
    def refuse(message):
        raise TemplateError(message)

    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda v, indent=None: json.dumps(
        v, ensure_ascii=False, indent=indent
    )
    environment.globals.update(
        raise_exception=refuse, bos_token="<|begin_of_text|>", add_generation_prompt=True
    )
    return environment.from_string(source)


class Conversations:
    def __init__(self, seed, with_tools, calls_per_turn):
        self.rng = random.Random(seed)
        self.with_tools = with_tools
        self.calls_per_turn = calls_per_turn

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
        schema = {"type": "object", "properties": self.members()}
        function = {"name": "edit", "description": "Does " + self.text(), "parameters": schema}
        return {"type": "function", "function": function}

    def assistant(self, calls):
        message = {"role": "assistant", "content": self.text()}
        if self.rng.random() < 0.6:
            message["reasoning_content"] = "So " + self.text()
        if calls:
            functions = [{"name": "edit", "arguments": self.members()} for _ in range(calls)]
            message["tool_calls"] = [{"function": function} for function in functions]
        return message

    def draw(self):
        rng = self.rng
        messages = [
            {"role": "system", "content": self.text()} for _ in range(rng.choice([0, 1, 1, 2]))
        ]
        messages.append({"role": "user", "content": self.text()})
        for _ in range(rng.randrange(4)):
            calls = rng.randint(0, self.calls_per_turn) if self.with_tools else 0
            messages.append(self.assistant(calls))
            messages += [{"role": "tool", "content": self.text()} for _ in range(calls)]
            if rng.random() < 0.5:
                role = "system" if rng.random() < 0.1 else "user"
                messages.append({"role": role, "content": self.text()})
        conversation = {"messages": messages}
        if self.with_tools and rng.random() < 0.6:
            conversation["tools"] = [self.tool() for _ in range(rng.randint(1, 2))]
        if rng.random() < 0.6:
            conversation["enable_thinking"] = rng.random() < 0.5
        if rng.random() < 0.6:
            conversation["reasoning_effort"] = rng.choice(["low", "medium", "xhigh"])
        return conversation


@pytest.mark.parametrize("name", WITHOUT_TOOLS + WITH_TOOLS)
def test_prompts_equal_the_template(build_dir, tmp_path, name):
    source = template_source(name)
    template = compile_template(source)
    llama = name.startswith("llama")
    generator = Conversations(name, name in WITH_TOOLS, calls_per_turn=1 if llama else 2)
    conversations, prompts = [], []
    while len(prompts) < 300:
        conversation = generator.draw()
        if (
            llama
            and conversation["messages"][1:2]
            and conversation["messages"][1]["role"] == "system"
        ):
            continue  # with tools, the template would pass it off as the user's
        try:
            prompts.append(template.render(**conversation))
        except TemplateError:
            continue  # varve accepts more than the template does
        conversations.append(conversation)

    reference = trained("qwen35")
    model = write_gguf(tmp_path / "model.gguf", reference, "qwen35", source)
    for tokens, prompt in zip(varve_tokens(build_dir, model, conversations), prompts, strict=True):
        assert [reference.id_to_token(token) for token in tokens] == reference.encode(prompt).tokens


@pytest.mark.parametrize("name", ["gemma3", "mistral", "phi4", "qwen3_coder", "deepseekv3"])
def test_unknown_template_points_to_the_option(build_dir, tmp_path, name):
    model = write_gguf(tmp_path / "model.gguf", trained("qwen35"), "qwen35", template_source(name))
    with pytest.raises(RuntimeError, match="--chat-format"):
        varve_tokens(build_dir, model, [])
