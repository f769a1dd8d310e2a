"""Fuzz the model reader: ``python -m tests.estimators.fuzz_model_files SECONDS [SEED]``.

Loading must raise a ValueError or give a model, which must predict or raise a ValueError.
"""

import collections
import copy
import faulthandler
import io
import json
import random
import resource
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path

import numpy as np

import daskkernel as dk
from tests.estimators.test_model_files import CASES, RELEASED, outputs, unzipped, zipped

VALUES = [
    None,
    True,
    False,
    0,
    -1,
    1,
    2,
    5,
    2**31,
    2**62,
    10**30,
    0.5,
    1e300,
    1e-300,
    np.nan,
    np.inf,
]
VALUES += ["", "rbf", "poly", "linear", "sigmoid", "laplacian", "precomputed", "cuda", [], {}, [[]]]
DTYPES = "?", "i1", "u4", "i4", "i8", "f2", "f4", "f8", ">f8", "c16", "U3", "M8[s]"


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list) and key not in ("history", "timings"):
            yield from places(node[key])


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) + 1)
        length = rng.choice([0, 1, 1, 4, 100])
        data[at : at + length] = rng.randbytes(rng.choice([length, length, 0, 3]))
    return bytes(data)


def mutate_document(text, rng):
    found = list(places(document := json.loads(text)))
    (node, key), (other, its_key) = rng.choice(found), rng.choice(found)
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = copy.deepcopy(rng.choice([rng.choice(VALUES), other[its_key]]))
    return json.dumps(document).encode()


def mutate_array(data, rng):
    array = np.load(io.BytesIO(data))
    spoilt = array.copy()
    if array.size and array.dtype.kind in "if":
        spoilt.flat[rng.randrange(array.size)] = rng.choice(
            [-1, 0, 3, 59, 2**31 - 1] + [np.nan, 1e300, 1e-320] * (array.dtype == float)
        )
    variants = [spoilt] * 4 + [array[:-1], array[:0], array[..., :-1], array[::-1], array.T]
    variants += [array[None], array.ravel(), np.concatenate([array, array])]
    variants += [np.asfortranarray(array), array.astype(rng.choice(DTYPES))]
    np.save(file := io.BytesIO(), rng.choice(variants))
    return file.getvalue()


def mutated(whole, rng):
    """All but the first kind have valid checksums."""
    entries, kind = unzipped(whole), rng.random()
    if kind < 0.15:
        return mutate_bytes(whole, rng)
    for name in rng.sample(sorted(entries.keys() - {"model.json"}), rng.choice([1, 1, 2])):
        if kind < 0.3:
            name = rng.choice([name, "model.json"])
            entries[name] = mutate_bytes(entries[name], rng)
        elif kind < 0.65:
            entries[name] = mutate_array(entries[name], rng)
        else:
            entries["model.json"] = mutate_document(entries["model.json"], rng)
    return zipped(entries, rng.choice([zipfile.ZIP_STORED] * 9 + [zipfile.ZIP_DEFLATED]))


def outcome(path, rows):
    try:
        model = dk.load(path)
    except ValueError as error:
        return "refused" if str(path) in str(error) else "unclear"
    try:
        for some in rows, rows[:2]:
            outputs(model, some)
            model.predict(some)
    except ValueError as error:
        return f"not predicted: {str(error)[:45]}"
    return "predicted"


def main(seconds, seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    faulthandler.enable()
    warnings.simplefilter("ignore")
    rng, counts, folder = random.Random(seed), collections.Counter(), Path(tempfile.mkdtemp())
    for case in CASES:  # in the present format
        dk.load(RELEASED / f"{case}.dkm").save(folder / f"{case}.dkm")
    end = time.monotonic() + seconds
    print("Inputs are written to", folder, flush=True)
    while time.monotonic() < end:
        case = rng.choice(list(CASES))
        source = rng.choice([RELEASED, folder]) / f"{case}.dkm"
        (path := folder / "last").write_bytes(mutated(source.read_bytes(), rng))
        faulthandler.dump_traceback_later(120, exit=True)  # a new dtype needs compiling
        try:
            counts[outcome(path, CASES[case][1])] += 1
        except Exception:
            counts["failed"] += 1
            print(path.rename(folder / f"{case}-{counts.total()}"), traceback.format_exc(-2))
    print(f"{counts.total()} inputs:", *counts.most_common(), sep="\n")
    return counts["failed"] + counts["unclear"]


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])) > 0)
