"""A cell of the task `audit`: one injection against the test nodes."""

from dataclasses import replace
from typing import Any

from gatecrash.core.errors import InputError
from gatecrash.core.graph import Graph
from gatecrash.evaluate.audit import AuditPlan
from gatecrash.evaluate.poison import poison
from gatecrash.evaluate.replay import replay
from gatecrash.studies.spec import Cell
from gatecrash.studies.workshop import Workshop, fit_of

DEFAULT_ACCESS = "transfer"


def check(cell: Cell, graph: Graph) -> AuditPlan:
    if cell.pairs is not None:
        raise InputError("The key `pairs` belongs to the task flip.")
    attacks = {cell.attack.attack: cell.attack.build(cell.task)}
    access = cell.access or DEFAULT_ACCESS
    return AuditPlan.of(graph, cell.budget.build(), None, access, attacks, cell.seed, rare_class=False)


def run(cell: Cell, workshop: Workshop) -> tuple[dict[str, float], dict[str, Any]]:
    graph = workshop.graph(cell.graph)
    result = check(cell, graph).run(workshop.model(cell.graph, cell.model, cell.seed))
    # The attack's own injection, even where adding nothing would have done more.
    result = replace(result, runs=result.runs[:1])
    seconds = result.runs[0].seconds
    if cell.poison:
        found = poison(result, graph, fit=fit_of(cell.judged_on or cell.model), seeds=[cell.seed])
        return {"accuracy": found.poisoned[0], "clean_accuracy": found.clean[0], "seconds": seconds}, {}
    if cell.judged_on is not None:
        result = replay(result, workshop.model(cell.graph, cell.judged_on, cell.seed), graph)
    return {"accuracy": result.runs[0].accuracy, "clean_accuracy": result.clean_accuracy, "seconds": seconds}, {}
