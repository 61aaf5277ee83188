"""Download a SmolLM2 instruct model and write it as a Q8_0 GGUF for llama-server.

Usage: make_gguf.py {135M,360M,1.7B} OUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

Q8 = gguf.GGMLQuantizationType.Q8_0


def write_vocabulary(out: gguf.GGUFWriter, tokenizer: dict, config: dict) -> None:
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    merges = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(tokens))])
    out.add_token_merges(merges)
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)


def interleave_rotary_halves(weight: np.ndarray, heads: int) -> np.ndarray:
    """Transformers stores each head's rotary pairs as two halves; llama.cpp wants them adjacent."""
    return weight.reshape(heads, 2, -1, weight.shape[-1]).swapaxes(1, 2).reshape(weight.shape)


def convert(size: str, target: Path) -> None:
    repo = f"HuggingFaceTB/SmolLM2-{size}-Instruct"

    def load(name: str) -> dict:
        return json.loads(Path(hf_hub_download(repo, name)).read_text())

    config = load("config.json")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    out = gguf.GGUFWriter(target, "llama")
    out.add_name(repo.split("/")[1])
    out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_head_count(heads["q_proj"])
    out.add_head_count_kv(heads["k_proj"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    write_vocabulary(out, load("tokenizer.json"), config)
    out.add_chat_template(load("tokenizer_config.json")["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(hf_hub_download(repo, "model.safetensors"), "numpy") as weights:
        for key in weights.keys():  # noqa: SIM118  not a dict
            weight = weights.get_tensor(key).astype(np.float32)
            if (kind := key.split(".")[-2]) in heads:
                weight = interleave_rotary_halves(weight, heads[kind])
            name = names.get_name(key, try_suffixes=(".weight",))
            if weight.ndim == 1:
                out.add_tensor(name, weight)
            else:
                out.add_tensor(name, gguf.quants.quantize(weight, Q8), raw_dtype=Q8)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(sys.argv[1], Path(sys.argv[2]))
