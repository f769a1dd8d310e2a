"""What hot loops are written with: Numba, SIMD vectors, LAPACK and threads."""
