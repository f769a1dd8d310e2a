"""A vector of floats held in SIMD registers, for use inside compiled loops.

LLVM's auto-vectoriser neither keeps a row of accumulators in registers nor vectorises an argmax.
These intrinsics emit portable vector IR, which LLVM maps to whatever the processor has. Vectors
support ``+ - * /`` with each other and with scalars. Loads and stores are not bounds-checked.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from llvmlite import binding, ir
from llvmlite.ir import IRBuilder as Builder
from llvmlite.ir import Value
from numba import config, types
from numba.core import cgutils
from numba.core.base import BaseContext as Target
from numba.core.datamodel import DataModelManager
from numba.core.types import Array, Type
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike


def _register_bytes() -> int:
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 64 if "+avx512f" in features else 32 if "+avx2" in features else 16


REGISTER_BYTES = _register_bytes()
SHORT_BYTES = 16  # of a register that every processor has


def lanes(dtype: DTypeLike, registers: int) -> int:
    """How many values of ``dtype`` fill that many registers."""
    return registers * REGISTER_BYTES // np.dtype(dtype).itemsize


Values: TypeAlias = Sequence[Value]
Intrinsic: TypeAlias = tuple[Signature, Callable[..., Value]]  # its type, and what emits its code


class Vector(Type):
    def __init__(self, dtype: types.Float, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")

    if TYPE_CHECKING:  # it also annotates its values

        def __add__(self, other: Self | float) -> Self: ...

        __mul__ = __rsub__ = __add__


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _widest(*operands: Type) -> Vector | None:
    return next((operand for operand in operands if isinstance(operand, Vector)), None)


def _shuffle(builder: Builder, value: Value, order: Sequence[int]) -> Value:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
    return builder.shuffle_vector(value, value, mask)


def _broadcast(context: Target, builder: Builder, signature: Signature, values: Values) -> Values:
    """The arguments as vectors of the result's type."""
    vector = signature.return_type

    def widen(kind: Type, value: Value) -> Value:
        if isinstance(kind, Vector):
            return value
        blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
        scalar = context.cast(builder, value, kind, vector.dtype)
        first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * vector.count)

    return [widen(kind, value) for kind, value in zip(signature.args, values, strict=True)]


def _register_operator(symbol: Callable[..., Vector], instruction: str) -> None:
    def lower(context: Target, builder: Builder, signature: Signature, values: Values) -> Value:
        operands = _broadcast(context, builder, signature, values)
        return getattr(builder, instruction)(*operands, flags=("contract",))

    type_callable(symbol)(lambda context: lambda left, right: _widest(left, right))
    for pair in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(symbol, *pair)(lower)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


def _address(
    context: Target,
    builder: Builder,
    array: Array,
    value: Value,
    index: Type,
    count: int,
) -> Value:
    data = context.make_array(array)(context, builder, value).data
    vector = context.get_value_type(Vector(array.dtype, count))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


@intrinsic(prefer_literal=True)
def zeros(typing: Context, array: Array, registers: Type) -> Intrinsic | None:
    """Zeros of the array's dtype that fill a constant number of registers."""
    if not isinstance(registers, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, lanes(str(array.dtype), registers.literal_value))
    return vector(array, registers), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def short_zeros(typing: Context, array: Array) -> Intrinsic:
    """Zeros that fill ``SHORT_BYTES``. Unsigned integers can be loaded, compared and stored."""
    vector = Vector(array.dtype, SHORT_BYTES // np.dtype(str(array.dtype)).itemsize)
    return vector(array), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def width(typing: Context, vector: Vector) -> Intrinsic:
    """The number of lanes."""
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.count)


@intrinsic
def lane_numbers(typing: Context, like: Vector) -> Intrinsic:
    """The vector 0, 1, 2, ..."""
    numbers = [float(lane) for lane in range(like.count)]
    return like(like), lambda context, *_: ir.Constant(context.get_value_type(like), numbers)


@intrinsic
def load(typing: Context, array: Array, index: Type, like: Vector) -> Intrinsic:
    """As many values as ``like`` has, from a flat position in a contiguous array."""

    def lower(context: Target, builder: Builder, signature: Signature, values: Values) -> Value:
        address = _address(context, builder, array, values[0], values[1], like.count)
        return builder.load(address, align=4)

    return Vector(array.dtype, like.count)(array, types.intp, like), lower


@intrinsic
def store(typing: Context, array: Array, index: Type, vector: Vector) -> Intrinsic:
    """Write a vector of the array's dtype at a flat position."""

    def lower(context: Target, builder: Builder, signature: Signature, values: Values) -> Value:
        address = _address(context, builder, array, values[0], values[1], vector.count)
        builder.store(values[2], address, align=4)

    return types.void(array, types.intp, Vector(array.dtype, vector.count)), lower


@intrinsic
def prefetch(typing: Context, array: Array, index: Type) -> Intrinsic:
    """Start to bring a flat position into the cache. It need not lie in the array."""

    def lower(context: Target, builder: Builder, signature: Signature, values: Values) -> Value:
        address = _address(context, builder, array, values[0], values[1], 1)
        reading_data = [ir.IntType(32)(flag) for flag in (0, 3, 1)]
        arguments = [builder.bitcast(address, cgutils.voidptr_t), *reading_data]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, arguments)

    return types.void(array, types.intp), lower


@intrinsic
def as_float64(typing: Context, vector: Vector) -> Intrinsic:
    wide = Vector(types.float64, vector.count)

    def lower(context: Target, builder: Builder, signature: Signature, values: Values) -> Value:
        if wide == vector:
            return values[0]
        return builder.fpext(values[0], context.get_value_type(wide))

    return wide(vector), lower


@intrinsic
def joined(typing: Context, first: Vector, second: Vector) -> Intrinsic:
    """The lanes of one vector, and then those of another like it."""
    both = Vector(first.dtype, 2 * first.count)
    order = ir.Constant(ir.VectorType(ir.IntType(32), both.count), list(range(both.count)))
    return both(first, second), lambda _, builder, __, values: builder.shuffle_vector(
        *values, order
    )


@intrinsic
def if_greater(typing: Context, left: Type, right: Type, then: Type, otherwise: Type) -> Intrinsic:
    """Lane by lane, ``then if left > right else otherwise``. NaN is never greater."""

    def lower(context: Target, builder: Builder, signature: Signature, values: Values) -> Value:
        a, b, yes, no = _broadcast(context, builder, signature, values)
        whole = isinstance(vector.dtype, types.Integer)
        compare = builder.icmp_unsigned if whole else builder.fcmp_ordered
        return builder.select(compare(">", a, b), yes, no)

    vector: Any = _widest(left, right, then, otherwise)
    return vector(left, right, then, otherwise), lower


@intrinsic
def sqrt(typing: Context, vector: Vector) -> Intrinsic:
    def lower(context: Target, builder: Builder, signature: Signature, values: Values) -> Value:
        kind, name = values[0].type, f"llvm.sqrt.v{vector.count}f{vector.dtype.bitwidth}"
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(root, values)

    return vector(vector), lower


def _reduction(vector: Vector, combine: Callable[..., Value]) -> Intrinsic:
    def lower(context: Target, builder: Builder, signature: Signature, values: Values) -> Value:
        value, count = values[0], vector.count
        while count > 1:
            count //= 2
            low = _shuffle(builder, value, range(count))
            value = combine(builder, low, _shuffle(builder, value, range(count, 2 * count)))
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), lower


@intrinsic
def largest(typing: Context, vector: Vector) -> Intrinsic:
    """The largest lane."""
    return _reduction(vector, lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b))


@intrinsic
def total(typing: Context, vector: Vector) -> Intrinsic:
    """The sum of the lanes."""
    return _reduction(vector, lambda code, a, b: code.fadd(a, b))


def _exp2_coefficients(bits: int) -> list[float]:
    """A polynomial for 2^f on [-1/2, 1/2], highest power first, exact at 0."""
    if bits == 64:
        return [math.log(2) ** k / math.factorial(k) for k in range(12, -1, -1)]
    nodes = np.cos(np.pi * (np.arange(64) + 0.5) / 64) / 2
    powers = nodes[:, None] ** np.arange(5, 0, -1) / np.exp2(nodes)[:, None]
    return [*np.linalg.lstsq(powers, 1 - np.exp2(-nodes), rcond=None)[0].tolist(), 1.0]


@intrinsic
def exp2(typing: Context, vector: Vector) -> Intrinsic:
    """2^x to within two rounding errors, for x inside the dtype's range of exponents."""
    bits = vector.dtype.bitwidth
    mantissa = 23 if bits == 32 else 52

    def lower(context: Target, builder: Builder, signature: Signature, values: Values) -> Value:
        x = values[0]
        integers = ir.VectorType(ir.IntType(bits), vector.count)

        def constant(value: float, kind: ir.Type = x.type) -> Value:
            return ir.Constant(kind, [value] * vector.count)

        # Adding this rounds x to an integer and leaves that integer in the low bits.
        rounder = constant(1.5 * 2.0**mantissa)
        rounded = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(rounded, rounder))
        highest, *rest = _exp2_coefficients(bits)
        power = constant(highest)
        for coefficient in rest:
            power = builder.fmul(power, fraction, flags=("contract",))
            power = builder.fadd(power, constant(coefficient), flags=("contract",))
        exponent = builder.shl(builder.bitcast(rounded, integers), constant(mantissa, integers))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.type)

    return vector(vector), lower
