"""Fuzz the LIBSVM parser: ``python benchmarks/fuzz_libsvm.py SECONDS``, on Linux.

Each input must be refused by line, or be read as a plain Python parser reads it. Set
NUMBA_BOUNDSCHECK=1, and NUMBA_CACHE_DIR to an empty folder, to check the compiled loop's indices too.
"""

import math
import random
import re
import resource
import signal
import sys
import time

from daskkernel.files.libsvm_text import BadLine, parse
from daskkernel.io.rows import MOST_FEATURES

MEMORY, SECONDS_EACH = 3 << 30, 10
SEED = b"# note\r\n+1 qid:98 1:0.5 3:-2e1 # first\n\n1.0\n-1\t2:7 \r-1 0:1 4:.25 70:1e-300"
WORDS = [*(bytes([byte]) for byte in b"\0\t\n\r\x1a #:,.+-eq019\xff"), b"qid:", b"nan", b"9" * 30]
NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def reference(text: bytes) -> list[tuple[float, list[int], list[float]]] | None:
    rows = []
    for line in text.splitlines():
        if not (words := line.split(b"#")[0].split()):
            continue
        label, *words = words
        while words and words[0].startswith(b"qid:") and min(words[0]) > 32:
            del words[0]
        pairs = [re.fullmatch(rb"(\d+):(%s)" % NUMBER, word) for word in words]
        if not (re.fullmatch(NUMBER, label) and all(pairs)):
            return None
        indices, values = [int(pair[1]) for pair in pairs], [float(pair[2]) for pair in pairs]
        if indices != sorted(set(indices)) or max(indices, default=0) >= MOST_FEATURES:
            return None
        if not all(map(math.isfinite, [float(label), *values])):
            return None
        rows.append((float(label), indices, values))
    return rows


def parsed(text: bytes) -> list[tuple[float, list[int], list[float]]] | None:
    try:
        labels, values, indices, starts, _ = parse(text)
    except BadLine as error:
        if not 0 <= error.args[0] < len(text.splitlines()):
            raise
        return None
    spans = map(slice, starts[:-1], starts[1:])
    return [(y, list(indices[s]), list(values[s])) for y, s in zip(labels, spans, strict=True)]


def mutated(rng: random.Random) -> bytes:
    text = bytearray(SEED * rng.choice([1, 1, 1, 2, 20]))
    for _ in range(rng.choice([1, 1, 2, 3, 10])):
        at, source = rng.randint(0, len(text)), rng.randint(0, len(text))
        new = rng.choice([b"", rng.choice(WORDS), rng.randbytes(1), text[source : source + 9]])
        text[at : at + rng.choice([0, 1, 1, 5, 99])] = new * rng.choice([1, 1, 1, 50])
    return bytes(text)


if __name__ == "__main__":
    parse(SEED)  # compiles
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    rng, end, inputs, read = random.Random(0), time.monotonic() + float(sys.argv[1]), 0, 0
    while time.monotonic() < end:
        signal.alarm(SECONDS_EACH)
        rows = parsed(text := mutated(rng))
        assert rows == reference(text), text
        inputs, read = inputs + 1, read + (rows is not None)
    print(f"{inputs:,} inputs: {read:,} read rightly, and the rest refused by line.")
