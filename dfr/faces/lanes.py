"""Vector operations for numba on a tile: LANES channels of PIXELS pixels, which stays in registers.

LLVM maps them to any processor. Pixel `p` of a tile lies at `memory[places[first + p] + offset]`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from dfr.compiled import CPU_FEATURES

LANES = 16
PIXELS = 8 if "+avx512f" in CPU_FEATURES else 6  # six fill the registers of AVX2 or NEON

_VECTOR, _INT32 = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
_intrinsic: Any = extending.intrinsic  # kernels call these without the first argument


class _Lanes(types.Type):
    pass


@extending.register_model(_Lanes)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_TILE = types.UniTuple(_Lanes("lanes"), PIXELS)


def _per_pixel(write: Callable[..., Any], result: Any, *kinds: Any) -> Any:
    """An intrinsic's signature and code. `write` gets the builder, a pixel, and arrays as pointers."""

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, code, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(kinds, arguments, strict=True)
        ]
        written = [write(code, pixel, *values) for pixel in range(PIXELS)]
        return context.make_tuple(code, _TILE, written) if result == _TILE else context.get_dummy_value()

    return result(*kinds), generate


def _address(code: Any, pixel: int, memory: Any, places: Any, first: Any, offset: Any) -> Any:
    place = code.load(code.gep(places, [code.add(first, first.type(pixel))]))
    return code.gep(code.gep(memory, [code.sext(place, offset.type)]), [offset])


def _load(code: Any, address: Any) -> Any:
    return code.load(code.bitcast(address, _VECTOR.as_pointer()), align=4)


@_intrinsic
def load(context: Any, memory: Any, places: Any, first: Any, offset: Any) -> Any:
    def write(code: Any, *where: Any) -> Any:
        return _load(code, _address(code, *where))

    return _per_pixel(write, _TILE, memory, places, types.intp, types.intp)


@_intrinsic
def spread(context: Any, memory: Any, places: Any, first: Any, offset: Any) -> Any:
    """One value of each pixel, in all its lanes."""

    def write(code: Any, *where: Any) -> Any:
        one = code.insert_element(_VECTOR(None), code.load(_address(code, *where)), _INT32(0))
        return code.shuffle_vector(one, one, ir.VectorType(_INT32, LANES)(None))

    return _per_pixel(write, _TILE, memory, places, types.intp, types.intp)


@_intrinsic
def repeat(context: Any, values: Any, start: Any) -> Any:
    """The same LANES values for each pixel."""

    def write(code: Any, pixel: int, values: Any, start: Any) -> Any:
        return _load(code, code.gep(values, [start]))

    return _per_pixel(write, _TILE, values, types.intp)


@_intrinsic
def store(context: Any, tile: Any, memory: Any, places: Any, first: Any, offset: Any) -> Any:
    def write(code: Any, pixel: int, tile: Any, *where: Any) -> None:
        address = code.bitcast(_address(code, pixel, *where), _VECTOR.as_pointer())
        code.store(code.extract_value(tile, pixel), address, align=4)

    return _per_pixel(write, types.void, tile, memory, places, types.intp, types.intp)


def _lanewise(operation: Callable[..., Any], *tiles: Any) -> Any:
    def write(code: Any, pixel: int, *tiles: Any) -> Any:
        return operation(code, *(code.extract_value(tile, pixel) for tile in tiles))

    return _per_pixel(write, _TILE, *tiles)


@_intrinsic
def add(context: Any, first: Any, second: Any) -> Any:
    return _lanewise(lambda code, a, b: code.fadd(a, b), first, second)


@_intrinsic
def add_product(context: Any, total: Any, first: Any, second: Any) -> Any:
    def operation(code: Any, total: Any, a: Any, b: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(code.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return code.call(fused, [a, b, total])

    return _lanewise(operation, total, first, second)


@_intrinsic
def larger(context: Any, first: Any, second: Any) -> Any:
    return _lanewise(lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b), first, second)


@_intrinsic
def rectified(context: Any, tile: Any, slopes: Any) -> Any:
    """Negative values are multiplied by their slopes."""

    def operation(code: Any, value: Any, slope: Any) -> Any:
        return code.select(code.fcmp_ordered("<", value, _VECTOR(None)), code.fmul(value, slope), value)

    return _lanewise(operation, tile, slopes)
