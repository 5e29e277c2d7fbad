"""The matrix product."""

from __future__ import annotations

from proa._engine.backends.cpu.commands import Launch, View
from proa._engine.backends.cpu.kernels import quantized
from proa._engine.backends.cpu.lowering import products
from proa._engine.backends.cpu.lowering.context import Context, lowers
from proa._engine.backends.cpu.lowering.loops import tasks_for
from proa._engine.ir.graph import Op


@lowers("matmul")
def _matmul(context: Context, op: Op, a: View, b: View) -> View:
    (spec,) = op.outputs
    *batch, m, n = range(spec.ndim)
    a, b = a.broadcast((*spec.shape[:-1], a.shape[-1])), b.broadcast((*spec.shape[:-2], *b.shape[-2:]))
    out = c = context.result(spec)
    is_swapped = spec.shape[m] > 1 and spec.strides[m] == 1 and (spec.shape[n] > 1 or op.inputs[1].ndim > 2)
    if is_swapped:  # Vectors must run along what is consecutive in the result: compute the transpose.
        a, b, c = (view.permuted([*batch, n, m]) for view in (b, a, out))
    elif spec.shape[n] > 1 and spec.strides[n] != 1:
        c = context.empty(spec.shape, spec.dtype)
    # Batch axes along which b is the same are just more rows. The choice goes by shapes, as the sum's order may.
    right = op.inputs[0 if is_swapped else 1].shape[:-2]
    separate = [axis for axis, size in enumerate(right, len(batch) - len(right)) if size > 1]
    rows = [axis for axis in batch if axis not in separate]
    axes = [*separate, *rows, m, n]
    launch = products.multiply(
        context, a.permuted(axes), b.permuted([*separate, m, n]), c.permuted(axes), len(separate)
    )
    if c.source is not out.source:
        context.copy(out, c)
    else:
        products.offer_chain(context, launch, tuple(separate), (*rows, n if is_swapped else m), m if is_swapped else n)
    return out


@lowers("quantized_product")
def _quantized_product(context: Context, op: Op, x: View, codes: View, scale: View) -> View:
    out, (groups, blocks, own, nbytes) = context.result(op.outputs[0]), codes.shape
    arguments = {"x": context.dense(x), "codes": context.dense(codes), "scale": context.dense(scale), "out": out}
    sizes = {"rows": x.shape[0], "columns": out.shape[1], "blocks": blocks, "part_blocks": blocks // scale.shape[0]}
    kernel, tasks = quantized.product(int(nbytes) // 8, int(own)), tasks_for(groups, x.size * out.shape[1])
    context.launch(Launch(kernel, groups, tasks, arguments | sizes, 2 * x.size * out.shape[1]))
    return out
