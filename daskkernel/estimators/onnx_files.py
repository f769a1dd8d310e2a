"""A fitted estimator as an ONNX file, or as a step of a pipeline that ``skl2onnx`` converts."""

import json
import os
from typing import TYPE_CHECKING, Any

import numpy as np

import daskkernel
from daskkernel.files.schema import Schema
from daskkernel.io.atomic import replacing
from daskkernel.models.decisions import Decisions, Estimates

try:
    from onnx import ValueInfoProto, helper, numpy_helper
except ImportError as error:
    raise ImportError('ONNX needs an extra: pip install "daskkernel[onnx]".') from error

from daskkernel.export import rules
from daskkernel.export.functions import values_of
from daskkernel.export.graph import Graph, Value

if TYPE_CHECKING:
    from daskkernel.estimators.base import Estimator

_OPSETS, _IR_VERSION = {"": 17, "ai.onnx.ml": 2}, 8


def _outputs(model: "Estimator", rows: Value) -> rules.Outputs:
    fitted = vars(model)
    if callable(kernel := fitted["_kernel"].function) or kernel == "precomputed":
        raise ValueError(
            "ONNX holds only the kernels that have a formula here, and this one is precomputed, "
            "callable, cosine or chi-squared. Use the default format, or pickle."
        )
    if rule := fitted.get("_discriminant"):
        return rules.discriminated(rule, values_of(model._function, rows, len(rule.offset)))
    rule = fitted["_decisions"]
    values = values_of(model._function, rows, count := len(rule.intercepts))
    if hasattr(model, "score_samples"):
        rule = Decisions(np.array([-1, 1]), rule.intercepts, False)
    if isinstance(rule, Decisions):
        outputs, sigmoids = rules.decided(rule, values), fitted.get("_probabilities")
        return outputs | rules.calibrated(sigmoids, values) if sigmoids else outputs
    values = values + rule.intercepts
    name = "prediction" if hasattr(model, "predict") else "projection"
    flat = isinstance(rule, Estimates) or rule.flat
    return {name: (values.take(0), []) if flat else (values, [count])}


def _filled(values: Value, means: float | list[float]) -> Value:
    present = values.equals(values)
    return values.graph.node("Where", [present, values, values.like(means)], np.float64)


def _inputs(graph: Graph, model: "Estimator") -> tuple[Value, list[ValueInfoProto]]:
    """One matrix; or where some columns are text, an input for each column."""
    schema = Schema(**getattr(model, "file_schema_", {}))
    if not schema.categories:
        rows = Value(graph, "X", np.dtype(np.float64))
        described = [rows.described(["rows", model.n_features_in_])]
        return _filled(rows, schema.means) if schema.fills else rows, described
    columns, described = [], []
    for name, mean in zip(schema.names, schema.means, strict=True):
        column = Value(graph, name, np.dtype(object if name in schema.categories else np.float64))
        described.append(column.described(["rows", 1]))
        if (known := schema.categories.get(name)) is not None:
            places = {"keys_strings": known, "values_int64s": range(len(known))}
            how = {"domain": "ai.onnx.ml", "default_int64": -1}
            codes = graph.node("LabelEncoder", [column], np.int64, **how, **places)
            column = codes.equals(np.arange(len(known))).astype(np.float64)
        elif schema.fills:
            column = _filled(column, mean)
        columns.append(column)
    return graph.joined(columns), described


def write(model: "Estimator", path: str | os.PathLike[str]) -> None:
    rows, inputs = _inputs(graph := Graph(), model)
    taken = {value.name for value in inputs}
    outputs = [
        value.named(f"output_{name}" if name in taken else name).described(["rows", *shape])
        for name, (value, shape) in _outputs(model, rows).items()
    ]
    proto = helper.make_model(
        graph.closed(inputs, outputs),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="daskkernel",
        producer_version=daskkernel.__version__,
    )
    names = getattr(model, "file_schema_", {}).get("names", getattr(model, "feature_names_in_", []))
    listed = {"columns": list(names), "classes": np.ravel(getattr(model, "classes_", [])).tolist()}
    helper.set_model_props(proto, {key: json.dumps(v, default=str) for key, v in listed.items()})
    with replacing(path) as draft:
        draft.write_bytes(proto.SerializeToString())


def skl2onnx_outputs(model: "Estimator", scope: Any, inputs: list[Any]) -> list[Any]:
    from skl2onnx.common import data_types

    kinds = {"O": "String", "b": "Boolean", "i": "Int64", "f": "Float"}
    if isinstance(inputs[0].type, data_types.DoubleTensorType):
        kinds["f"] = "Double"
    found = _outputs(model, Value(Graph(), "X", np.dtype(np.float64)))
    variables = []
    for name, (value, shape) in found.items():
        kind = getattr(data_types, f"{kinds[value.dtype.kind]}TensorType")
        variables.append(scope.declare_local_variable(name, kind([None, *shape])))
    return variables


def skl2onnx_convert(scope: Any, operator: Any, container: Any) -> None:
    graph, [given] = Graph(scope.get_unique_operator_name("daskkernel")), operator.inputs
    rows = Value(graph, given.full_name, np.dtype(np.float32))  # or any other type
    found = _outputs(operator.raw_operator, rows.astype(np.float64)).values()
    for (value, _), variable in zip(found, operator.outputs, strict=True):
        single = type(variable.type).__name__ == "FloatTensorType"
        (value.astype(np.float32) if single else value).named(variable.full_name)
    for node in graph.nodes:
        how = {one.name: helper.get_attribute_value(one) for one in node.attribute}
        if node.op_type == "Constant":
            tensor = how["value"]
            values = numpy_helper.to_array(tensor)
            container.add_initializer(node.output[0], tensor.data_type, list(values.shape), tensor)
        else:
            inputs, outputs = list(node.input), list(node.output)
            container.add_node(node.op_type, inputs, outputs, name=node.name, **how)
