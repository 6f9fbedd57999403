"""Fetches a small Llama-style model, and writes it as llama.cpp reads it: `to_gguf.py MODEL FILE`."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import deserialize

model, target = sys.argv[1:]
config, tokenizer, chat = (
    json.loads(Path(hf_hub_download(model, f"{name}.json")).read_text())
    for name in ("config", "tokenizer", "tokenizer_config")
)
writer = gguf.GGUFWriter(target, "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(config["num_attention_heads"])
writer.add_head_count_kv(config["num_key_value_heads"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types(
    [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens]
)
writer.add_token_merges(
    [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
)
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(chat["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
for name, stored in deserialize(Path(hf_hub_download(model, "model.safetensors")).read_bytes()):
    assert stored["dtype"] == "BF16"  # the upper half of a float
    tensor = (
        (np.frombuffer(stored["data"], np.uint16).astype(np.uint32) << 16)
        .view(np.float32)
        .reshape(stored["shape"])
    )
    if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows, not the two halves
        tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    writer.add_tensor(
        names.get_name(name, (".weight",)), tensor.astype(np.float16) if tensor.ndim > 1 else tensor
    )
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
