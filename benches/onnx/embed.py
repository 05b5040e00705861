"""Prints the seconds that ONNX Runtime, with its default settings, takes to embed each query.

Usage: embed.py MODEL/onnx/WEIGHTS.onnx QUERIES.json
"""

import json
import sys
import time
from pathlib import Path

import numpy
import onnxruntime
from tokenizers import Tokenizer

TOKENS = 128


def main(weights: Path, queries: Path) -> None:
    session = onnxruntime.InferenceSession(weights)
    tokenizer = Tokenizer.from_file(str(weights.parent.parent / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(TOKENS)

    seconds: list[float] = []
    for query in json.loads(queries.read_bytes()):
        started = time.perf_counter()
        ids = numpy.array([tokenizer.encode(query).ids])
        inputs = {
            "input_ids": ids,
            "attention_mask": numpy.ones_like(ids),
            "token_type_ids": numpy.zeros_like(ids),
        }
        session.run(None, inputs)[0].mean(axis=1)
        seconds.append(time.perf_counter() - started)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
