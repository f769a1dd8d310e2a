"""Exact kernel SVMs and kernel discriminant analysis on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from daskkernel.compression.hss.build import CompressionWarning as CompressionWarning
    from daskkernel.compression.hss.matrix import HSSMatrix as HSSMatrix
    from daskkernel.estimators.encoder import TableEncoder as TableEncoder
    from daskkernel.estimators.kda import KernelDiscriminantAnalysis as KernelDiscriminantAnalysis
    from daskkernel.estimators.linear_svm import LinearSVC as LinearSVC
    from daskkernel.estimators.linear_svm import LinearSVR as LinearSVR
    from daskkernel.estimators.model_files import load as load
    from daskkernel.estimators.one_class import OneClassSVM as OneClassSVM
    from daskkernel.estimators.pca import KernelPCA as KernelPCA
    from daskkernel.estimators.ridge import KernelRidge as KernelRidge
    from daskkernel.estimators.search import KernelSearchCV as KernelSearchCV
    from daskkernel.estimators.svc import SVC as SVC
    from daskkernel.estimators.svc import NuSVC as NuSVC
    from daskkernel.estimators.svr import SVR as SVR
    from daskkernel.estimators.svr import NuSVR as NuSVR
    from daskkernel.files.libsvm import read_libsvm as read_libsvm
    from daskkernel.io.store import StoreError as StoreError
    from daskkernel.matrix.kernel_matrix import KernelMatrix as KernelMatrix
    from daskkernel.runtime.memory import MemoryLimitError as MemoryLimitError
    from daskkernel.training.report import FitReport as FitReport

# Loaded on first use: workers never import scikit-learn, and `daskkernel --help` imports nothing.
_HOMES = {
    "SVC": "estimators.svc",
    "SVR": "estimators.svr",
    "NuSVC": "estimators.svc",
    "NuSVR": "estimators.svr",
    "OneClassSVM": "estimators.one_class",
    "LinearSVC": "estimators.linear_svm",
    "LinearSVR": "estimators.linear_svm",
    "KernelRidge": "estimators.ridge",
    "KernelPCA": "estimators.pca",
    "KernelSearchCV": "estimators.search",
    "TableEncoder": "estimators.encoder",
    "load": "estimators.model_files",
    "read_libsvm": "files.libsvm",
    "HSSMatrix": "compression.hss.matrix",
    "KernelDiscriminantAnalysis": "estimators.kda",
    "KernelMatrix": "matrix.kernel_matrix",
    "FitReport": "training.report",
    "CompressionWarning": "compression.hss.build",
    "MemoryLimitError": "runtime.memory",
    "StoreError": "io.store",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("plot", "svm"):
        return import_module(f"daskkernel.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'daskkernel' has no attribute {name!r}")
    return getattr(import_module(f"daskkernel.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
