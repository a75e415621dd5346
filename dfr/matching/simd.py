"""The inner loop of the 8-bit matrix product, as x86 vector code that numba inlines.

`vpmaddubsw` multiplies bytes and adds neighbours, and `vpaddw` gathers those sums in 16 bits: four times
the work per instruction of float32, on any CPU with AVX2. `quantised.py` keeps values small enough for it.
With VNNI, `vpdpbusd` does both in 32 bits. The sums are exact either way, so the scores are the same.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dfr.compiled import CPU_FEATURES

SUPPORTED = {"+avx2", "+fma"} <= CPU_FEATURES
LANES = 16 if "+avx512bw" in CPU_FEATURES else 8  # gallery faces in one register
VNNI = ("+avx512vnni" if LANES == 16 else "+avxvnni") in CPU_FEATURES

# One call scores ROWS probes against COLUMNS gallery faces, which fills AVX2's 16 registers.
ROWS = 6
COLUMNS = 2 * LANES

_INSTRUCTIONS = {
    8: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    16: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}
_INT16, _INT32, _FLOAT = ir.IntType(16), ir.IntType(32), ir.FloatType()


@intrinsic
def score_panels(
    context: Any, probes: Any, gallery: Any, prior: Any, out: Any, down: Any, across: Any
) -> Any:
    """Write the scores of probe panel `down` and gallery panel `across` to their place in `out`.

    Each side is a tuple of contiguous arrays, whose last axis is the ROWS or COLUMNS faces of a panel:
    values (panels, chunks, steps, faces), four bytes in each int32, the probes' unsigned; scales (panels,
    chunks, faces); weights (panels, patches, faces); starts (panels, chunks, faces), the first values
    of the gallery's sums; and the calibration, which is the probes' yaw bins (panels, 1, faces)
    and the gallery's offset and gain for each of those (panels, 2 · bins, faces).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def arrays(position: int) -> list[Any]:
            values = cgutils.unpack_tuple(builder, arguments[position])
            kinds = signature.args[position]
            return [context.make_array(k)(context, builder, v) for k, v in zip(kinds, values, strict=True)]

        ours, theirs = arrays(0), arrays(1)
        scores = context.make_array(out)(context, builder, arguments[3])
        _Writer(builder).write(ours, theirs, arguments[2], scores, *arguments[4:])

    return types.void(probes, gallery, types.float32, out, types.intp, types.intp), generate


class _Writer:
    """Writes the LLVM code of `score_panels`. A cell is one probe against one register of gallery faces."""

    def __init__(self, builder: Any) -> None:
        self.code = builder
        self.cells = [(probe, half) for probe in range(ROWS) for half in (0, 1)]
        self.octets, self.words = ir.VectorType(ir.IntType(8), 4 * LANES), ir.VectorType(_INT16, 2 * LANES)
        self.integers, self.floats = ir.VectorType(_INT32, LANES), ir.VectorType(_FLOAT, LANES)

    def write(self, ours: list[Any], theirs: list[Any], prior: Any, out: Any, down: Any, across: Any) -> None:
        code = self.code
        totals = self.numerators(ours, theirs, down, across)
        shared = self.variables(self.floats)
        patches = code.extract_value(ours[2].shape, 1)
        with cgutils.for_range(code, patches) as patch:
            mine, other = (self.offset(panel, patches, patch.index) for panel in (down, across))
            for (probe, half), total in shared.items():
                self.add_product(
                    total, self.spread(ours[2], mine, probe), self.load(theirs[2], other, half, self.floats)
                )
        width = code.extract_value(out.shape, 1)
        for probe, half in self.cells:
            weight = code.load(shared[probe, half])
            score = code.fdiv(code.load(totals[probe, half]), code.fadd(weight, self.repeat(prior)))
            offset, gain = self.calibration(ours[4], theirs[4], down, across, probe, half)
            score = code.fmul(code.fsub(score, offset), gain)
            seen = code.fcmp_ordered(">", weight, self.floats(None))
            place = self.offset(
                self.offset(down, ROWS, probe), width, self.offset(across, COLUMNS, half * LANES)
            )
            target = code.bitcast(code.gep(out.data, [place]), self.floats.as_pointer())
            code.store(code.select(seen, score, self.repeat(_FLOAT(float("nan")))), target, align=4)

    def numerators(self, ours: list[Any], theirs: list[Any], down: Any, across: Any) -> dict[Any, Any]:
        code = self.code
        _, chunks, steps, _ = cgutils.unpack_tuple(code, ours[0].shape)
        kind = self.integers if VNNI else self.words
        totals, sums = self.variables(self.floats), self.variables(kind)
        with cgutils.for_range(code, chunks) as chunk:
            mine, other = (self.offset(panel, chunks, chunk.index) for panel in (down, across))
            for (_, half), total in sums.items():
                code.store(self.load(theirs[3], other, half, kind), total)
            with cgutils.for_range(code, steps) as step:
                for (probe, half), total in sums.items():
                    left = self.spread(ours[0], self.offset(mine, steps, step.index), probe)
                    right = self.load(theirs[0], self.offset(other, steps, step.index), half, self.integers)
                    code.store(self.add_byte_products(code.load(total), left, right), total)
            for (probe, half), total in sums.items():
                dot = code.load(total)
                if not VNNI:
                    dot = self.call(_INSTRUCTIONS[LANES][1], self.integers, dot, self.words([1] * 2 * LANES))
                # The scales meet first, so that swapping probe and gallery gives the same bits.
                scale = code.fmul(
                    self.spread(ours[1], mine, probe), self.load(theirs[1], other, half, self.floats)
                )
                self.add_product(totals[probe, half], code.sitofp(dot, self.floats), scale)
        return totals

    def add_byte_products(self, total: Any, unsigned: Any, signed: Any) -> Any:
        if VNNI:
            return self.call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", self.integers, total, unsigned, signed)
        octets = (self.code.bitcast(side, self.octets) for side in (unsigned, signed))
        return self.code.add(total, self.call(_INSTRUCTIONS[LANES][0], self.words, *octets))

    def calibration(self, bins: Any, table: Any, down: Any, across: Any, probe: int, half: int) -> list[Any]:
        code = self.code
        yaw_bin = code.load(code.gep(bins.data, [self.offset(down, ROWS, probe)]))
        rows = (
            self.offset(across, code.extract_value(table.shape, 1), self.offset(yaw_bin, 2, n))
            for n in (0, 1)
        )
        return [self.load(table, row, half, self.floats) for row in rows]

    def variables(self, kind: Any) -> dict[Any, Any]:
        return {cell: cgutils.alloca_once_value(self.code, kind(None)) for cell in self.cells}

    def add_product(self, total: Any, a: Any, b: Any) -> None:
        self.code.store(self.call(f"llvm.fma.v{LANES}f32", self.floats, a, b, self.code.load(total)), total)

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.code.call(cgutils.get_or_insert_function(self.code.module, kind, name), values)

    def offset(self, row: Any, width: Any, column: Any) -> Any:
        width, column = (row.type(n) if isinstance(n, int) else n for n in (width, column))
        return self.code.add(self.code.mul(row, width), column)

    def load(self, array: Any, row: Any, half: int, kind: Any) -> Any:
        """One register of a gallery panel's row."""
        address = self.code.gep(array.data, [self.offset(row, COLUMNS, half * LANES)])
        return self.code.load(self.code.bitcast(address, kind.as_pointer()), align=4)

    def spread(self, array: Any, row: Any, probe: int) -> Any:
        """One probe's entry in a panel's row, in every lane."""
        return self.repeat(self.code.load(self.code.gep(array.data, [self.offset(row, ROWS, probe)])))

    def repeat(self, value: Any) -> Any:
        first = self.code.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT32(0))
        return self.code.shuffle_vector(first, first, self.integers(None))
