"""An audit in sentences."""

from gatecrash.evaluate.record import GraphRecord, ThreatRecord
from gatecrash.evaluate.result import Result

FEATURES_IN_WORDS = {
    "realistic": "features that a real node could have",
    "box": "any features between the graph's smallest and largest value",
    "zero": "all-zero features",
}


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def graph_name(name: str) -> str:
    return "demo, a generated graph" if name == "demo" else name


def graph_in_words(graph: GraphRecord) -> str:
    return (
        f"{graph_name(graph.name)} ({count(graph.nodes, 'node')}, {count(graph.edges, 'edge')}, "
        f"{count(graph.features, 'feature')}, {count(len(graph.class_names), 'class', 'classes')})"
    )


def threat_in_words(threat: ThreatRecord) -> str:
    edges = count(threat.edges, "one-way edge" if threat.directed else "edge") + " in all"
    if threat.max_degree:
        edges += f" (at most {threat.max_degree:,} each)"
    partners = "any node" if threat.linkable is None else count(len(threat.linkable), "permitted node")
    return (
        f"up to {count(threat.nodes, 'fake node')} with {FEATURES_IN_WORDS[threat.features]}, "
        f"and {edges}, to {partners}"
    )


def goal_in_words(result: Result) -> str:
    goal, names = result.setting.goal, result.setting.graph.class_names
    wanted = "misclassified" if goal.to is None else f"taken for class {names[goal.to]}"
    return f"{count(len(goal.targets), 'target')} {wanted}"


def headline(result: Result) -> str:
    sentence = f"Accuracy under attack is at most {result.robust_accuracy:.1%} (clean: {result.clean_accuracy:.1%})."
    to = result.setting.goal.to
    if to is None:
        return sentence
    return (
        f"At least {result.strongest.verdict.success:.1%} of the targets can be wrongly taken for class "
        f"{result.setting.graph.class_names[to]} (clean: {result.clean.success:.1%}). {sentence}"
    )


def details(result: Result) -> list[str]:
    run, targets = result.strongest, len(result.setting.goal.targets)
    lines = [
        f"The strongest injection ({run.attack}, {run.access}) reached {run.verdict.reached:,} of "
        f"{count(targets, 'target')} and flipped {len(run.verdict.flipped):,}: "
        f"{result.flips_per_fake_node:.1f} for each fake node."
    ]
    if len(result.exposed) > len(run.verdict.flipped):
        lines.append(
            f"{count(len(result.exposed), 'target')} ({len(result.exposed) / targets:.1%}) fell to at least one "
            "injection, though no single one flipped them all."
        )
    return [*lines, *result.notes]
