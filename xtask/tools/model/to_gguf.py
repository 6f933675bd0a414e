"""Turns a SmolLM2 checkpoint into the one file that llama.cpp serves.

Usage: to_gguf.py CHECKPOINT_FOLDER OUTPUT_FILE

llama.cpp's own converter is not in its package, and needs PyTorch. Its `gguf` library does most of the work here.
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

Config = dict[str, Any]
Matrix = NDArray[np.float32]

ARCHITECTURE = gguf.MODEL_ARCH.LLAMA
# Half the size of the checkpoint's own format, and faster on a processor.
MATRIX_FORMAT = gguf.GGMLQuantizationType.Q8_0


def read_json(file: Path) -> Config:
    return json.loads(file.read_text(encoding="utf-8"))


def head_size(config: Config) -> int:
    return config["hidden_size"] // config["num_attention_heads"]


def write_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    setters = {
        "max_position_embeddings": writer.add_context_length,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_hidden_layers": writer.add_block_count,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }
    for key, setter in setters.items():
        setter(config[key])
    writer.add_rope_dimension_count(head_size(config))


def write_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    vocabulary = gguf.BpeVocab(checkpoint)
    tokens = [text for text, _score, _kind in vocabulary.all_tokens()]
    # The library takes the chat template's markers for ordinary text, since they are in the main vocabulary too.
    kinds = [gguf.TokenType.NORMAL] * len(tokens)
    for marker in read_json(checkpoint / "tokenizer.json")["added_tokens"]:
        kinds[marker["id"]] = gguf.TokenType.CONTROL

    writer.add_tokenizer_model(vocabulary.tokenizer_model)
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)


def load(tensor: LocalTensor) -> Matrix:
    stored_as = gguf.GGMLQuantizationType[tensor.dtype]
    return gguf.dequantize(np.asarray(tensor.mmap_bytes()), stored_as).reshape(tensor.shape)


def pair_rotary_rows(matrix: Matrix, size: int) -> Matrix:
    """The checkpoint rotates row i of a head with row i + size / 2. llama.cpp rotates neighbours."""
    within_a_head = [row for first in range(size // 2) for row in (first, first + size // 2)]
    return matrix[[start + row for start in range(0, len(matrix), size) for row in within_a_head]]


def write_weights(writer: gguf.GGUFWriter, checkpoint: Path, config: Config) -> None:
    known = gguf.TensorNameMap(ARCHITECTURE, config["num_hidden_layers"])
    with SafetensorsLocal(checkpoint / "model.safetensors") as tensors:
        for stored_name, tensor in tensors.items():
            found = known.get_type_and_name(stored_name, try_suffixes=[".weight"])
            if found is None:
                sys.exit(f"llama.cpp has no place for the tensor {stored_name}")
            role, name = found
            weights = load(tensor)
            if role in (gguf.MODEL_TENSOR.ATTN_Q, gguf.MODEL_TENSOR.ATTN_K):
                weights = pair_rotary_rows(weights, head_size(config))
            stored_as = MATRIX_FORMAT if weights.ndim > 1 else gguf.GGMLQuantizationType.F32
            writer.add_tensor(name, gguf.quantize(weights, stored_as), raw_dtype=stored_as)


def convert(checkpoint: Path, output: Path) -> None:
    config = read_json(checkpoint / "config.json")
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    write_shape(writer, config)
    write_tokenizer(writer, checkpoint)
    write_weights(writer, checkpoint, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    match sys.argv:
        case [_, checkpoint_folder, output_file]:
            convert(Path(checkpoint_folder), Path(output_file))
        case _:
            sys.exit(__doc__)
