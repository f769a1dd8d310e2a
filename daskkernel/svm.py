"""Every estimator of ``sklearn.svm``: ``from daskkernel import svm``."""

from daskkernel.estimators.linear_svm import LinearSVC, LinearSVR
from daskkernel.estimators.one_class import OneClassSVM
from daskkernel.estimators.svc import SVC, NuSVC
from daskkernel.estimators.svr import SVR, NuSVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM"]
