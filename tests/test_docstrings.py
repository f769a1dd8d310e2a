"""Every public name documents each parameter and its result, and has an example that runs."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest

import daskkernel as dk
from daskkernel.compression.hss.matrix import HSSFactor
from daskkernel.matrix.kernel_matrix import StoredKernelMatrix
from daskkernel.matrix.symmetric import CenteredMatrix

RETURNED = [StoredKernelMatrix, CenteredMatrix, HSSFactor]  # by public methods
FIGURES = [
    function
    for name, function in inspect.getmembers(dk.plot, inspect.isfunction)
    if function.__module__ == dk.plot.__name__ and not name.startswith("_")
]
NAMES = [*(getattr(dk, name) for name in dk.__all__), *RETURNED, *FIGURES]
NOT_CONSTRUCTED = [*RETURNED, dk.HSSMatrix, dk.FitReport]  # by users
GENERATED = re.compile(r"set_\w+_request")  # by scikit-learn


def methods(kind):
    """Those that this package defines, less ``facts``, which only feeds the display."""
    for name in dir(kind):
        owner = next(base for base in kind.__mro__ if name in vars(base))
        public = name == "__matmul__" or not (name.startswith("_") or name == "facts")
        ours = owner.__module__.startswith("daskkernel") and not GENERATED.match(name)
        if public and ours and inspect.isroutine(method := getattr(kind, name, None)):
            yield f"{owner.__name__}.{name}", method


CASES = {thing.__name__: thing for thing in NAMES}
CASES |= {name: method for kind in NAMES if inspect.isclass(kind) for name, method in methods(kind)}


def sections(thing):
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    return {"Summary": parts[0].strip(), **dict(zip(parts[1::2], parts[2::2], strict=True))}


def entries(section):
    """The names that have a type."""
    lines = re.findall(r"^(\*{0,2}\w+(?:, \w+)*)(?: : \S.*)?$", section, flags=re.MULTILINE)
    return {name.lstrip("*") for line in lines for name in line.split(", ")}


@pytest.mark.parametrize("name", CASES)
def test_the_docstring_is_complete(name):
    thing, found = CASES[name], sections(CASES[name])
    assert found["Summary"]
    if "." not in name:  # a method may leave the example to its class
        assert ">>>" in found.get("Examples", "")
    if thing in NOT_CONSTRUCTED or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return
    signature = inspect.signature(thing)
    assert entries(found.get("Parameters", "")) == set(signature.parameters) - {"self", "cls"}
    if not inspect.isclass(thing) and signature.return_annotation not in (None, "None"):
        assert found.get("Returns", "").strip()


def test_the_report_documents_each_field():
    fields = set(inspect.signature(dk.FitReport).parameters)
    assert entries(sections(dk.FitReport)["Attributes"]) >= fields


@pytest.mark.parametrize("name", [name for name in CASES if "Examples" in sections(CASES[name])])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(CASES[name]), {}, name, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(verbose=False, optionflags=flags).run(test)
    plt.close("all")
    assert result.attempted
    assert not result.failed
