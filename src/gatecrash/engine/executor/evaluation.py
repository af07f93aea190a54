"""Computes a plan's rows, value after value."""

from functools import partial

import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.engine.executor.aggregation import aggregate_rows
from gatecrash.engine.executor.node_values import Held, NodeValues, Tables
from gatecrash.engine.executor.plan import Plan
from gatecrash.engine.executor.tape import Staged, Tape
from gatecrash.engine.rows import RowSet
from gatecrash.engine.trace.values import Aggregate, Basis, Constant, Map, Value


def evaluate(
    plan: Plan,
    tables: Tables,
    features: Staged,
    feature_rows: Ints | None = None,
    taps: dict[Value, Tensor] | None = None,
) -> NodeValues:
    """If the features are the tape's, whatever needs them goes on the tape.

    `feature_rows` says which row of the features each fake node has, if they share rows. If `taps` is given, the
    rows of the program's tapped values go there, made ready to receive a gradient. Without it, only the outputs
    can be read afterwards.
    """
    program, nodes = plan.program, NodeValues(tables, plan.patched, plan.sets)
    fakes = plan.sets.shared(plan.patched.fakes)
    for value in program.node_values:
        if not len(rows := plan.rows[value]):
            continue
        if isinstance(value, Aggregate):
            aggregate_rows(nodes, value, rows, plan.work[value])
        elif not isinstance(value, Map):
            nodes.hold(
                value, Held(fakes, nodes.tape(partial(_as_input, program.features.dtype), features), feature_rows)
            )
        elif value.sources == {program.features}:
            nodes.hold(value, Held(fakes, _of_fake_rows(nodes, value, fakes, features), feature_rows))
        else:
            live = plan.sets.common(rows, nodes.live_rows(value.inputs))
            for some in (live, plan.sets.without(rows, live)):
                if len(some):
                    inputs = [nodes.read(each, some) for each in value.inputs]
                    if taps is not None and value.basis == Basis.DEGREES and value.reads_edge_values:
                        # The root of a weighted degree of 0 gives NaN, which would spoil that degree's other slopes.
                        inputs = [_without_nan_gradient(each) if isinstance(each, Tensor) else each for each in inputs]
                    nodes.hold(value, Held(some, _mapped(nodes.tape, value, inputs, len(some))))
        if taps is not None and value in program.tapped.values():
            taps[value] = _tapped(nodes, value)
        if (held := nodes.live.get(value)) is not None and len(program.readers.get(value, ())) > 1:
            nodes.hold(value, held._replace(data=nodes.tape.shared(held.data)))
        for each in program.last_read_by[value] if taps is None else ():
            nodes.release(each)
    return nodes


def _as_input(dtype: torch.dtype, features: Tensor) -> Tensor:
    """Work that was moved from edges to nodes also runs on fake rows that no edge reads, and may give them 0 · ∞."""
    return _without_nan_gradient(features.to(dtype))


def _without_nan_gradient(rows: Tensor) -> Tensor:
    rows = rows.view_as(rows)
    if rows.requires_grad:
        rows.register_hook(lambda gradient: None if gradient is None else gradient.nan_to_num(0))
    return rows


def _mapped(tape: Tape, value: Map, inputs: list[Staged], count: int) -> Staged:
    live = [place for place, rows in enumerate(inputs) if not isinstance(rows, Tensor)]
    if live and value.is_wide and all(value.inputs[place].shape == value.shape for place in live):
        other = inputs[-1 - live[0]]
        if value.name == "add":
            first, second = (rows.expand(count, *value.shape) if isinstance(rows, Tensor) else rows for rows in inputs)
            return tape.affine(first, count) + tape.affine(second, count)
        is_scaled = value.name == "mul" or (value.name == "div" and live == [0])
        if is_scaled and isinstance(other, Tensor) and other.numel() == count:
            return tape.affine(inputs[live[0]], count).scaled(other if value.name == "mul" else other.reciprocal())
    return tape(value.run, *inputs, *value.weights)


def _of_fake_rows(nodes: NodeValues, value: Map, fakes: RowSet, features: Staged) -> Staged:
    """Once for each row of the features, however many fake nodes share it."""
    count = len(features) if isinstance(features, Tensor) else len(fakes)

    def rows(each: Value) -> Staged:
        return each.rows(count) if isinstance(each, Constant) else (nodes.live.get(each) or nodes.settled[each]).data

    return _mapped(nodes.tape, value, [rows(each) for each in value.inputs], count)


def _tapped(nodes: NodeValues, value: Value) -> Tensor:
    held = nodes.settled[value]
    assert isinstance(held.data, Tensor)
    if not held.data.requires_grad:
        nodes.hold(value, held := held._replace(data=held.data.detach().requires_grad_()))
    assert isinstance(held.data, Tensor)
    return held.data
