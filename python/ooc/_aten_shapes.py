"""Rules for the ATen operators that only move or pick elements."""

import itertools
import json
import math
from typing import Any

import torch

from ooc._aten_operators import Call, Unsupported, aten, axes_of, rule

RESHAPES = (
    *("view", "reshape", "_unsafe_view", "view_as", "reshape_as", "flatten", "unflatten"),
    *("squeeze", "unsqueeze", "alias", "ravel"),
)


@rule(*RESHAPES, "clone", "contiguous", "lift_fresh_copy", "lift_fresh", "positive")
def _same_elements(call: Call, x: Any, **_sizes: Any) -> int:
    if call.result.dtype != x.dtype:  # view(dtype) reads the bits anew.
        raise Unsupported
    return call.id(x)


@rule("expand", "expand_as", "broadcast_to")
def _expand(call: Call, x: Any, **_sizes: Any) -> int:
    return call.trace.expand(call.id(x), call.shape)


@rule("to", "_to_copy", "type_as", "convert_element_type")
def _cast(call: Call, x: Any, other: Any = None) -> int:
    if call.result.dtype == torch.bool and x.dtype != torch.bool:
        return call.curve(call.curve(call.id(x), "is_zero"), "is_zero")
    if x.dtype.is_floating_point and not call.result.is_floating_point():
        return call.trace.truncate(call.id(x))
    return call.id(x)


@rule("detach")
def _detach(call: Call, x: Any) -> int:
    return call.trace.detach(call.id(x))


@rule("permute")
def _permute(call: Call, x: Any, dims: list[int]) -> int:
    return call.trace.permute(call.id(x), axes_of(dims, len(x.shape)))


@rule("transpose", "t")
def _transpose(call: Call, x: Any, dim0: int = 0, dim1: int = -1) -> int:
    rank = len(x.shape)
    return call.trace.transpose(call.id(x), dim0 % rank, dim1 % rank) if rank else call.id(x)


@rule("slice")
def _slice(
    call: Call, x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> int:
    taken = range(x.shape[dim])[start:end:step]
    return call.trace.slice(call.id(x), dim % len(x.shape), taken.start, len(taken), step)


@rule("select")
def _select(call: Call, x: Any, dim: int, index: int) -> int:
    return call.trace.slice(call.id(x), dim % len(x.shape), index % x.shape[dim], 1, 1)


@rule("split", "split_with_sizes", "chunk", "unbind")
def _split(call: Call, x: Any, dim: int = 0, **_sizes: Any) -> list[Any]:
    sizes = [1 if call.name == "unbind" else part.shape[dim] for part in call.result]
    starts = itertools.accumulate(sizes[:-1], initial=0)
    return [
        call.trace.slice(call.id(x), dim % len(x.shape), start, size, 1)
        if size
        else torch.empty(part.shape, dtype=part.dtype)
        for start, size, part in zip(starts, sizes, call.result, strict=True)
    ]


@rule("cat", "concat", "concatenate")
def _concatenate(call: Call, x: list[Any], dim: int = 0) -> int:
    parts = [call.id(part) for part in x if math.prod(part.shape)]
    return call.trace.concat(parts, dim % len(call.shape))


@rule("stack")
def _stack(call: Call, x: list[Any], dim: int = 0) -> int:
    return _concatenate(call, [call.run(aten.unsqueeze.default, part, dim) for part in x], dim)


@rule("slice_scatter")
def _slice_scatter(
    call: Call, x: Any, src: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> int:
    axis, size = dim % len(x.shape), x.shape[dim]
    if step > 1:
        positions = torch.arange(size)
        is_new = torch.zeros(size, dtype=torch.bool)
        is_new[start:end:step] = True
        nearest = (positions - range(size)[start:end].start).clamp(min=0) // step
        spread = call.trace.take(
            call.id(src), axis, call.id(nearest.clamp(max=src.shape[dim] - 1)), -1
        )
        condition = call.id(is_new.reshape(-1, *[1] * (len(x.shape) - axis - 1)))
        return call.trace.select(condition, spread, call.id(x))
    taken = range(size)[start:end]
    before = call.run(aten.slice.Tensor, x, dim, 0, taken.start)
    after = call.run(aten.slice.Tensor, x, dim, taken.start + len(taken), size)
    return _concatenate(call, [before, src, after], dim)


@rule("select_scatter")
def _select_scatter(call: Call, x: Any, src: Any, dim: int, index: int) -> int:
    start = index % x.shape[dim]
    return _slice_scatter(
        call, x, call.run(aten.unsqueeze.default, src, dim), dim, start, start + 1
    )


@rule("fill")
def _fill(call: Call, x: Any, value: Any) -> int:
    return call.id(value)


@rule("pad", "constant_pad_nd")
def _pad(call: Call, x: Any, pad: list[int], mode: str = "constant", value: float = 0) -> int:
    result = call.id(x)
    if len(x.shape) == 5 and len(pad) <= 6 and mode in ("reflect", "replicate"):
        return call.trace.layer(json.dumps({"op": "pad", "pad": pad, "mode": mode}), result, {}, {})
    for index in range(len(pad) // 2):
        axis, sides = len(x.shape) - 1 - index, pad[2 * index : 2 * index + 2]
        if mode == "constant":
            result = call.trace.pad(result, axis, sides[0], sides[1], value)
        else:
            positions = torch.arange(float(x.shape[axis]))[None]
            sources = torch.nn.functional.pad(positions, sides, mode)[0]
            result = call.trace.take(result, axis, call.id(sources), -1)
    return result


@rule("roll")
def _roll(call: Call, x: Any, shifts: list[int], dims: Any = ()) -> int:
    result = call.id(x) if dims else call.trace.reshape(call.id(x), [math.prod(x.shape)])
    for shift, dim in zip(shifts, dims or [0], strict=True):
        shape = call.trace.dims(result)
        axis, cut = dim % len(shape), -shift % shape[dim]
        if cut:
            ends = [(cut, shape[dim] - cut), (0, cut)]
            result = call.trace.concat(
                [call.trace.slice(result, axis, *end, 1) for end in ends], axis
            )
    return result


@rule("flip")
def _flip(call: Call, x: Any, dims: list[int]) -> int:
    result = call.id(x)
    for axis in axes_of(dims, len(x.shape)) if dims else ():
        result = call.trace.take(result, axis, call.id(torch.arange(x.shape[axis]).flip(0)), -1)
    return result


@rule("repeat")
def _repeat(call: Call, x: Any, repeats: list[int]) -> int:
    shape = [1] * (len(repeats) - len(x.shape)) + list(x.shape)
    spaced = call.trace.reshape(call.id(x), [n for size in shape for n in (1, size)])
    return call.trace.expand(spaced, [n for pair in zip(repeats, shape, strict=True) for n in pair])


@rule("tril", "triu")
def _triangle(call: Call, x: Any, diagonal: int = 0) -> int:
    return call.trace.triangle(call.id(x), diagonal, call.name == "tril")


def _take(call: Call, x: int, axis: int, ids: Any, fixed_row: int = -1) -> int:
    what = f'the lookup in "{call.operators.module or "forward"}" has the entries'
    call.operators.values.require_in_range(ids, call.trace.dims(x)[axis], what)
    return call.trace.take(x, axis, call.id(ids), fixed_row)


@rule("embedding")
def _embedding(
    call: Call, x: Any, indices: Any, padding_idx: int = -1, sparse: bool = False
) -> int:
    return _take(call, call.id(x), 0, indices, padding_idx)


@rule("index_select")
def _index_select(call: Call, x: Any, dim: int, index: Any) -> int:
    return _take(call, call.id(x), dim % len(x.shape), index)


@rule("index", "_unsafe_index")
def _index(call: Call, x: Any, indices: list[Any]) -> int:
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    if any(indices[axis].dtype in (torch.bool, torch.uint8) for axis in axes):
        raise Unsupported
    flat = None
    for axis in axes:
        index, size = indices[axis], x.shape[axis]
        from_end = call.run(aten.mul.Tensor, call.run(aten.lt.Scalar, index, 0), size)
        index = call.run(aten.add.Tensor, index, from_end)
        call.operators.values.require_in_range(index, size, "an indexed axis has the positions")
        flat = index if flat is None else call.run(aten.add.Tensor, index, flat, alpha=size)
    # As in NumPy, indexed axes that are not neighbours come first in the result.
    place = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    moved = call.trace.permute(call.id(x), others[:place] + axes + others[place:])
    sizes = [x.shape[axis] for axis in others]
    sizes.insert(place, math.prod(x.shape[axis] for axis in axes))
    return call.trace.take(call.trace.reshape(moved, sizes), place, call.id(flat), -1)


@rule("gather")
def _gather(call: Call, x: Any, dim: int, index: Any) -> int:
    rank, axis = len(x.shape), dim % len(x.shape)
    if index.shape[axis] == 1 and all(
        other == axis or index.shape[other] == x.shape[other] for other in range(rank)
    ):  # As for the logit of each label, where the table would be too long.
        call.operators.values.require_in_range(index, x.shape[axis], "gather takes the positions")
        positions = torch.arange(x.shape[axis]).reshape(-1, *[1] * (rank - axis - 1))
        is_taken = call.id(call.run(aten.eq.Tensor, index, positions))
        return call.sum(call.trace.select(is_taken, call.id(x), call.id(0)), axis)
    others = [
        torch.arange(size).reshape(-1, *[1] * (rank - i - 1)) for i, size in enumerate(index.shape)
    ]
    return _index(call, x, [*others[:axis], index, *others[axis + 1 :]])
