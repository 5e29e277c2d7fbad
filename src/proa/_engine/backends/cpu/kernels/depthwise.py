"""Depthwise convolution of several neighbouring pixels at once, so that each input and weight is loaded once for them.

Lines come from a table, as in `windows.py`. Each result is one chain of fused multiply-adds in the order of the taps.
"""

from __future__ import annotations

from proa._engine.backends.cpu.codegen import elements
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated
from proa._engine.backends.cpu.codegen.values import Val
from proa._engine.backends.cpu.kernels.windows import entries
from proa._engine.ir.dtypes import DType

PIXELS, MAX_TAPS = 8, 7  # With one input, these fill sixteen registers.


@generated
def filter_line(dtype: DType, taps: int, stride: int, is_ragged: bool) -> Builder:
    """A unit is one output line of one image, whose first window begins `left` pixels before the input."""
    code = Builder()
    x, w, out, lines = code.pointers("x other out lines")
    width, x_width, channels, pixel, tap_step = code.integers("width x_width channels x_pixel tap_step")
    lanes, size = code.lanes(elements.in_register(dtype)), dtype.itemsize
    vector, span = elements.in_register(dtype, lanes), (PIXELS - 1) * stride + taps
    per_line = max(64 // (lanes * size), 1)  # vectors in a line of the cache

    def block(source: Val, target: Val, line: Val, first: Val, room: Val | None) -> None:
        """At an edge, only `room` of the pixels exist, and zeros stand for inputs that do not."""
        places = [first + index for index in range(span)]
        inside = [None if room is None else place.below(x_width) for place in places]
        offsets = [(place if ok is None else code.select(ok, place, 0)) * pixel for place, ok in zip(places, inside)]
        # Only the last line is new to the cache. The processor does not foresee these jumps from pixel to pixel.
        newest = source + lines[lines[line + 1] - 2] + (first + span) * pixel
        for channel in code.range(0, channels, lanes):
            for index in range(0, PIXELS * stride, per_line):
                code.prefetch(newest + (channel * PIXELS * stride + index * lanes) * size)
            for index in range(0, PIXELS, per_line):
                code.prefetch(target + ((channels + channel) * PIXELS + index * lanes) * size, to_write=True)
            mask = code.first_lanes(channels - channel, lanes) if is_ragged else None
            totals = [code.variable(0, vector) for _ in range(PIXELS)]
            for line_offset, first_tap in entries(code, lines, line):
                start, filters = source + line_offset + channel * size, w + first_tap + channel * size
                weights = [code.load(vector, filters + tap_step * tap, mask) for tap in range(taps)]
                for index, (offset, ok) in enumerate(zip(offsets, inside)):
                    value = code.load(vector, start + offset, mask)
                    if taps > 3 and per_line > 1:  # So many pixels outgrow the first-level cache.
                        code.prefetch(start + offset + 64)
                    value = value if ok is None else code.select(ok, value, code.value(0, vector))
                    for place, total in enumerate(totals):
                        if 0 <= (tap := index - place * stride) < taps:
                            total.value = code.fma(value, weights[tap], total.value)
            for place, total in enumerate(totals):
                address = target + (channels * place + channel) * size
                if room is None:
                    code.store(address, total.value, mask)
                    continue
                with code.when(room > place):
                    code.store(address, total.value, mask)

    for unit in code.units():
        image, line = code.split(unit, code.integer("line_count"))
        source = x + image * code.integer("x_image")
        for column in code.range(0, width, PIXELS):
            first, target = column * stride - code.integer("left"), out + (unit * width + column) * channels * size
            is_inner = (first >= 0) & (first + span <= x_width) & (column + PIXELS <= width)
            with code.when(is_inner):
                block(source, target, line, first, None)
            with code.when(~is_inner):
                block(source, target, line, first, width - column)
        with code.when(code.integer("then").ne(0)):
            its_arguments = code.parameters[0] + code.integer("then_at") * 8
            code.call(code.pointer("then"), None, its_arguments, unit, unit + 1, code.parameters[3])
    return code
