"""What can be checked of the CUDA source without a GPU."""

import shutil
import subprocess

import numpy as np
import pytest

from daskkernel.kernels.cuda import source
from daskkernel.kernels.definition import Kernel
from daskkernel.kernels.planning import candidate_tiles
from daskkernel.kernels.spatial import DifferenceTile
from daskkernel.matrix.outline import block_outline
from tests.support import dense_kernel

X = np.random.default_rng(0).standard_normal((2, 3))
KERNELS = [(name, 1.5) for name in ("rbf", "laplacian", "linear", "poly", "sigmoid")]
KERNELS += [("matern", smoothness) for smoothness in (0.5, 1.5, 2.5)]


def dense_tiles(name, smoothness):
    tiles = candidate_tiles(Kernel(name, 0.3, 3, 0.5, smoothness=smoothness), block_outline(X))
    return [tile for tile in tiles if str(tile).startswith(("difference", "gemm"))]


def source_for(tile, features=3, vectors=1):
    differences = isinstance(tile, DifferenceTile)
    return source.source(tile.dtype.itemsize, tile.link, differences, features, vectors)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(("name", "smoothness"), KERNELS[:5] + KERNELS[-1:])
def test_the_source_compiles(tmp_path, name, smoothness):
    tile = dense_tiles(name, smoothness)[-1 if name == "sigmoid" else 0]
    text = source_for(tile, 64, 16) if name == "sigmoid" else source_for(tile)
    (tmp_path / "tile.cu").write_text(text + source.GATHER)
    subprocess.run(["nvcc", "--cubin", "-arch=sm_90", "tile.cu"], cwd=tmp_path, check=True)
    assert b"link_in_place" in (tmp_path / "tile.cubin").read_bytes()


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize(("name", "smoothness"), KERNELS)
def test_the_device_functions_give_the_kernel_on_the_host(tmp_path, name, smoothness):
    tile = next(tile for tile in dense_tiles(name, smoothness) if tile.dtype == np.float64)
    (a, b), offsets, _ = tile.pack(X)
    steps = "".join(f"x = step(x, {p:.17e}, {q:.17e});" for p, q in zip(a, b, strict=True))
    (tmp_path / "link.cpp").write_text(
        "#include <math.h>\n#include <stdio.h>\n#define min fmin\n#define max fmax\n"
        "#define __device__\n#define __forceinline__ static\n"
        + source_for(tile).partition("// A thread")[0]
        + f'int main() {{ T x = {offsets.sum():.17e}; {steps} printf("%.17e", link(x)); }}'
    )
    subprocess.run(["g++", "link.cpp", "-o", "link"], cwd=tmp_path, check=True)
    found = float(subprocess.check_output([tmp_path / "link"]))
    assert found == pytest.approx(dense_kernel(X, X, name, 0.3, 3, 0.5, smoothness)[0, 1], 1e-12)
