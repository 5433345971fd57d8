"""A tiny transformers model of each architecture, with every parameter random."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from transformers.models.qwen4_exp import modeling_qwen4_exp

END_OF_TEXT = 257
LENGTH = 150

DENSE = {
    "vocab_size": 288,
    "hidden_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "eos_token_id": END_OF_TEXT,
}
HYBRID = DENSE | {
    "num_hidden_layers": 8,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1000.0,
        "partial_rotary_factor": 0.25,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}
ROUTED = {"num_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
EXPERTS = HYBRID | ROUTED | {"shared_expert_intermediate_size": 64}
GRANITE = DENSE | {
    "num_local_experts": 12,
    "num_experts_per_tok": 3,
    "intermediate_size": 32,
    "tie_word_embeddings": True,
    "embedding_multiplier": 0.5,
    "residual_multiplier": 0.22,
    "attention_multiplier": 0.2,
    "logits_scaling": 6.0,
    "rms_norm_eps": 0.05,  # large enough to show whether the multipliers come before the norms
}
FLASH_NEXT = EXPERTS | {
    "max_position_embeddings": 64,
    "output_gate_type": "sigmoid",
    "hc_lowrank": 32,
    "ple_layer_ids": [2],
    "ple_embed_dim": 128,
    "heads_per_ngram": 2,
    "ngram_vocab_size_base": 500,
    "split_ngram_parts": 16,
    "indexer_n_heads": 3,
    "indexer_kv_heads": 1,
    "indexer_head_dim": 32,
    "indexer_budget": 24,
    "indexer_compress_ratio": 4,
}
FEED_FORWARD = {"intermediate_size": 160}
# Some frequencies keep their pace, some are slowed, and some lie between.
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 10000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
YARN_TUNED = YARN | {"rope_theta": 1e4, "beta_fast": 4, "beta_slow": 0.5, "attention_factor": 1.2}
NEXT_ROPE = {"rope_type": "default", "rope_theta": 1000.0, "partial_rotary_factor": 0.25}
ARCHITECTURES = {
    "llama": ("LlamaConfig", DENSE | FEED_FORWARD | {"rope_parameters": LLAMA3_ROPE}),
    "qwen2": ("Qwen2Config", DENSE | FEED_FORWARD),
    "qwen3": ("Qwen3Config", DENSE | FEED_FORWARD),
    "qwen3moe": ("Qwen3MoeConfig", DENSE | ROUTED | {"norm_topk_prob": True}),
    "qwen3next": ("Qwen3NextConfig", EXPERTS | {"rope_parameters": NEXT_ROPE}),
    "qwen35": ("Qwen3_5TextConfig", HYBRID | FEED_FORWARD | {"tie_word_embeddings": True}),
    "qwen35moe": ("Qwen3_5MoeTextConfig", EXPERTS),
    "qwen4exp": ("Qwen4ExpTextConfig", FLASH_NEXT),
    "granitemoe": ("GraniteMoeConfig", GRANITE),
}
LINEAR = {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}
CONFIGS = ARCHITECTURES | {
    "llama-linear": ("LlamaConfig", DENSE | FEED_FORWARD | {"rope_parameters": LINEAR}),
    "qwen3-yarn": ("Qwen3Config", DENSE | FEED_FORWARD | {"rope_parameters": YARN_TUNED}),
    "qwen4exp-yarn": (
        "Qwen4ExpTextConfig",
        FLASH_NEXT | {"rope_parameters": HYBRID["rope_parameters"] | YARN},
    ),
}


def randomise(model):
    """transformers starts gains and some convolutions at constants, which would hide mistakes."""
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            parameter.add_(0.3 * torch.randn_like(parameter))
        elif "embed" in name:
            parameter.normal_()
        else:
            parameter.normal_(std=parameter.shape[-1] ** -0.5)
        if name.endswith("A_log"):
            parameter.uniform_(-4, 0)  # so that the delta net remembers more than a token or two


@torch.no_grad()
def random_model(name, changes=None, most_layers=8):
    """`changes` replace those of the configuration's settings that it has."""
    torch.manual_seed(1)
    config, settings = CONFIGS[name]
    settings = {key: (changes or {}).get(key, value) for key, value in settings.items()}
    settings["num_hidden_layers"] = min(settings["num_hidden_layers"], most_layers)
    model = transformers.AutoModelForCausalLM.from_config(
        getattr(transformers, config)(**copy.deepcopy(settings)), attn_implementation="eager"
    ).eval()
    randomise(model)
    return model


def random_tokens():
    tokens = np.random.default_rng(1).integers(DENSE["vocab_size"], size=LENGTH)
    tokens[[20, 70, 71, 120]] = END_OF_TEXT
    return tokens


@torch.no_grad()
def logits_by_transformers(model, tokens):
    with pytest.MonkeyPatch.context() as patch:
        # By default transformers leaves the order of tied blocks open.
        stable = partial(modeling_qwen4_exp.select_topk_indices, deterministic=True)
        patch.setattr(modeling_qwen4_exp, "select_topk_indices", stable)
        return model(torch.tensor(tokens)[None], use_cache=False).logits[0].numpy()
