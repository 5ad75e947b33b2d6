"""Eight floats as one value, for kernels.

The searches spend their time in loops of 20 to 200 elements, too short for the compiler's own
vectoriser, whose set-up and scalar remainder cost more than the loop. Each function here states
its meaning in NumPy, which is what runs under ``NUMBA_DISABLE_JIT=1``, and is lowered to
vector instructions (twice or four times as many, on processors with narrower registers).
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from ..arrays import Floats
from .jit import inlined

LANES = 8
TAG_MASK = 0xFFFF
MOST_EXPONENT = 300.0  # products of a few such powers neither overflow nor become subnormal

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_INT32 = ir.IntType(32)


def aligned(rows: int, least: int) -> Floats:
    """An empty matrix of at least so many columns, whose rows start on cache lines, but not on the same cache set."""
    line = 8  # numbers in a cache line
    width = (-(-least // line) | 1) * line
    memory: Floats = np.empty(rows * width + line)
    start = -memory.ctypes.data // memory.itemsize % line
    return memory[start : start + rows * width].reshape(rows, width)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES)


_lanes = _Lanes()


class _Data(NamedTuple):
    pointer: Any
    element: Any


def _lowered(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Callable[[Any], Any]:
    """Give a Python function a compiled form. `emit` takes the IR builder and the arguments' IR values."""

    def accept(*given: Any) -> Any:
        fits = all(isinstance(kind, wanted) for kind, wanted in zip(given, arguments))
        return result if fits else None

    typers = [lambda a: accept(a), lambda a, b: accept(a, b), lambda a, b, c: accept(a, b, c)]
    typers.append(lambda a, b, c, d: accept(a, b, c, d))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        plain = [
            _Data(context.make_array(kind)(context, builder, value).data, context.get_data_type(kind.dtype))
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values)
        ]
        emitted = emit(builder, *plain)
        return context.get_dummy_value() if result is types.none else emitted

    def register(function: Any) -> Any:
        type_callable(function)(lambda context: typers[len(arguments) - 1])
        lower_builtin(function, *arguments)(lower)
        return function

    return register


def _address(builder: Any, data: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(data.pointer, [start]), ir.VectorType(data.element, LANES).as_pointer())


def _repeat(builder: Any, value: Any) -> Any:
    vector = ir.VectorType(value.type, LANES)(ir.Undefined)
    first = builder.insert_element(vector, value, _INT32(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(_INT32, LANES)(None))


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values, **options)


def _emit_head(builder: Any, data: Any, start: Any, length: Any) -> Any:
    mask = builder.icmp_signed("<", _WORDS(list(range(LANES))), _repeat(builder, length))
    address, vector = _address(builder, data, start), ir.VectorType(data.element, LANES)
    name = f"llvm.masked.load.v8{data.element.intrinsic_name}.p0"
    return _call(builder, name, vector, address, _INT32(8), mask, vector(None))


def _emit_store_head(builder: Any, data: Any, start: Any, length: Any, value: Any) -> Any:
    mask = builder.icmp_signed("<", _WORDS(list(range(LANES))), _repeat(builder, length))
    address = _address(builder, data, start)
    return _call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), value, address, _INT32(8), mask)


def _emit_prefetch(builder: Any, data: Any, start: Any) -> Any:
    address = builder.bitcast(builder.gep(data.pointer, [start]), ir.IntType(8).as_pointer())
    return _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))


def _emit_tagged(builder: Any, value: Any, start: Any) -> Any:
    tags = builder.sub(_WORDS([TAG_MASK - lane for lane in range(LANES)]), _repeat(builder, start))
    high = builder.and_(builder.bitcast(value, _WORDS), _WORDS([~TAG_MASK] * LANES))
    return builder.bitcast(builder.or_(high, tags), _DOUBLES)


def _emit_tag(builder: Any, value: Any) -> Any:
    word = ir.IntType(64)
    return builder.sub(word(TAG_MASK), builder.and_(builder.bitcast(value, word), word(TAG_MASK)))


def _emit_greatest(builder: Any, value: Any) -> Any:
    return _call(builder, "llvm.vector.reduce.fmax.v8f64", ir.DoubleType(), value, fastmath=["nnan"])


def _emit_total(builder: Any, value: Any) -> Any:
    zero = ir.DoubleType()(-0.0)
    return _call(builder, "llvm.vector.reduce.fadd.v8f64", zero.type, zero, value, fastmath=["reassoc"])


def _horner(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = _DOUBLES([coefficients[-1]] * LANES)
    for coefficient in coefficients[-2::-1]:
        value = _call(builder, "llvm.fmuladd.v8f64", _DOUBLES, value, x, _DOUBLES([coefficient] * LANES))
    return value


def _emit_exp(builder: Any, x: Any) -> Any:
    """2^k exp(x - k ln 2), with the second factor from its series. Adding `shift` leaves k in the last bits."""
    shift, ln2_high, ln2_low = 1.5 * 2**52 + 1023, 0.6931471803691238, 1.9082149292705877e-10
    for order, end in [(">", _DOUBLES([MOST_EXPONENT] * LANES)), ("<", _DOUBLES([-MOST_EXPONENT] * LANES))]:
        x = builder.select(builder.fcmp_ordered(order, x, end), end, x)
    shifted = _horner(builder, x, [shift, 1 / math.log(2)])
    k = builder.fsub(shifted, _DOUBLES([shift] * LANES))
    for part in (ln2_high, ln2_low):
        x = _call(builder, "llvm.fmuladd.v8f64", _DOUBLES, k, _DOUBLES([-part] * LANES), x)
    power = builder.bitcast(builder.shl(builder.bitcast(shifted, _WORDS), _WORDS([52] * LANES)), _DOUBLES)
    return builder.fmul(power, _horner(builder, x, [1 / math.factorial(i) for i in range(14)]))


def _emit_log1p(builder: Any, x: Any) -> Any:
    """2 artanh(x / (2 + x)), from its series."""
    ratio = builder.fdiv(x, builder.fadd(x, _DOUBLES([2.0] * LANES)))
    return builder.fmul(ratio, _horner(builder, builder.fmul(ratio, ratio), [2 / (2 * i + 1) for i in range(16)]))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


for _operator, _instruction in [
    (operator.add, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    _lowered(_lanes, (_Lanes, _Lanes), _arithmetic(_instruction))(_operator)

_AT = (types.Array, types.Integer)


@_lowered(_lanes, _AT, lambda b, data, start: b.load(_address(b, data, start), align=8))
def load(array: Floats, start: int) -> Floats:
    """Eight elements of a contiguous array, from a flat position. Single precision is widened."""
    return array.reshape(-1)[start : start + LANES].astype(float)


@_lowered(types.none, (*_AT, _Lanes), lambda b, data, at, value: b.store(value, _address(b, data, at), align=8))
def store(array: Floats, start: int, value: Floats) -> None:
    array.reshape(-1)[start : start + LANES] = value


@_lowered(_lanes, (*_AT, types.Integer), _emit_head)
def load_head(array: Floats, start: int, length: int) -> Floats:
    """As `load`, with zeros after the first `length` elements."""
    return np.pad(array.reshape(-1)[start : start + length].astype(float), (0, LANES - length))


@_lowered(types.none, (*_AT, types.Integer, _Lanes), _emit_store_head)
def store_head(array: Floats, start: int, length: int, value: Floats) -> None:
    array.reshape(-1)[start : start + length] = value[:length]


@_lowered(types.none, _AT, _emit_prefetch)
def prefetch(array: Floats, start: int) -> None:
    """Start fetching the cache line at a flat position. It changes nothing."""


@_lowered(_lanes, (types.Float,), _repeat)
def splat(value: float) -> Floats:
    return np.full(LANES, value)


@_lowered(types.float64, (_Lanes,), _emit_total)
def total(value: Floats) -> float:
    return float(value.sum())


@_lowered(_lanes, (_Lanes,) * 4, lambda ir, a, b, yes, no: ir.select(ir.fcmp_ordered(">", a, b), yes, no))
def above(a: Floats, b: Floats, yes: Floats, no: Floats) -> Floats:
    return np.where(a > b, yes, no)


@_lowered(_lanes, (_Lanes,), lambda builder, x: _call(builder, "llvm.fabs.v8f64", _DOUBLES, x))
def magnitude(value: Floats) -> Floats:
    return np.abs(value)


@_lowered(types.float64, (_Lanes,), _emit_greatest)
def greatest(value: Floats) -> float:
    """None may be nan."""
    return float(value.max())


@_lowered(_lanes, (_Lanes,), _emit_exp)
def exp(value: Floats) -> Floats:
    return np.exp(np.clip(value, -MOST_EXPONENT, MOST_EXPONENT))


@_lowered(_lanes, (_Lanes,), _emit_log1p)
def log1p(value: Floats) -> Floats:
    """Only for values from 0 to 1."""
    return np.log1p(value)


@_lowered(_lanes, (_Lanes, types.Integer), _emit_tagged)
def tagged(value: Floats, start: int) -> Floats:
    """Non-negative values made distinct, by putting their positions in their last bits. Earlier is larger."""
    tags = TAG_MASK - start - np.arange(LANES)
    return ((value.view(np.int64) & ~TAG_MASK) | tags).view(np.float64)


@_lowered(types.int64, (types.Float,), _emit_tag)
def tag(value: float) -> int:
    """The position that `tagged` put in a value."""
    return TAG_MASK - int(np.float64(value).view(np.int64) & TAG_MASK)


@inlined
def dot(x: Floats, i: int, y: Floats, j: int, length: int) -> float:
    """The inner product of `length` elements of x and y, from the flat positions i and j."""
    even, odd = splat(0.0), splat(0.0)
    k = 0
    while k + 2 * LANES <= length:
        even = even + load(x, i + k) * load(y, j + k)
        odd = odd + load(x, i + k + LANES) * load(y, j + k + LANES)
        k += 2 * LANES
    if k + LANES <= length:
        even = even + load(x, i + k) * load(y, j + k)
        k += LANES
    return total(even + odd + load_head(x, i + k, length - k) * load_head(y, j + k, length - k))


@inlined
def axpy(a: float, x: Floats, i: int, y: Floats, j: int, length: int) -> None:
    """Add a times `length` elements of x to those of y, from the flat positions i and j."""
    scale = splat(a)
    k = 0
    while k + LANES <= length:
        store(y, j + k, load(y, j + k) + scale * load(x, i + k))
        k += LANES
    rest = length - k
    store_head(y, j + k, rest, load_head(y, j + k, rest) + scale * load_head(x, i + k, rest))


@inlined
def axpy4(a: tuple[float, ...], x: Floats, i: tuple[int, ...], y: Floats, j: int, length: int) -> None:
    """Four calls of `axpy` on the same elements of y, which is loaded and stored only once."""
    a0, a1, a2, a3 = splat(a[0]), splat(a[1]), splat(a[2]), splat(a[3])
    k = 0
    while k + LANES <= length:
        first = load(y, j + k) + a0 * load(x, i[0] + k) + a1 * load(x, i[1] + k)
        store(y, j + k, first + (a2 * load(x, i[2] + k) + a3 * load(x, i[3] + k)))
        k += LANES
    rest = length - k
    first = load_head(y, j + k, rest) + a0 * load_head(x, i[0] + k, rest) + a1 * load_head(x, i[1] + k, rest)
    store_head(y, j + k, rest, first + (a2 * load_head(x, i[2] + k, rest) + a3 * load_head(x, i[3] + k, rest)))
