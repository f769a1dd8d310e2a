"""Names for the arrays that the package passes around."""

from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]  # on a GPU, CuPy's
Indices: TypeAlias = NDArray[np.integer]
Mask: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[np.generic]
Matrix: TypeAlias = Floats | sp.csr_matrix  # checked rows, dense or sparse
Selection: TypeAlias = Indices | slice
