"""Ling 2 and 3 in plain PyTorch, because transformers has neither.

This follows the formulas and the checkpoints' tensor names, not cria's plan: latent attention is
not absorbed, and nothing is cached. triangle_logits.py calls it for the cases of families/ling.py.
"""

import json
from types import SimpleNamespace

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, bias=False)


def rotate(x, base, adjacent):
    """x is [positions, heads, dimensions], all of which turn."""
    pairs = x.shape[-1] // 2
    angles = torch.arange(len(x))[:, None, None] * base ** -(torch.arange(pairs).double() / pairs)
    first, second = (x[..., ::2], x[..., 1::2]) if adjacent else x.chunk(2, -1)
    turned = torch.complex(first, second) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1).float()  # Any order does for a dot product.


def attend(q, k, v):
    q, k, v = (x.transpose(0, 1)[None] for x in (q, k, v))
    heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    return heads[0].transpose(0, 1)


class Attention(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.c = c
        self.heads = [c.num_attention_heads, c.num_key_value_heads, c.num_key_value_heads]
        self.query_key_value = linear(c.hidden_size, sum(self.heads) * c.head_dim)
        self.query_layernorm = nn.RMSNorm(c.head_dim, c.rms_norm_eps)
        self.key_layernorm = nn.RMSNorm(c.head_dim, c.rms_norm_eps)
        self.dense = linear(c.num_attention_heads * c.head_dim, c.hidden_size)

    def turn(self, x):
        n = int(self.c.head_dim * self.c.partial_rotary_factor)
        return torch.cat([rotate(x[..., :n], self.c.rope_theta, False), x[..., n:]], -1)

    def forward(self, x):
        q, k, v = self.query_key_value(x).view(len(x), -1, self.c.head_dim).split(self.heads, 1)
        q, k = self.turn(self.query_layernorm(q)), self.turn(self.key_layernorm(k))
        return self.dense(attend(q, k, v).flatten(1))


class LatentAttention(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.c, heads, width = c, c.num_attention_heads, c.hidden_size
        queries = heads * (c.qk_nope_head_dim + c.qk_rope_head_dim)
        if c.q_lora_rank:
            self.q_a_proj = linear(width, c.q_lora_rank)
            self.q_a_layernorm = nn.RMSNorm(c.q_lora_rank, c.rms_norm_eps)
            self.q_b_proj = linear(c.q_lora_rank, queries)
        else:
            self.q_proj = linear(width, queries)
        self.kv_a_proj_with_mqa = linear(width, c.kv_lora_rank + c.qk_rope_head_dim)
        self.kv_a_layernorm = nn.RMSNorm(c.kv_lora_rank, c.rms_norm_eps)
        self.kv_b_proj = linear(c.kv_lora_rank, heads * (c.qk_nope_head_dim + c.v_head_dim))
        self.g_proj = linear(width, heads)
        self.dense = linear(heads * c.v_head_dim, width)

    def forward(self, x):
        c, by_head = self.c, (len(x), self.c.num_attention_heads, -1)
        q = self.q_b_proj(self.q_a_layernorm(self.q_a_proj(x))) if c.q_lora_rank else self.q_proj(x)
        q, q_rotary = q.view(by_head).split([c.qk_nope_head_dim, c.qk_rope_head_dim], -1)
        latent, k_rotary = self.kv_a_proj_with_mqa(x).split([c.kv_lora_rank, c.qk_rope_head_dim], 1)
        both = self.kv_b_proj(self.kv_a_layernorm(latent)).view(by_head)
        k, v = both.split([c.qk_nope_head_dim, c.v_head_dim], -1)
        adjacent = not hasattr(c, "mrope_section")
        q = torch.cat([q, rotate(q_rotary, c.rope_theta, adjacent)], -1)
        k = torch.cat([k, rotate(k_rotary[:, None], c.rope_theta, adjacent).expand(by_head)], -1)
        return self.dense((attend(q, k, v) * self.g_proj(x).sigmoid()[..., None]).flatten(1))


class DeltaNet(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.c, channels, taps = c, c.num_attention_heads * c.head_dim, c.short_conv_kernel_size
        for name in "qkvfg":
            self.add_module(f"{name}_proj", linear(c.hidden_size, channels))
        for name in "qkv":
            kernel = nn.Conv1d(channels, channels, taps, 1, taps - 1, groups=channels, bias=False)
            self.add_module(f"{name}_conv1d", kernel)
        self.b_proj = linear(c.hidden_size, c.num_attention_heads)
        self.A_log = nn.Parameter(torch.empty(c.num_attention_heads))
        self.dt_bias = nn.Parameter(torch.empty(channels))
        self.o_norm = nn.RMSNorm(c.head_dim, c.rms_norm_eps)
        self.o_proj = linear(channels, c.hidden_size)

    def convolved(self, x, name):
        y = self.get_submodule(f"{name}_conv1d")(self.get_submodule(f"{name}_proj")(x).T)
        return functional.silu(y.T[: len(x)]).reshape(len(x), -1, self.c.head_dim)

    def forward(self, x):
        q, k, v = (self.convolved(x, name) for name in "qkv")
        q, k = (y / (y.square().sum(-1, keepdim=True) + 1e-6).sqrt() for y in (q, k))
        logits = (self.f_proj(x) + self.dt_bias).view_as(k) * self.A_log.exp()[:, None]
        decay = (self.c.kda_lower_bound * logits.sigmoid()).exp()
        strength = self.b_proj(x).sigmoid()[..., None]
        state, out = torch.zeros(*k.shape[1:], self.c.head_dim), torch.empty_like(v)
        for p in range(len(x)):
            state = state * decay[p, :, :, None]
            error = v[p] - torch.einsum("hkv,hk->hv", state, k[p])
            state = state + torch.einsum("hk,hv->hkv", k[p], strength[p] * error)
            out[p] = torch.einsum("hkv,hk->hv", state, q[p]) / self.c.head_dim**0.5
        return self.o_proj(self.o_norm(out).flatten(1) * self.g_proj(x).sigmoid())


class FeedForward(nn.Module):
    def __init__(self, width, hidden, limit=None):
        super().__init__()
        self.gate_proj, self.up_proj = linear(width, hidden), linear(width, hidden)
        self.down_proj, self.limit = linear(hidden, width), limit or torch.inf

    def forward(self, x):
        gate = functional.silu(self.gate_proj(x)).clamp(max=self.limit)
        return self.down_proj(gate * self.up_proj(x).clamp(-self.limit, self.limit))


class Mixture(nn.Module):
    def __init__(self, c, layer):
        super().__init__()
        limit, shared_limit = (
            dict(enumerate(getattr(c, f"{kind}_swiglu_limit_list", []))).get(layer)
            for kind in ("expert", "share_expert")
        )
        self.c, self.gate = c, linear(c.hidden_size, c.num_experts)
        self.gate.expert_bias = nn.Parameter(torch.empty(c.num_experts))
        self.experts = nn.ModuleList(
            FeedForward(c.hidden_size, c.moe_intermediate_size, limit) for _ in range(c.num_experts)
        )
        shared = c.moe_shared_expert_intermediate_size
        self.shared_experts = FeedForward(c.hidden_size, shared, shared_limit)

    def forward(self, x):
        c, scores = self.c, self.gate(x).sigmoid()
        ranks = (scores + self.gate.expert_bias).view(len(x), c.n_group, -1)
        merits = ranks.topk(2).values.sum(-1)
        kept = merits >= merits.topk(c.topk_group).values[:, -1:]
        ranks = ranks.where(kept[..., None], -torch.inf).flatten(1)
        weights = scores * (ranks >= ranks.topk(c.num_experts_per_tok).values[:, -1:])
        weights = c.routed_scaling_factor * weights / weights.sum(-1, keepdim=True)
        routed = sum(weights[:, [e]] * expert(x) for e, expert in enumerate(self.experts))
        return routed + self.shared_experts(x)


class Layer(nn.Module):
    def __init__(self, c, layer):
        super().__init__()
        width, drafts = c.hidden_size, layer >= c.num_hidden_layers
        if not hasattr(c, "layer_group_size"):
            self.attention = Attention(c)
        elif drafts or (layer + 1) % c.layer_group_size == 0:
            self.attention = LatentAttention(c)
        else:
            self.attention = DeltaNet(c)
        dense = layer < c.first_k_dense_replace
        self.mlp = FeedForward(width, c.intermediate_size) if dense else Mixture(c, layer)
        self.input_layernorm = nn.RMSNorm(width, c.rms_norm_eps)
        self.post_attention_layernorm = nn.RMSNorm(width, c.rms_norm_eps)
        if drafts:  # Only so that the checkpoint has an MTP block to convert.
            self.enorm, self.hnorm, self.final_layernorm = (nn.RMSNorm(width) for _ in range(3))
            self.eh_proj = linear(2 * width, width)

    def forward(self, x):
        x = x + self.attention(self.input_layernorm(x))
        return x + self.mlp(self.post_attention_layernorm(x))


class Ling(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.c = c = SimpleNamespace(**config)
        blocks = c.num_hidden_layers + c.num_nextn_predict_layers
        self.model = nn.Module()
        self.model.word_embeddings = nn.Embedding(c.vocab_size, c.hidden_size)
        self.model.layers = nn.Sequential(*(Layer(c, layer) for layer in range(blocks)))
        self.model.norm = nn.RMSNorm(c.hidden_size, c.rms_norm_eps)
        self.lm_head = linear(c.hidden_size, c.vocab_size)

    def forward(self, ids):
        x = self.model.layers[: self.c.num_hidden_layers](self.model.word_embeddings(ids))
        return self.lm_head(self.model.norm(x))


def shapes(config):
    return {name: tensor.shape for name, tensor in Ling(config).state_dict().items()}


def logits(folder, ids):
    model = Ling(json.loads((folder / "config.json").read_text()))
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return model(torch.tensor(ids))
