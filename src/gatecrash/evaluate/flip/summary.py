"""Flips and poisoning, for the terminal."""

import statistics
from collections import Counter
from itertools import accumulate

from rich.console import Group, RenderableType
from rich.text import Text

from gatecrash.core.runtime.text import printable
from gatecrash.evaluate.flip.judge import Flip
from gatecrash.evaluate.flip.poison import Poisoning
from gatecrash.evaluate.flip.result import Flips
from gatecrash.metrics.degree_test import PASSES_BELOW
from gatecrash.report.terminal import facts, table, warnings
from gatecrash.report.words import count, graph_in_words, model_in_words, threat_in_words

NODES_LISTED = 15
PARTNERS_LISTED = 4
CLASSES_LISTED = 3


def flip_summary(flips: Flips) -> Group:
    run, setting = flips.run, flips.setting
    queries = "" if run.queries is None else f", {count(run.queries, 'query', 'queries')}"
    heading = {
        "Graph": graph_in_words(setting.graph),
        "Model": model_in_words(setting),
        "Threat": f"for each node, {threat_in_words(setting.threat, setting.graph)}",
        "Attack": f"{run.attack} ({run.access}{queries}, {run.engine} engine, {run.seconds:.1f} s)",
    }
    body = _one_node(flips) if len(flips) == 1 else _ranking(flips)
    return Group(warnings(flips.doubts), facts(heading), *body, *(Text(printable(note)) for note in flips.notes))


def poisoning_summary(poisoning: Poisoning) -> Group:
    figures = zip(poisoning.seeds, poisoning.clean, poisoning.poisoned, strict=True)
    rows = [[str(seed), f"{clean:.1%}", f"{poisoned:.1%}"] for seed, clean, poisoned in figures]
    clean, poisoned = statistics.fmean(poisoning.clean), statistics.fmean(poisoning.poisoned)
    finding = (
        f"After retraining, the {poisoning.measure} is {poisoned:.1%} with the fake nodes and {clean:.1%} without."
    )
    return Group(
        table(["Seed", "Retrained clean", "Poisoned"], rows), Text(finding, style="bold"), Text(poisoning.note)
    )


def _one_node(flips: Flips) -> list[RenderableType]:
    (flip,), names = flips, flips.setting.graph.class_names
    likeliest = sorted(range(len(names)), key=lambda label: -flip.probabilities[label])
    wanted = [] if flip.to is None else [flip.to]
    classes = list(dict.fromkeys([flip.before, *wanted, *likeliest]))[:CLASSES_LISTED]
    fakes = (flip.injection.edges.amax(0) - flips.setting.graph.nodes).tolist()
    steps = [
        ("none", "", ""),
        *(
            (str(n + 1), f"fake-{fake}", p)
            for n, (fake, p) in enumerate(zip(fakes, _partners(flips, flip), strict=True))
        ),
    ]
    rows = [
        [*step, *(f"{chances[label]:.1%}" for label in classes)]
        for step, chances in zip(steps, [flip.clean_probabilities, *flips.history], strict=True)
    ]
    node, edges = flips.ids[flip.node], count(flip.edges, "edge")
    if flip.flipped:
        finding = f"Node {node} was flipped from class {names[flip.before]} to class {names[flip.after]} by {edges}."
    else:
        finding = f"Node {node} held against this attack: after {edges} it has class {names[flip.after]}."
    noticed = "passes" if flip.degree_test < PASSES_BELOW else "fails"
    return [
        table(["Edge", "From", "To", *(f"P(class {names[label]})" for label in classes)], rows, left=3),
        Text(printable(finding), style="bold"),
        Text(f"The injection {noticed} the degree test: Λ is {flip.degree_test:.2g}, and the limit {PASSES_BELOW}."),
    ]


def _ranking(flips: Flips) -> list[RenderableType]:
    names, ranked = flips.setting.graph.class_names, flips.ranked()
    rows = [
        [
            flips.ids[flip.node],
            _shortened(_partners(flips, flip)),
            names[flip.before],
            names[flip.after] if flip.flipped else "not flipped",
            str(flip.edges),
            f"{flip.margin:+.2f}",
        ]
        for flip in ranked[:NODES_LISTED]
    ]
    costs = sorted(Counter(flip.edges for flip in ranked if flip.flipped).items())
    totals = accumulate(nodes for _, nodes in costs)
    by_cost = [
        [str(edges), f"{nodes:,}", f"{total / len(flips):.1%}"]
        for (edges, nodes), total in zip(costs, totals, strict=True)
    ]
    finding = (
        f"At least {sum(nodes for _, nodes in costs):,} of {count(len(flips), 'node')} ({flips.success_rate:.1%}) can "
        "be flipped, each by an attack of its own."
    )
    if flips.clean_success_rate:
        finding += f" With no attack, {flips.clean_success_rate:.1%} have such a class already."
    unnoticed = statistics.fmean(flip.degree_test < PASSES_BELOW for flip in flips)
    more = f" The {NODES_LISTED} most exposed nodes are listed; --out and --json give all." * (
        len(flips) > NODES_LISTED
    )
    return [
        table(["Node", "Linked to", "Class", "Taken for", "Edges", "Margin"], rows, left=4),
        *([table(["Edges", "Nodes flipped", "Share so far"], by_cost, left=0)] if costs else []),
        Text(finding, style="bold"),
        Text(f"{unnoticed:.1%} of the injections pass the degree test.{more}"),
    ]


def _partners(flips: Flips, flip: Flip) -> list[str]:
    return ["itself" if partner == flip.node else flips.ids.get(partner, "fake") for partner in flip.partners]


def _shortened(partners: list[str]) -> str:
    return ", ".join(partners[:PARTNERS_LISTED]) + ", …" * (len(partners) > PARTNERS_LISTED)
