"""What a model file holds, under which names, and how a file of format 1 becomes one of format 2.

The stored names are the format, and never change. Each is also the name of its attribute or field,
unless it is given as ``stored="attribute"``.
"""

from collections.abc import Callable
from typing import Any

from daskkernel.compression.fourier import FourierMap
from daskkernel.estimators import model_checks as checks
from daskkernel.kernels.definition import Kernel
from daskkernel.models.decisions import Decisions, Estimates, Outputs
from daskkernel.models.discriminant import Discriminant
from daskkernel.models.expansion import Expansion, Zero
from daskkernel.models.features import ColumnFunction, FourierFunction, LinearFunction
from daskkernel.models.probability import Probabilities
from daskkernel.models.voting import PairExpansion
from daskkernel.solvers.control import Iteration
from daskkernel.training.report import FitReport
from daskkernel.training.route import Route

FORMAT_VERSION = 2
Names = dict[str, str]  # from the stored name to the attribute's


def _names(same: str, **renamed: str) -> Names:
    return {name: name for name in same.split()} | renamed


_REPORT = _names(
    "converged stop_reason approximate compression rank precision duality_gap kkt_violation "
    "objective residual blocks device route workers history timings"
)
# A field that a file lacks takes its default, so a new one needs only its name here.
PARTS: dict[str, tuple[type, Names]] = {
    "Kernel": (Kernel, _names("function gamma degree coef0 mean scale smoothness")),
    "Expansion": (Expansion, _names("kernel rows weights accuracy")),
    "PairExpansion": (PairExpansion, _names("kernel rows weights accuracy sizes")),
    "Zero": (Zero, _names("outputs")),
    "LinearFunction": (LinearFunction, _names("origin weights")),
    "ColumnFunction": (ColumnFunction, _names("columns weights")),
    "FourierFunction": (FourierFunction, _names("feature_map weights")),
    "FourierMap": (FourierMap, _names("centre frequencies weights")),
    "Decisions": (Decisions, _names("classes intercepts paired")),
    "Outputs": (Outputs, _names("intercepts flat")),
    "Estimates": (Estimates, _names("intercept")),
    "Probabilities": (Probabilities, _names("decisions slopes shifts sharpness biases")),
    "Discriminant": (Discriminant, _names("classes offset rotation slopes intercepts")),
    "FitReport": (FitReport, _REPORT),
    "Route": (Route, _names("solver matrix start compression schedule entries tile reasons")),
    "Iteration": (Iteration, _names("phase primal_residual dual_residual objective rho")),
}


OPTIONAL = _names("feature_names_in_ file_schema_", open_width="_open_width")
_KERNEL = _names("n_features_in_ n_iter_ report_", function="_function", kernel="_kernel")
_SVM = _KERNEL | _names("support_ support_vectors_ dual_coef_ n_support_ shape_fit_ fit_status_")
_SVM |= {"coefficients": "_coef", "cost": "_solved_at"}
_SVC = _SVM | _names("classes_ class_weight_ probA_ probB_")
_SVC |= {"decisions": "_decisions", "probabilities": "_probabilities"}
_SVR = _SVM | _names("C_ epsilon_", estimates="_decisions")
_KDA = _KERNEL | _names("classes_ priors_ alpha_ eigenvalues_ explained_variance_ratio_")
_KDA |= {"discriminant": "_discriminant"}
_RIDGE = _KERNEL | _names("dual_coef_ X_fit_ alpha_", outputs="_decisions")
_PCA = _KERNEL | _names("eigenvalues_ eigenvectors_ X_fit_", outputs="_decisions")
_PCA |= {"inverse": "_inverse"}
# The fitted attributes of each, and their check. Its parameters are saved too, except for `store`.
ESTIMATORS: dict[str, tuple[Names, Callable[..., int]]] = {
    "SVC": (_SVC, checks.check_classifier),
    "SVR": (_SVR, checks.check_regressor),
    "NuSVC": (_SVC, checks.check_classifier),
    "NuSVR": (_SVR, checks.check_regressor),
    "OneClassSVM": (_SVM | {"estimates": "_decisions"}, checks.check_regressor),
    "LinearSVC": (_KERNEL | _names("classes_", decisions="_decisions"), checks.check_linear),
    "LinearSVR": (_KERNEL | {"estimates": "_decisions"}, checks.check_linear),
    "KernelRidge": (_RIDGE, checks.check_ridge),
    "KernelPCA": (_PCA, checks.check_components),
    "KernelDiscriminantAnalysis": (_KDA, checks.check_discriminant),
}
_RENAMED_IN_2 = {"_coef": "coefficients", "_solved_at": "cost"}


def from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one ``state``: all of the estimator's attributes, by their names in 0.1.0."""
    parameters, fitted = {}, {}
    for name, node in document["state"].items():
        if name.startswith("_") or name.endswith("_"):
            fitted[_RENAMED_IN_2.get(name, name.removeprefix("_"))] = node
        else:
            parameters[name] = node
    if document["estimator"] == "SVR":
        fitted = {"C_": fitted["cost"], "epsilon_": float(parameters["epsilon"])} | fitted
    schema = dict(fitted.get("file_schema_", {"pairs": []})["pairs"])
    for _, values in schema.get("categories", {"pairs": []})["pairs"]:
        values.sort()  # the order of the model's columns; they were saved as first seen
    return document | {"parameters": parameters, "fitted": fitted}
