"""Refusals of a model that reads labels, with an adapter that gives it those of the training nodes and no others."""

import re

from gatecrash.core.errors import AdapterNeededError, InputError
from gatecrash.core.graph.graph import MASKS, Graph

_AROUND = r"(?!(return|num|n|use|edge|out)_)(\w+_)?({})(_(?!idx|index|ids?\b|mask|smooth|weight|rate|dim)\w+)?"
LABELS = re.compile(_AROUND.format("ys?|labels?|lbls?"), re.IGNORECASE)
MAYBE_LABELS = re.compile(_AROUND.format("targets?|class(es)?|truth"), re.IGNORECASE)
KNOWN_MASK = re.compile(r"((train|training|labell?(ed|s)?|known|y)_)?mask")
_CODE = """\
class Adapted(torch.nn.Module):
    # `unknown` is what the model was trained to read as no label.
    def __init__(self, model, unknown=-1 if data.{first}[0].numel() == 1 else 0):
        super().__init__()
        self.model, self.unknown = model, unknown
        # No target may be among the known nodes.
        self.known = data.train_mask & ~data.get("test_mask", torch.tensor(False))
        self.labels = {{name: data[name][self.known] for name in {fields}}}

    def spread(self, values, unknown, x):
        rows = values.new_full((len(self.known) + len(x), *values.shape[1:]), unknown)
        rows[: len(self.known)][self.known] = values
        return rows[: len(x)].to(x.device)

    def forward(self, {signature}):
{lines}
"""
_WHY = "The model's forward reads `{}`, but a model is given no labels or splits."


def is_named(name: str, is_needed: bool) -> bool:
    """An optional `target` that the graph does not hold may be anything."""
    return name in MASKS or bool(LABELS.fullmatch(name) or (is_needed and MAYBE_LABELS.fullmatch(name)))


def for_arguments(is_required: dict[str, bool], given: dict[str, str | None], graph: Graph) -> InputError:
    """`given` maps the arguments that need a value to the graph's field of that name, if it has one."""
    x = "x" if "x" in is_required else next(iter(is_required))
    names = [name for name in is_required if name != x]
    read = [name for name in names if is_named(name, name in given)]
    filled = {name: _value(name, given.get(name), x) for name in names if name in read or KNOWN_MASK.fullmatch(name)}
    passed = {name: name for name in given if name not in filled}
    signature = ", ".join(name if is_required[name] else f"{name}=None" for name in passed)
    arguments = "".join(f"            {name}={value},\n" for name, value in (passed | filled).items())
    fields = list(dict.fromkeys(given.get(name) or "y" for name in read if name not in MASKS)) or ["y"]
    return _refusal(read[0], fields, signature, f"        return self.model(\n{arguments}        )", graph)


def for_field(name: str, graph: Graph) -> InputError:
    """Of a model that takes a `Data`."""
    held = [each for each in graph.other_inputs if is_named(each, is_needed=True)]
    fields = held if name in held else ["y", *held]
    masks = dict.fromkeys(["train_mask", *filter(KNOWN_MASK.fullmatch, graph.other_inputs)])
    lines = [f"        graph.{each} = {_value(each, each, 'graph.x')}\n" for each in (*fields, *masks)]
    return _refusal(name, fields, "graph", f"{''.join(lines)}        return self.model(graph)", graph)


def _value(name: str, field: str | None, x: str) -> str:
    if KNOWN_MASK.fullmatch(name):
        return f"self.spread(self.known[self.known], False, {x})"
    if name in MASKS:
        return f"{x}.new_zeros(len({x}), dtype=torch.bool)"
    return f"self.spread(self.labels[{field or 'y'!r}], self.unknown, {x})"


def _refusal(name: str, fields: list[str], signature: str, lines: str, graph: Graph) -> InputError:
    if graph.types is not None and len(graph.types.nodes) > 1:
        return InputError(
            f"{_WHY.format(name)} Put the training nodes' labels in a column of x, with a mark for unknown in every "
            "other row, and fix that column to the mark in the threat (--fix)."
        )
    return AdapterNeededError(
        f"{_WHY.format(name)} Audit Adapted(model) instead, which gives it the training labels alone. If it is served "
        "without labels, leave them out of the call:",
        _CODE.format(first=fields[0], fields=fields, signature=signature, lines=lines),
    )
