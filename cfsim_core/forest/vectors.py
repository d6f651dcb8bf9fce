"""SIMD vectors as numba values, so that a kernel can process 16 features or 256 rows in one operation.

They are LLVM vectors, which compile to the instruction set of any CPU with identical results.
Offsets count elements from the start of a C-contiguous array and are not bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

_INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype} x {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _build_vector_pointer(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """Return a vector pointer from the first two `args`: an array and an offset."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    vector = context.get_value_type(Vector(signature.args[0].dtype, width))
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _shuffle_lanes(builder: Any, value: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INDEX, len(indices)), indices))


def _coerce_to_vector(context: Any, builder: Any, value: Any, value_type: Any, vector_type: Vector) -> Any:
    """Broadcast a scalar `value` to every lane; return a vector unchanged."""
    if isinstance(value_type, Vector):
        return value
    undefined = ir.Constant(context.get_value_type(vector_type), ir.Undefined)
    first = builder.insert_element(undefined, context.cast(builder, value, value_type, vector_type.dtype), _INDEX(0))
    return _shuffle_lanes(builder, first, [0] * vector_type.width)


@intrinsic(prefer_literal=True)
def broadcast_scalar(_: Any, value: Any, width: Any) -> Any:
    vector = Vector(value, width.literal_value)
    return vector(value, width), lambda context, builder, _, args: _coerce_to_vector(
        context, builder, args[0], value, vector
    )


@intrinsic(prefer_literal=True)
def load_vector(_: Any, array: Any, offset: Any, width: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_build_vector_pointer(context, builder, signature, args, width.literal_value), align=1)

    return Vector(array.dtype, width.literal_value)(array, types.intp, width), emit_code


@intrinsic
def store_vector(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _build_vector_pointer(context, builder, signature, args, vector.width), align=1)

    return types.void(array, types.intp, Vector(array.dtype, vector.width)), emit_code


@intrinsic
def deinterleave_lanes(_: Any, pairs: Any) -> Any:
    """Return the even lanes and the odd lanes."""
    result_type = types.UniTuple(Vector(pairs.dtype, pairs.width // 2), 2)

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        parts = [_shuffle_lanes(builder, args[0], list(range(first, pairs.width, 2))) for first in (0, 1)]
        return context.make_tuple(builder, result_type, parts)

    return result_type(pairs), emit_code


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Sum the lanes pairwise in a fixed order, so that rounding is identical on every CPU."""

    def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        value, width = args[0], vector.width
        while width := width // 2:
            value = builder.fadd(
                *(_shuffle_lanes(builder, value, list(range(first, first + width))) for first in (0, width))
            )
        return builder.extract_element(value, _INDEX(0))

    return vector.dtype(vector), emit_code


def _create_conversion(instruction: str, dtype: Any) -> Any:
    @intrinsic
    def convert_vector(_: Any, vector: Any) -> Any:
        result = Vector(dtype, vector.width)

        def emit_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return getattr(builder, instruction)(args[0], context.get_value_type(result))

        return result(vector), emit_code

    return convert_vector


to_float = _create_conversion("uitofp", types.float32)
to_uint16 = _create_conversion("fptoui", types.uint16)


@intrinsic
def select_lanes(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    vector = if_true if isinstance(if_true, Vector) else if_false

    def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [_coerce_to_vector(context, builder, args[i], signature.args[i], vector) for i in (1, 2)]
        return builder.select(args[0], *operands)

    return vector(mask, if_true, if_false), emit_code


def _create_lanewise_function(instruction: Callable[..., Any], result_dtype: Any = None) -> Any:
    """Return an intrinsic that applies `instruction` to two vectors. Either may be a scalar."""

    @intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def emit_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            operands = [_coerce_to_vector(context, builder, args[i], signature.args[i], vector) for i in (0, 1)]
            return instruction(builder, *operands)

        return Vector(result_dtype or vector.dtype, vector.width)(left, right), emit_code

    return apply_instruction


def _define_operator(operation: Any, instruction: Callable[..., Any], result_dtype: Any = None) -> None:
    """Overload the binary `operation` for vectors."""
    apply_instruction = _create_lanewise_function(instruction, result_dtype)

    @overload(operation)
    def overload_operator(left, right):  # type: ignore[no-untyped-def]  # must match the lambda's signature
        has_vector = isinstance(left, Vector) or isinstance(right, Vector)
        return (lambda left, right: apply_instruction(left, right)) if has_vector else None


def _create_comparison(symbol: str) -> Callable[..., Any]:
    def compare_lanes(builder: Any, left: Any, right: Any) -> Any:
        is_integer = isinstance(left.type.element, ir.IntType)
        return (builder.icmp_unsigned if is_integer else builder.fcmp_ordered)(symbol, left, right)

    return compare_lanes


def _create_unsigned_intrinsic(name: str) -> Any:
    def call_intrinsic(builder: Any, left: Any, right: Any) -> Any:
        signature, suffix = ir.FunctionType(left.type, [left.type] * 2), f"v{left.type.count}{left.type.element}"
        return builder.call(get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}"), [left, right])

    return _create_lanewise_function(call_intrinsic)


# For unsigned integers. subtract_saturating(a, b) = max(a - b, 0).
subtract_saturating, select_minimum, select_maximum = map(_create_unsigned_intrinsic, ("usub.sat", "umin", "umax"))
multiply_lanes = _create_lanewise_function(ir.IRBuilder.mul)

_define_operator(operator.xor, ir.IRBuilder.xor)
_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.le, _create_comparison("<="), types.boolean)
_define_operator(operator.gt, _create_comparison(">"), types.boolean)
