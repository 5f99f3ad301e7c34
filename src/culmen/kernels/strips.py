"""Reading WIDTH rows at a time from numbers in any layout.

A table is described by the address, step and type of each column. So one compiled kernel reads
C-order, Fortran-order, strided and read-only arrays of any number type, and the separate columns
of a frame, with no copy of the table. `tables.values.Columns` alone builds these descriptions,
and keeps their memory alive.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

from culmen.kernels.jit import helper, kernel
from culmen.kernels.lanes import WIDTH

ADDRESS, STEP, TYPE = 0, 1, 2
_READABLE = [
    np.dtype(code) for code in ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]
]
TYPES = {dtype: index << 4 | dtype.itemsize for index, dtype in enumerate(_READABLE)}
"""The type code of each dtype; its low four bits are the size in bytes."""

_QUAD = ir.VectorType(ir.DoubleType(), 4)
_INT = ir.IntType(64)


def _emit_read(builder: Any, address: Any, code: Any, result: Any) -> Any:
    """Load one number or a quad of them as doubles. Float64, the usual case, skips the switch."""

    def convert(dtype: np.dtype[Any]) -> Any:
        floats = {8: ir.DoubleType(), 4: ir.FloatType()}
        stored = floats[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
        stored = ir.VectorType(stored, 4) if result == _QUAD else stored
        value = builder.load(builder.inttoptr(address, stored.as_pointer()), align=1)
        widen = {"f": builder.fpext, "i": builder.sitofp}.get(dtype.kind, builder.uitofp)
        return value if stored == result else widen(value, result)

    usual, other, done = (builder.append_basic_block() for _ in range(3))
    builder.cbranch(builder.icmp_signed("==", code, _INT(8)), usual, other).set_weights([99, 1])
    builder.position_at_end(other)
    switch = builder.switch(code, usual)
    arrivals = []
    for dtype, value in TYPES.items():
        block = usual if value == 8 else builder.append_basic_block()
        if block is not usual:
            switch.add_case(_INT(value), block)
        builder.position_at_end(block)
        arrivals.append((convert(dtype), block))
        builder.branch(done)
    builder.position_at_end(done)
    phi = builder.phi(result)
    for arrival in arrivals:
        phi.add_incoming(*arrival)
    return phi


@intrinsic
def _read(typing: Any, address: Any, code: Any) -> Any:
    signature = types.float64(types.int64, types.int64)
    return signature, lambda c, b, s, a: _emit_read(b, a[0], a[1], ir.DoubleType())


@intrinsic
def _move_square(typing: Any, sources: Any, codes: Any, target: Any, step: Any, flip: Any) -> Any:
    """Copy four runs of four numbers to `target`, `step` doubles apart, transposed if `flip`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def mix(x: Any, y: Any, *picks: int) -> Any:
            return builder.shuffle_vector(x, y, ir.VectorType(ir.IntType(32), 4)(list(picks)))

        def write(quads: list[Any]) -> None:
            base = builder.inttoptr(args[2], ir.DoubleType().as_pointer())
            for index, quad in enumerate(quads):
                place = builder.gep(base, [builder.mul(args[3], _INT(index))])
                builder.store(quad, builder.bitcast(place, _QUAD.as_pointer()), align=8)

        pairs = zip(*(cgutils.unpack_tuple(builder, part) for part in args[:2]), strict=True)
        a, b, c, d = (_emit_read(builder, address, code, _QUAD) for address, code in pairs)
        with builder.if_else(args[4]) as (flipped, straight):
            with flipped:
                even = mix(a, b, 0, 4, 2, 6), mix(c, d, 0, 4, 2, 6)
                odd = mix(a, b, 1, 5, 3, 7), mix(c, d, 1, 5, 3, 7)
                halves = [(0, 1, 4, 5), (2, 3, 6, 7)]
                write([mix(*pair, *half) for half in halves for pair in (even, odd)])
            with straight:
                write([a, b, c, d])

    four = UniTuple(types.int64, 4)
    return types.none(four, four, types.int64, types.int64, types.boolean), emit


@intrinsic
def _prefetch(typing: Any, address: Any) -> Any:
    """Ask for memory early. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [builder.inttoptr(args[0], pointer), word(0), word(3), word(1)])

    return types.none(types.int64), emit


@helper
def read_strip(
    layout: np.ndarray, row: int, count: int, target: int, row_step: int, column_step: int
) -> None:
    """Write cell (row + r, j) to double `r * row_step + j * column_step` at address `target`.

    One of the two steps is 1. Exactly `count` <= WIDTH rows are read and written.
    """
    width = len(layout)
    j = 0
    while j < width:
        # A last, partial group of four overlaps the one before it.
        g = max(0, min(j, width - 4))
        if count == WIDTH and width >= 4:
            a, b = layout[g, ADDRESS], layout[g + 1, ADDRESS]
            c, d = layout[g + 2, ADDRESS], layout[g + 3, ADDRESS]
            steps = layout[g, STEP], layout[g + 1, STEP], layout[g + 2, STEP], layout[g + 3, STEP]
            codes = layout[g, TYPE], layout[g + 1, TYPE], layout[g + 2, TYPE], layout[g + 3, TYPE]
            step, size = steps[0], codes[0] & 15
            out, out_step = target + 8 * g * column_step, max(row_step, column_step)
            uneven = (steps[0] ^ size) | (steps[1] ^ codes[1] & 15)
            if uneven | (steps[2] ^ codes[2] & 15) | (steps[3] ^ codes[3] & 15) == 0:
                for r in range(WIDTH // 4):
                    at = row + 4 * r
                    runs = a + at * step, b + at * steps[1], c + at * steps[2], d + at * steps[3]
                    _move_square(runs, codes, out + 32 * r * row_step, out_step, row_step != 1)
                    if r % 2 == 0:
                        for run in runs:
                            _prefetch(run + 256)
                j = g + 4
                continue
            apart = (b - a - size) | (c - b - size) | (d - c - size)
            apart |= (steps[1] ^ step) | (steps[2] ^ step) | (steps[3] ^ step)
            if apart | (codes[1] ^ codes[0]) | (codes[2] ^ codes[0]) | (codes[3] ^ codes[0]) == 0:
                ahead = max(WIDTH * step, 2048)
                for r in range(WIDTH // 4):
                    at = a + (row + 4 * r) * step
                    runs = at, at + step, at + 2 * step, at + 3 * step
                    _move_square(runs, codes, out + 32 * r * row_step, out_step, row_step == 1)
                    if g & 4 == 0:
                        for run in runs:
                            _prefetch(run + ahead)
                j = g + 4
                continue
        step, code = layout[j, STEP], layout[j, TYPE]
        at = layout[j, ADDRESS] + row * step
        for r in range(count):
            _write(target + 8 * (r * row_step + j * column_step), _read(at + r * step, code))
        j += 1


@intrinsic
def _write(typing: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], builder.inttoptr(args[0], ir.DoubleType().as_pointer()))

    return types.none(types.int64, types.float64), emit


@intrinsic
def address(typing: Any, array: Any) -> Any:
    """Where an array begins. The caller must go on using the array, or it may be freed."""
    return types.int64(array), lambda c, b, s, a: b.ptrtoint(
        c.make_array(array)(c, b, a[0]).data, _INT
    )


@intrinsic
def plain(typing: Any, number: Any) -> Any:
    """Hide that an integer is a constant, for which Numba would compile the callee again."""
    return types.int64(types.int64), lambda c, b, s, a: a[0]


@kernel
def gather(layout: np.ndarray, start: int, rows: np.ndarray, out: np.ndarray) -> None:
    """Copy the given rows into the C-order array `out`."""
    width = len(layout)
    r = plain(0)
    while r < len(rows):
        run = 1
        while run < WIDTH and r + run < len(rows) and rows[r + run] == rows[r] + run:
            run += 1
        read_strip(layout, start + rows[r], run, address(out) + 8 * r * width, width, plain(1))
        r += run
