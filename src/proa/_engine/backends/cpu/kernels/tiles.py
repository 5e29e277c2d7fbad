"""The one generator behind matmul and convolution in all directions: C[m, n] = sum over k of A[m, k] * B[k, n].

A is addressed through two tables, as `a + a_rows[m] + a_depth[k]`, so any strides and any sliding window
are the same to it. B is packed into panels one tile wide. Each element of C is one chain of fused
multiply-adds in order of k, so tile and block sizes cannot change a bit.
"""

from __future__ import annotations

from collections.abc import Iterator

from proa._engine.backends.cpu.codegen import elements
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import I64, PTR, Type, Val
from proa._engine.ir.dtypes import DType

STRIP = 96  # the most rows that are finished together; also the chunk in which columns are summed
MAX_DEPTH_BLOCK = 1024
SPACED_A_ROW = MAX_DEPTH_BLOCK + 144  # with a gap, so that successive rows fall in different cache sets
PACKED_A_AT, PACKED_B_AT, STRIP_AT = 64, 1 << 20, 2 << 20  # in a thread's scratch


@generated
def tile(vector: Type, rows: int, vectors: int, edge: int, is_shallow: bool, streams: bool, is_short: bool) -> Builder:
    """`rows` by `vectors` accumulators. A ragged last vector is `edge` lanes wide, with `lanes` of them in C.

    If it `is_short`, only `height` rows exist, and the last is computed several times. If it `streams`, it asks for
    `coming` more bytes from `ahead` on at each step of its depth.
    """
    code = Builder([PTR, PTR, PTR, I64, PTR, I64, PTR, PTR, I64, I64, I64, PTR, I64])
    a, a_rows, a_depth, depth, b, b_row, c, c_rows, continues, lanes, height, ahead, coming = code.parameters
    places = [code.min(height - 1, row) if is_short else row for row in range(rows)]
    width = vector.lanes * vector.itemsize
    types = [vector] * (vectors - 1) + [Type(vector.element, edge or vector.lanes)]
    masks = [None] * (vectors - 1) + [code.first_lanes(lanes, edge) if edge else None]
    totals = [[code.variable(0, type) for type in types] for _ in range(rows)]
    with code.when(continues.ne(0)):
        for row in range(rows):
            for v, mask in enumerate(masks):
                totals[row][v].value = code.load(types[v], c + c_rows[places[row]] + v * width, mask)
    starts = [a + a_rows[places[row]] for row in range(rows)]

    def depth_with_prefetching() -> Iterator[Val]:
        for row in range(rows):
            for line in range(0, vectors * width, 64):
                code.prefetch(c + c_rows[places[row]] + line)
        next_tile = (
            a_rows[places[-1]] - a_rows[0] + (a_rows[places[min(1, rows - 1)]] - a_rows[0])
        )  # if rows are evenly spaced
        for first in code.range(0, depth, 16):
            for start in starts:  # Inside the inner loop, a prefetch makes LLVM spill accumulators.
                code.prefetch(start + (a_depth[first] + next_tile))
            yield from code.range(first, code.min(first + 16, depth))

    for k in code.range(depth) if is_shallow else depth_with_prefetching():
        offset = a_depth[k]
        for line in (0, 64) if streams else ():  # Asked for in bursts, they would hold up the loads below.
            code.prefetch(ahead + (k * coming + line), is_soon=False)
        for v in range(vectors if streams else 0):
            code.prefetch(b + (k + 8) * b_row + v * width)
        panel = [code.load(type, b + k * b_row + v * width) for v, type in enumerate(types)]
        for start, row_totals in zip(starts, totals):
            factor = code.load(Type(vector.element), start + offset)
            for total, column in zip(row_totals, panel):
                total.value = code.fma(column, factor, total.value)
    for row in range(rows):
        start = c + c_rows[places[row]]
        for v, mask in enumerate(masks):
            # Adding zero turns -0.0 into 0.0, so that not even a sign depends on whether zero terms were skipped.
            code.store(start + v * width, totals[row][v].value + 0, mask)
    return code


def transposed(vectors: list[Val]) -> list[Val]:
    """A square of vectors, transposed by interleaving its halves once for each bit of its side."""
    half = len(vectors) // 2
    low = [lane // 2 + lane % 2 * 2 * half for lane in range(2 * half)]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:])
        vectors = [a.shuffle(b, [pick + shift for pick in low]) for a, b in pairs for shift in (0, half)]
    return vectors


def load_operand(code: Builder, vector: Type, dtype: DType, address: Val, mask: Val | None = None) -> Val:
    """A vector of an operand. One of 16-bit floats is widened."""
    if dtype.is_half:
        return elements.load(code, dtype, address, vector.lanes, mask)
    return code.load(vector, address, mask)


@generated
def pack(vector: Type, dtype: DType, vectors: int, access: str) -> Builder:
    """Copies `depth` by `columns` of B into panels [depth, vectors], `panel` bytes apart and padded with zeros.

    Along the columns B is "unit" or "strided", or it is "transposed": k is consecutive in whole vectors.
    """
    code = Builder([PTR, PTR, I64, I64, I64, PTR, I64])
    b, b_depth, depth, columns, stride, out, panel = code.parameters
    lanes, width = vector.lanes, vector.lanes * vector.itemsize

    def place(k: Val, column: Val) -> Val:
        return out + column // (lanes * vectors) * panel + (k * vectors + column // lanes % vectors) * width

    if access == "transposed":
        for column in code.range(0, columns, lanes):
            # Past the last column, that column is read again: those lanes never reach C.
            starts = [b + code.min(column + lane, columns - 1) * stride for lane in range(lanes)]
            for k, mask in code.vectors(depth, lanes):
                offset, target = b_depth[k], place(k, column)
                square = [load_operand(code, vector, dtype, start + offset, mask) for start in starts]
                for row, value in enumerate(transposed(square)):
                    if mask is None:
                        code.store(target + row * vectors * width, value)
                    else:
                        with code.when(k + row < depth):
                            code.store(target + row * vectors * width, value)
        return code
    whole = columns // (lanes * vectors) if access == "unit" else code.value(0, I64)
    for k in code.range(depth):
        start = b + b_depth[k]
        for index in code.range(whole):
            for v in range(vectors):
                value = load_operand(code, vector, dtype, start + (index * vectors + v) * lanes * dtype.itemsize)
                code.store(out + index * panel + (k * vectors + v) * width, value)
        for column in code.range(whole * lanes * vectors, columns, lanes):
            address = start + column * stride
            if access == "strided":
                address += code.lane_numbers(vector.of("i64")) * stride
            mask = code.first_lanes(columns - column, lanes)
            code.store(place(k, column), load_operand(code, vector, dtype, address, mask))
    return code


@generated
def pack_whole() -> Builder:
    """Packs all of B, one panel for each unit, for weights that several products share."""
    code = Builder()
    b, b_depth, out, pack_b = code.pointers("b b_depth out pack")
    depth, columns, stride, tile_columns, panel = code.integers("depth columns b_stride tile_columns panel")
    for unit in code.units():
        first = unit * tile_columns
        count = code.min(tile_columns, columns - first)
        code.call(pack_b, None, b + first * stride, b_depth, depth, count, stride, out + unit * panel, panel)
    return code


@generated
def pack_strip(vector: Type, dtype: DType) -> Builder:
    """Copies a strip of A whose rows are consecutive in whole vectors, as [rows / lanes, SPACED_A_ROW, lanes]."""
    code = Builder([PTR, PTR, PTR, I64, I64, PTR])
    a, a_rows, a_depth, depth, rows, out = code.parameters
    for k in code.range(depth):
        start, ahead = a + a_depth[k], a + a_depth[code.min(k + 8, depth - 1)]
        for row, mask in code.vectors(rows, vector.lanes):
            code.prefetch(ahead + a_rows[row])
            place = out + (row * SPACED_A_ROW + k * vector.lanes) * vector.itemsize
            code.store(place, load_operand(code, vector, dtype, start + a_rows[row], mask))
    return code


@generated
def pack_strips() -> Builder:
    """Packs all of A ahead, for a product that meets it in many column blocks. A unit is a strip of a depth block."""
    code = Builder()
    a, a_rows, a_depth, out, pack_a = code.pointers("a a_rows a_depth out pack_a")
    rows, depth, strips, strip_bytes = code.integers("rows depth strips strip_bytes")
    for unit in code.units():
        block, strip = code.split(unit, strips)
        k, row = block * MAX_DEPTH_BLOCK, strip * STRIP
        count, height = code.min(MAX_DEPTH_BLOCK, depth - k), code.min(STRIP, rows - row)
        code.call(pack_a, None, a, a_rows + row * 8, a_depth + k * 8, count, height, out + unit * strip_bytes)
    return code


@generated
def pack_rows(vector: Type, dtype: DType) -> Builder:
    """Copies a strip of A whose k is consecutive in whole vectors, as [rows, SPACED_A_ROW]."""
    code = Builder([PTR, PTR, PTR, I64, I64, PTR])
    a, a_rows, a_depth, depth, rows, out = code.parameters
    for row in code.range(rows):
        start, ahead = a + a_rows[row], a + a_rows[code.min(row + 2, rows - 1)]
        for k, mask in code.vectors(depth, vector.lanes):
            code.prefetch(ahead + a_depth[k])
            place = out + (row * SPACED_A_ROW + k) * vector.itemsize
            code.store(place, load_operand(code, vector, dtype, start + a_depth[k], mask))
    return code


def _order(
    code: Builder, streams: bool, height: Val, width: Val, panels: Val, panel: Val, b_row: Val, depth: Val
) -> Iterator[tuple[Val, ...]]:
    """The row, column and panel of each tile of a strip, and its `ahead` and `coming`."""
    tile_rows, tile_columns = code.integers("tile_rows tile_columns")
    if not streams:
        for row in code.range(0, height, tile_rows):
            b_panel = code.variable(panels)
            for column in code.range(0, width, tile_columns):
                yield row, column, b_panel.value, panels, row
                b_panel.value += panel
        return
    b_panel, share = code.variable(panels), b_row // ((height + tile_rows - 1) // tile_rows) + 1
    for column in code.range(0, width, tile_columns):
        ahead = code.variable(b_panel.value + panel)
        for row in code.range(0, height, tile_rows):
            yield row, column, b_panel.value, ahead.value, share
            ahead.value += depth * share
        b_panel.value += panel


@generated
def product(itemsize: int, streams: bool) -> Builder:
    """The loops around the tiles. A unit is a group of rows, within a column block, depth part and batch entry.

    If it `streams`, few rows meet a packed B that comes from memory, each panel fetched during the one before.
    """
    code = Builder()
    scratch = code.parameters[3]
    a_rows, a_depth, b_depth, c_rows, batches, tiles = code.pointers("a_rows a_depth b_depth c_rows batches tiles")
    rows, columns, depth, b_stride = code.integers("rows columns depth b_stride")
    tile_rows, tile_columns, lanes = code.integers("tile_rows tile_columns lanes")
    group_rows, column_block, depth_block, part_depth = code.integers("group_rows column_block depth_block part_depth")
    strip_rows = code.integer("strip")
    packs_a, packs_b, b_row = code.integer("pack_a").ne(0), code.integer("pack_b").ne(0), tile_columns * itemsize
    is_private = code.integer("private").ne(0)  # Only the chained loop reads C, so each strip may stay in the scratch.

    for unit in code.units():
        batch, part, block, group = code.split(unit, *code.integers("parts column_blocks groups"))
        first_column, first_row, first_k = block * column_block, group * group_rows, part * part_depth
        width, end_k = code.min(column_block, columns - first_column), code.min(first_k + part_depth, depth)
        a, b = code.pointer("a") + batches[batch * 3], code.pointer("b") + batches[batch * 3 + 1]
        c = code.pointer("c") + batches[batch * 3 + 2] + part * code.integer("c_part") + first_column * itemsize

        for k in code.range(first_k, end_k, depth_block):
            count = code.min(depth_block, end_k - k)
            panel = code.select(packs_b, count, depth) * b_row
            panels = code.select(packs_b, scratch + PACKED_B_AT, b + first_column // tile_columns * panel + k * b_row)
            # The first word of the scratch says which block it holds: the next group of rows may need the same.
            name = unit // code.integer("groups") * depth + k + 1
            with code.when(packs_b & scratch[0].ne(name)):
                source = b + first_column * b_stride
                code.call(code.pointer("pack_b"), None, source, b_depth + k * 8, count, width, b_stride, panels, panel)
                scratch[0] = name

            for strip in code.range(first_row, code.min(first_row + group_rows, rows), strip_rows):
                height = code.min(strip_rows, rows - strip)
                with code.when(packs_a):
                    copy = scratch + PACKED_A_AT
                    code.call(code.pointer("pack_a"), None, a, a_rows + strip * 8, a_depth + k * 8, count, height, copy)
                source = code.select(packs_a, scratch + PACKED_A_AT, a)
                row_table = code.select(packs_a, code.pointer("packed_rows"), a_rows + strip * 8)
                depth_table = code.select(packs_a, code.pointer("packed_depth"), a_depth + k * 8)
                target = code.select(is_private, scratch + STRIP_AT, c)
                target_rows = c_rows + code.select(is_private, 0, strip * 8)
                for row, column, b_panel, *fetching in _order(
                    code, streams, height, width, panels, panel, b_row, count
                ):
                    kind = code.select(row + tile_rows > height, 2, 0) + code.select(
                        column + tile_columns > width, 1, 0
                    )
                    code.call(
                        tiles[kind].convert("inttoptr", "ptr"), None,
                        source, row_table + row * 8, depth_table, count, b_panel, b_row,
                        target + column * itemsize, target_rows + row * 8, k - first_k,
                        ((columns - 1) & (lanes - 1)) + 1, height - row, *fetching,
                    )  # fmt: skip
                with code.when(code.integer("then").ne(0) & (k + count).eq(end_k)):
                    index = (batch * code.integer("strips") + strip // strip_rows) * code.integer(
                        "column_blocks"
                    ) + block
                    its_arguments = code.parameters[0] + code.integer("then_at") * 8
                    code.call(code.pointer("then"), None, its_arguments, index, index + 1, scratch)
    return code
