"""The figures that an audit attacks: the goal's, the rare class's recall, and each gate's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.goal import Aim
from gatecrash.evaluate.audit.gates import Gate
from gatecrash.results.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Subject:
    """`of_class` is set if the figure is a recall. `name` tells its runs from those that aim at the goal."""

    aim: Aim
    of_class: int | None = None
    name: str | None = None
    is_rare_class: bool = False
    gates: tuple[Gate, ...] = ()

    def left(self, verdict: Verdict) -> float:
        """The share of the aim's targets that the attack has not won."""
        if self.of_class is not None:
            return verdict.recall[self.of_class] or 0.0
        return verdict.accuracy if self.aim.to is None and verdict.accuracy is not None else 1 - verdict.success


def subjects_of(graph: Graph, aim: Aim, rare: Aim | None, gates: Sequence[Gate]) -> list[Subject]:
    """A gate joins the subject that has its aim already, if there is one."""
    labels = graph.y.numpy()
    subjects = [Subject(aim)]
    if rare is not None:
        subjects.append(Subject(rare, int(labels[rare.targets[0]]), "the rare class", is_rare_class=True))
    for gate in gates:
        if gate.of_class is None:
            own = Subject(replace(aim, to=None), name="accuracy")
        else:
            others = [number for number in graph.used_classes if number != gate.of_class]
            targets, to = aim.targets[labels[aim.targets] == gate.of_class], others[0] if len(others) == 1 else None
            name = f"class {graph.class_names[gate.of_class]}"
            own = Subject(Aim(targets, to, (*aim.barred, gate.of_class)), gate.of_class, name)
        place = next((i for i, other in enumerate(subjects) if _serves(other.aim, own.aim)), len(subjects))
        found = [*subjects, own][place]
        subjects[place : place + 1] = [replace(found, gates=(*found.gates, gate))]
    return subjects


def _serves(aim: Aim, wanted: Aim) -> bool:
    return aim.to in (None, wanted.to) and np.array_equal(aim.targets, wanted.targets)
