"""What follows a model's function, as ONNX nodes: scores, labels and probabilities."""

import numpy as np

from daskkernel.export.graph import Value
from daskkernel.models.decisions import Decisions
from daskkernel.models.discriminant import Discriminant
from daskkernel.models.probability import SURE, Probabilities
from daskkernel.native.types import Labels

Outputs = dict[str, tuple[Value, list[int]]]  # by name, each with its shape after the rows'


def _against_others(by_pair: Value, classes: int) -> tuple[Value, np.ndarray]:
    """Of shape (rows, class, other class), with +1 where a class is first in its pair; 0 for itself."""
    numbers, upper = np.zeros((classes, classes), np.int64), np.triu_indices(classes, 1)
    numbers[upper] = np.arange(len(upper[0]))
    signs = np.sign(np.arange(classes) - np.arange(classes)[:, None])
    return by_pair.take(numbers + numbers.T), signs.astype(np.float64)


def _expit(odds: Value) -> Value:
    return 1 / (1 + (0 - odds)("Exp"))


def _softmax(logits: Value) -> Value:
    return logits("Softmax", axis=1)


def _labelled(classes: Labels, scores: Value) -> Outputs:
    """``scores`` has one column for two classes."""
    graph, binary = scores.graph, len(classes) == 2
    dtype = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}.get(classes.dtype.kind)
    names = graph.constant(classes if dtype else [str(label) for label in classes.tolist()], dtype)
    if binary:
        scores = scores.take(0)
        places = (scores > 0).astype(np.int64)
    else:
        places = graph.node("ArgMax", [scores], np.int64, axis=1, keepdims=0)
    labels = names("Gather", places, axis=0)
    return {"label": (labels, []), "scores": (scores, [] if binary else [len(classes)])}


def decided(decisions: Decisions, values: Value) -> Outputs:
    raw = values + decisions.intercepts
    if not decisions.paired:
        return _labelled(decisions.classes, raw)
    table, signs = _against_others(raw, len(decisions.classes))
    votes = ((table >= 0).astype(np.float64) * signs + (signs < 0)).sum()
    confidence = (table * signs).sum()
    return _labelled(decisions.classes, votes + confidence / (3 * (confidence("Abs") + 1)))


def _coupled(wins: Value, classes: int) -> Value:
    """ONNX has no linear solver, so this is Gauss-Jordan elimination. The matrix is definite."""
    table, signs = _against_others(wins, classes)
    beaten, unit = (signs > 0) - table * signs, np.eye(classes)  # the chance that the other wins
    matrix = 1 - beaten * (1 - beaten) + (beaten * beaten).sum(keepdims=True) * unit
    system = wins.graph.joined([matrix, matrix.take([0], 2) * 0 + 1], 2)
    for k in range(classes):
        row, column = system.take([k]), system.take([k], 2)
        system = system - (column - unit[:, [k]]) * (row / row.take([k], 2))
    return system.take(classes, 2)


def calibrated(sigmoids: Probabilities, values: Value) -> Outputs:
    decisions, classes = sigmoids.decisions, len(sigmoids.decisions.classes)
    odds = (values + decisions.intercepts) * sigmoids.slopes + sigmoids.shifts
    bounded = odds("Clip", -SURE, SURE)
    odds = bounded + odds("Sign") * (1 + (odds - bounded)("Abs"))("Log")
    if classes == 2:
        logits = odds * np.arange(2.0)
    elif decisions.paired:
        logits = _coupled(_expit(bounded), classes).most(1e-15)("Log")
    else:
        logits = _expit(odds)("Log")
    return {"probabilities": (_softmax(logits * sigmoids.sharpness + sigmoids.biases), [classes])}


def discriminated(rule: Discriminant, values: Value) -> Outputs:
    centred, classes = values - rule.offset, len(rule.classes)
    logits = centred @ rule.slopes + rule.intercepts
    outputs = _labelled(rule.classes, logits @ np.array([[-1], [1]]) if classes == 2 else logits)
    return outputs | {
        "probabilities": (_softmax(logits), [classes]),
        "projection": (centred @ rule.rotation, [rule.rotation.shape[1]]),
    }
