"""Loads DistilGPT-2, by Hugging Face, and continues a prompt.

It needs ``pip install "chainerlite[hub]" tokenizers``, and downloads 350 MB once.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import chainerlite as chainer
from chainerlite import functions as F, links as L, serializers


class Block(chainer.Chain):
    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        with self.init_scope():
            self.ln_1 = L.LayerNormalization(size, eps=1e-5)
            self.attn = L.MultiHeadAttention(size, heads, initialW=0)
            self.ln_2 = L.LayerNormalization(size, eps=1e-5)
            self.c_fc = L.Linear(size, 4 * size, initialW=0)
            self.c_proj = L.Linear(4 * size, size, initialW=0)

    def forward(self, x: chainer.Variable) -> chainer.Variable:
        x = x + self.attn(self.ln_1(x), is_causal=True)
        h = F.gelu(self.c_fc(self.ln_2(x), n_batch_axes=2), approximate="tanh")
        return x + self.c_proj(h, n_batch_axes=2)


class GPT2(chainer.Chain):
    def __init__(self, config: dict) -> None:
        super().__init__()
        size, heads = config["n_embd"], config["n_head"]
        with self.init_scope():
            self.wte = L.EmbedID(config["vocab_size"], size, initialW=0)
            self.wpe = L.EmbedID(config["n_positions"], size, initialW=0)
            self.h = chainer.Sequential(*[Block(size, heads) for _ in range(config["n_layer"])])
            self.ln_f = L.LayerNormalization(size, eps=1e-5)

    def forward(self, tokens: np.ndarray) -> chainer.Variable:
        """Returns the scores (batch, time, vocabulary) of the token that follows each."""
        x = self.wte(tokens) + self.wpe.W[: tokens.shape[1]]
        return F.linear(self.ln_f(self.h(x)), self.wte.W, n_batch_axes=2)


def name_in_file(key: str) -> str | None:
    key = re.sub(r"/c_(fc|proj)/", r"/mlp/c_\1/", key)
    return serializers.pytorch_names(key.replace("in_proj", "c_attn").replace("out_proj", "c_proj"))


def load(name: str) -> GPT2:
    model = GPT2(json.loads(Path(hf_hub_download(name, "config.json")).read_bytes()))
    serializers.load_safetensors(
        hf_hub_download(name, "model.safetensors"),
        model,
        path="transformer.",
        ignore_names=lambda key: key.endswith(".attn.bias"),  # a stored causal mask
        names=name_in_file,
        convert=lambda key, array: array.T if key.startswith("h/") else array,  # (inputs, outputs)
    )
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a prompt with DistilGPT-2.")
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--tokens", type=int, default=30, help="the most to add")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 takes the likeliest")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    name, random = "distilbert/distilgpt2", np.random.default_rng(args.seed)
    model, tokenizer = load(name), Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    if hasattr(tokenizer, "compile"):  # from tokenizers 1.0 on
        tokenizer = tokenizer.compile()
    end = tokenizer.token_to_id("<|endoftext|>")
    tokens = tokenizer.encode(args.prompt).ids or [end]
    for _ in range(args.tokens):
        with chainer.no_backprop_mode():
            scores = model(np.array([tokens[-len(model.wpe.W) :]])).array[0, -1]
        # The greatest score after Gumbel noise is a draw from the softmax.
        tokens.append(int((scores + args.temperature * random.gumbel(size=len(scores))).argmax()))
        if tokens[-1] == end:
            break
    print(tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
