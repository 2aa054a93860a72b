"""Walks an exported graph, and makes its views and in-place operators functional on the way."""

import operator as python_operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils import _pytree

from ooc import _aten_arithmetic, _aten_layers, _aten_shapes  # noqa: F401  They add the rules.
from ooc._aten_operators import Operators, aten, name_of
from ooc._aten_values import Missing, Traced, Values, is_tensor_like, leaves

_DEEPEST = 8  # Levels of operators that are spelled out as others.
_FUNCTIONAL_FORMS = {"zero": aten.zeros_like.default, "normal": aten.normal_functional.default}


@dataclass(eq=False)
class Cell:
    """A tensor that may be changed in place. A view has a `base`, and follows it."""

    value: Any
    base: "Cell | None" = None
    view: tuple[Any, Any, Any] = (None, (), {})  # The operator, and its other arguments.
    seen: Any = None  # The base's value from which `value` was taken.


@cache
def _core_decompositions() -> dict[Any, Any]:
    return dict(core_aten_decompositions())


def _decomposition_of(operator: Any) -> Any:
    if operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
        return operator.decompose
    return _core_decompositions().get(operator) or decomposition_table.get(operator)


def _without_out(operator: Any) -> Any:
    """The overload that returns its result instead, or None."""

    def inputs_of(one: Any) -> list[tuple[str, str]]:
        return [(x.name, str(x.type)) for x in one._schema.arguments if not x.is_out]

    packet = operator.overloadpacket
    others = (getattr(packet, name) for name in packet.overloads())
    alike = (x for x in others if not x._schema.is_mutable and inputs_of(x) == inputs_of(operator))
    return next(alike, None)


def _shares_memory(a: Any, b: Any) -> bool:
    return (
        isinstance(a, torch.Tensor)
        and isinstance(b, torch.Tensor)
        and bool(StorageWeakRef(a.untyped_storage()) == StorageWeakRef(b.untyped_storage()))
    )


def _has_fixed_shape(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and all(isinstance(size, int) for size in value.shape)


class Interpreter:
    def __init__(self, values: Values) -> None:
        self.operators = Operators(values, self._spell_out)
        self._trace = values.trace
        self._depth = 0

    def run(self, graph_module: Any, inputs: Sequence[Any]) -> Any:
        """Each input is a Cell, or no tensor. So are the outputs."""
        given = iter(inputs)
        found: dict[Any, Any] = {}
        for node in graph_module.graph.nodes:
            args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), found.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "placeholder":
                found[node] = next(given)
            elif node.op == "get_attr":
                attribute = python_operator.attrgetter(node.target)(graph_module)
                found[node] = Cell(attribute) if isinstance(attribute, torch.Tensor) else attribute
            else:
                self._enter_module_of(node)
                found[node] = self._call(node, args, kwargs)
                if isinstance(cell := found[node], Cell) and isinstance(cell.value, Missing):
                    like = node.meta.get("val")
                    cell.value = replace(cell.value, like=like if _has_fixed_shape(like) else None)
        raise AssertionError("every graph has an output")

    def read(self, tree: Any) -> Any:
        return _pytree.tree_map_only(Cell, self._value_of, tree)

    def _enter_module_of(self, node: Any) -> None:
        if self._depth == 0 and (stack := node.meta.get("nn_module_stack")):
            # The outermost module is ooc's own wrapper.
            self.operators.module = list(stack.values())[-1][0].partition(".")[2]
            self._trace.enter(self.operators.module)

    def _value_of(self, cell: Cell) -> Any:
        if cell.base is not None and (base := self._value_of(cell.base)) is not cell.seen:
            operator, args, kwargs = cell.view
            cell.seen = base
            cell.value = (
                self.operators.apply(operator, (base, *args), kwargs)
                if operator is not None
                else self.operators.missing("a change in place to a tensor that was split")
            )
        return cell.value

    def _call(self, node: Any, args: Any, kwargs: Any) -> Any:
        target, result = node.target, node.meta.get("val")
        if target is python_operator.getitem:
            return Cell(args[0].value) if isinstance(args[0], Cell) else args[0][args[1]]
        if isinstance(target, torch._ops.HigherOrderOperator):
            return self._call_region(target.name(), args)
        if not isinstance(target, torch._ops.OpOverload):
            causes = [x for x in leaves(self.read(args)) if isinstance(x, Missing)]
            name = getattr(target, "__name__", str(target))
            return Cell(causes[0] if causes else self.operators.missing(name))
        if name_of(target).startswith(("_assert", "sym_constrain")):
            return None
        schema = target._schema.arguments
        if schema and schema[0].alias_info is not None and schema[0].alias_info.is_write:
            return self._call_in_place(target, args, kwargs)
        if outs := [kwargs[argument.name] for argument in schema if argument.is_out]:
            return self._call_into(target, outs, args, kwargs)

        found, keywords = self.read((args, kwargs))
        value = self.operators.apply(target, found, keywords, result)
        source = node.args[0].meta.get("val") if target.is_view else None
        if isinstance(value, list | tuple):
            base = args[0] if target.is_view else None
            return [Cell(part, base, seen=found[0]) for part in value]
        if _shares_memory(source, result):
            return Cell(value, args[0], (target, found[1:], keywords), found[0])
        return Cell(value)

    def _call_region(self, name: str, args: Any) -> Any:
        """A part of the forward pass under no_grad, autocast or a checkpoint."""
        start = {"wrap_with_set_grad_enabled": 1, "wrap_with_autocast": 4}.get(name, 0)
        if start == 0 and name != "tag_activation_checkpoint":
            return Cell(self.operators.missing(name))
        if start != 1 or args[0]:
            return self.run(args[start], args[start + 1 :])
        before = {cell: self._value_of(cell) for cell in args[2:] if isinstance(cell, Cell)}
        results, trace = self.run(args[1], args[2:]), self._trace

        # A change in place under no_grad alters the values, and leaves the gradient's path.
        for cell, old in before.items():
            new = self._value_of(cell)
            if isinstance(new, Traced) and new is not old:
                path = self.operators.values.id_of(old)
                zeros = trace.add(path, trace.scale(trace.detach(path), -1, 0))
                self._write(cell, replace(new, id=trace.add(trace.detach(new.id), zeros)))

        def detached(cell: Cell) -> Cell:
            x = self._value_of(cell)
            is_new = isinstance(x, Traced) and cell not in before
            return Cell(replace(x, id=trace.detach(x.id))) if is_new else cell

        return _pytree.tree_map_only(Cell, detached, results)

    def _call_into(self, target: Any, outs: list[Cell], args: Any, kwargs: Any) -> Cell:
        """For an operator that is given `out=`."""
        functional = _without_out(target) if len(outs) == 1 else None
        found, keywords = self.read((args, {k: v for k, v in kwargs.items() if v is not outs[0]}))
        value = self.operators.missing(f"{name_of(target)} with out=")
        if functional is not None:
            value = self.operators.apply(functional, found, keywords)
        for cell in outs:
            self._write(cell, value)
        return outs[0]

    def _call_in_place(self, target: Any, args: Any, kwargs: Any) -> Cell:
        name = name_of(target)
        name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
        packet: Any = getattr(aten, name, None)
        overloads = [target._overloadname, "p", "int", "default"] if packet is not None else []
        functional = _FUNCTIONAL_FORMS.get(name) or next(
            (getattr(packet, one) for one in overloads if one in packet.overloads()), None
        )
        cell: Cell = args[0]
        found, keywords = self.read((args, kwargs))
        if name == "requires_grad":
            return cell
        if functional is None or isinstance(found[0], Missing):
            value = found[0] if functional else self.operators.missing(name_of(target))
        elif name == "copy":
            value = self.operators.apply(aten.expand.default, (found[1], found[0].shape), {})
        else:
            value = self.operators.apply(functional, found, keywords)
        if not isinstance(value, Missing) and value.dtype != found[0].dtype:
            value = self.operators.apply(aten.to.dtype, (value, found[0].dtype), {})
        if functional is not None and functional.is_view:  # It changes the shape, and no element.
            return Cell(value, cell, (functional, found[1:], keywords), found[0])
        self._write(cell, value)
        return cell

    def _write(self, cell: Cell, value: Any) -> None:
        cell.value = value
        if cell.base is None:
            return
        base = self._value_of(cell.base)
        operator, args, kwargs = cell.view
        name = "a split" if operator is None else name_of(operator)
        apply = self.operators.apply
        if isinstance(base, Missing):
            whole = base
        elif name in ("slice", "select"):
            whole = apply(getattr(aten, f"{name}_scatter").default, (base, value, *args), kwargs)
        elif name in _aten_shapes.RESHAPES:
            whole = apply(aten.reshape.default, (value, base.shape), {})
        elif name in ("transpose", "t", "to", "contiguous"):
            whole = apply(operator, (value, *args), kwargs)
        elif name == "permute":
            order = [axis % len(base.shape) for axis in args[0]]
            whole = apply(operator, (value, sorted(range(len(order)), key=order.__getitem__)), {})
        else:
            whole = self.operators.missing(f"a change in place through {name}")
        self._write(cell.base, whole)
        cell.seen = whole

    def _spell_out(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """Runs PyTorch's own definition of the operator in terms of others, if it has one."""
        definition = _decomposition_of(operator)
        if definition is None or self._depth >= _DEEPEST:
            return None
        flat, layout = _pytree.tree_flatten((args, dict(kwargs)))
        places = [index for index, value in enumerate(flat) if is_tensor_like(value)]

        def call(*tensors: Any) -> Any:
            given = dict(zip(places, tensors, strict=True))
            found = [given.get(index, value) for index, value in enumerate(flat)]
            positional, keywords = _pytree.tree_unflatten(found, layout)
            return definition(*positional, **keywords)

        try:
            with FakeTensorMode(allow_non_fake_inputs=True):
                fakes = [
                    torch.empty(flat[index].shape, dtype=flat[index].dtype) for index in places
                ]
                graph = make_fx(call)(*fakes)
        except Exception:
            return None
        if any(node.target == operator for node in graph.graph.nodes):
            return None
        self._depth += 1
        cells = {index: Cell(flat[index]) for index in places}
        try:
            results = self.read(self.run(graph, list(cells.values())))
        finally:
            self._depth -= 1
        if any(cell.value is not flat[index] for index, cell in cells.items()):
            return None  # It changes an argument without declaring so, as batch_norm does.
        return list(results) if isinstance(results, tuple | list) else results
