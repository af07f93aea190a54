"""An audit in sentences."""

from gatecrash.core.graph.graph import UNLABELLED
from gatecrash.core.threat.domains.limits import Bounded, Fixed
from gatecrash.metrics.outliers import FALSE_ALARMS
from gatecrash.results.audit import AuditFigures, Convergence, GateOutcome
from gatecrash.results.setting import AboutGraph, AboutModel, GraphRecord, ModelRecord, ThreatRecord

NOT_MEASURED = "–"
DOUBTS = "These figures may mean nothing."
IN_DOUBT = "a figure that is in doubt passes no gate"
UNFINISHED = "its search is unfinished"
NO_CONTROLLED = "New edges from real nodes that an attacker controls were not tested, and often do more harm."
FEATURES_IN_WORDS = {
    "copies": "features copied from real nodes",
    "realistic": "features within each real column's range, in any combination",
    "box": "any features between the graph's smallest and largest value",
    "zero": "all-zero features",
}
REALISTIC_EXPLAINED = (
    "Each column keeps to the range and the kind of its real values. The combination of values in a row may be one "
    "that no real node has, or could have."
)
DIRECTIONS_IN_WORDS = {
    False: "links go both ways",
    True: "links are one-way, out of the attacker's node",
    None: "links go both ways or are all one-way, whichever does more harm",
}


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def graph_name(name: str) -> str:
    return "demo, a generated graph" if name == "demo" else name


def graph_in_words(graph: GraphRecord) -> str:
    protocol = f", under the protocol {graph.origin.protocol}" if graph.origin and graph.origin.protocol else ""
    nodes, edges, features = count(graph.nodes, "node"), count(graph.edges, "edge"), count(graph.features, "feature")
    parts = [nodes, edges, features]
    if (types := graph.types) is not None and not types.is_plain:
        sizes = ", ".join(f"{size:,} {each.name}" for each, size in zip(types.nodes, graph.type_counts, strict=True))
        relations = dict.fromkeys(types.title(types.stated(link)) for link in types.links)
        parts[:2] = f"{nodes}: {sizes};" if len(types.nodes) > 1 else f"{nodes};", f"{edges}: {', '.join(relations)};"
        parts = [" ".join(parts[: 3 if len(types.nodes) == 1 else 2]).removesuffix(";")]
    classes = count(len(graph.class_names), "class", "classes")
    return f"{graph_name(graph.name)} ({(', ' if len(parts) > 1 else '; ').join([*parts, classes])}){protocol}"


def percent(share: float | None) -> str:
    return NOT_MEASURED if share is None else f"{share:.1%}"


def points(share: float) -> str:
    """A difference, with its sign."""
    return f"{round(100 * share, 1) + 0.0:+.1f}".replace("-", "−").replace("+0.0", "0.0")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def area(value: float | None) -> str:
    return NOT_MEASURED if value is None else f"{value:.3f}"


def threat_in_words(threat: ThreatRecord, graph: GraphRecord | None = None) -> str:
    edges = f"{count(threat.edges, 'edge')} in all"
    if threat.max_degree:
        edges += f" (at most {threat.max_degree:,} each)"
    if threat.max_received:
        edges += f" (at most {threat.max_received:,} to one real node)"
    partners = "any node" if threat.linkable is None else count(len(threat.linkable), "permitted node")
    has_schema = graph is not None and graph.types is not None and not graph.types.is_plain
    kinds = f" ({', '.join(f'{size:,} {name}' for name, size in threat.per_type)})" if threat.per_type else ""
    kinds = kinds or " of any type" * (has_schema and graph is not None and len(graph.type_counts) > 1)
    fakes = f"{count(threat.nodes, 'fake node')}{kinds} with {FEATURES_IN_WORDS[threat.features]}, and " * bool(
        threat.nodes
    )
    clauses = [f"up to {fakes}{edges}, to {partners}{'' if threat.link_targets else ' but never a target'}"]
    if threat.controlled is not None:
        owned = "the targets" if isinstance(threat.controlled, str) else count(len(threat.controlled), "real node")
        clauses.append(
            f"the edges {'may also come' if threat.nodes else 'come'} from {owned}, which the attacker controls"
        )
    clauses += limits_in_words(threat)
    clauses += _edge_values(threat, () if graph is None else graph.edge_fields)
    clauses += [f"fake nodes do not change {column_in_words(name)} of real ones" for name in threat.static]
    if threat.stealth:
        clauses.append(
            "every fake node is as near to a real row, and as like its neighbours, as real nodes usually are"
        )
    return "; ".join([*clauses, *(_shapes(threat) if has_schema else [DIRECTIONS_IN_WORDS[threat.directed]])])


def limits_in_words(threat: ThreatRecord) -> list[str]:
    return _limits(threat.fixed, threat.bounds)


def _limits(fixed: tuple[Fixed, ...], bounds: tuple[Bounded, ...]) -> list[str]:
    clauses = [f"{column_in_words(name)} is fixed at {value_in_words(value)}" for name, value in fixed]
    return clauses + [f"{column_in_words(name)} is {_range(*ends)}" for name, ends in bounds]


def _edge_values(threat: ThreatRecord, fields: tuple[str, ...]) -> list[str]:
    clauses = [f"a new edge's {clause}" for clause in _limits(threat.edge_fixed, threat.edge_bounds)]
    if isinstance(threat.fake_edge, tuple):
        clauses.append(f"a fake edge has the attributes {', '.join(map(value_in_words, threat.fake_edge))}")
    elif threat.fake_edge is not None:
        clauses.append(f"a fake edge has the weight {value_in_words(threat.fake_edge)}")
    which = "any other values of a new edge" if clauses else "a new edge's values"
    is_open = len(fields) > (threat.fake_edge is not None)
    return clauses + [f"the attacker chooses {which}, within the range and kind of real ones"] * is_open


def _shapes(threat: ThreatRecord) -> list[str]:
    relations = threat.relations or ()
    only = [f"new edges are only of {', '.join(f'“{name}”' for name, _ in relations)}"] * bool(relations)
    stated = [f"{_range(*ends)} links in “{name}”" for name, ends in relations if ends != (None, None)]
    usual = f"{'otherwise ' * bool(stated)}no fewer or more links in a relation than a real one of its type"
    return only + [f"a fake node has {', and '.join([*stated, usual])}"] * bool(threat.nodes)


def model_in_words(setting: AboutModel, with_source: bool = True) -> str:
    model = setting.model
    name = f"{model.name} from {model.source}" if model.source and with_source else model.name
    if model.threshold is None:
        return name
    sought, chance = getattr(setting, "positive_class", None), model.threshold
    if sought in (None, model.second_class):
        sought = model.second_class
    else:
        chance = 1 - chance
    return f"{name}, which predicts {class_in_words(setting, sought)} above a probability of {chance:g}"


def check_in_words(model: ModelRecord) -> str:
    if model.checked_nodes is None:
        return "The model's answers were not compared with those of your own system. Give those with --expect."
    return f"The model's clean answers match the expected ones for {count(model.checked_nodes, 'node')}."


def class_name(setting: AboutGraph, number: int) -> str:
    name = setting.graph.class_names[number]
    return f"class {name}" if name.isdecimal() else f"“{name}”"


def class_in_words(setting: AboutGraph, number: int) -> str:
    return f"class {class_name(setting, number).removeprefix('class ')}"


def measure_in_words(setting: AboutGraph, of_class: int | None, to: int | None, has_labels: bool) -> str:
    """The share of the targets that an attack has not won. `of_class` is their only class, if they have one."""
    if of_class is not None and (to is None or len(setting.graph.class_names) == 2):
        return f"recall of {class_in_words(setting, of_class)}"
    if to is not None:
        return f"share of targets not wrongly taken for {class_in_words(setting, to)}"
    return "accuracy" if has_labels else "share of unchanged predictions"


def leading_measure(result: AuditFigures) -> str:
    setting = result.setting
    return measure_in_words(setting, result.recalled_class, setting.goal.to, result.clean.accuracy is not None)


def goal_in_words(result: AuditFigures) -> str:
    goal, unlabelled = result.setting.goal, result.details.labels.count(UNLABELLED)
    targets = count(len(goal.targets), "target") + (f" ({unlabelled:,} without a label)" if unlabelled else "")
    targets += f" of type {goal.node_type}" * (len(result.setting.graph.type_counts) > 1 and bool(goal.node_type))
    if goal.to is not None:
        return f"{targets} taken for {class_in_words(result.setting, goal.to)}"
    return f"{targets} {'given another prediction' if result.clean.accuracy is None else 'misclassified'}"


def headline(result: AuditFigures) -> str:
    return " ".join(findings(result))


def findings(result: AuditFigures) -> list[str]:
    """What was found, in a sentence each, with the one that matters most first."""
    setting, clean, verdict = result.setting, result.clean, result.strongest.verdict
    sentences = []
    if result.target_class is not None:
        sentences.append(
            f"Recall of {class_in_words(setting, result.target_class)} under attack is at most "
            f"{percent(verdict.accuracy)} (clean: {percent(clean.accuracy)})."
        )
    if setting.goal.to is not None and result.recalled_class is None:
        sentences.append(
            f"At least {verdict.success:.1%} of the targets can be {'newly' if clean.accuracy is None else 'wrongly'} "
            "taken for "
            f"{class_in_words(setting, setting.goal.to)} (clean: {clean.success:.1%})."
        )
    if result.rare_class is not None and result.worst_for_rare_class is not None:
        before, after = (v.recall[result.rare_class] for v in (clean, result.worst_for_rare_class.verdict))
        sentences.append(
            f"Recall of the rare {class_in_words(setting, result.rare_class)} under attack is at most "
            f"{percent(after)} (clean: {percent(before)})."
        )
        if not before:
            sentences.append("The model misses that class even without an attack, so its accuracy says little.")
    if clean.accuracy is not None and result.target_class is None:
        sentences.append(f"Accuracy under attack is at most {percent(verdict.accuracy)} (clean: {clean.accuracy:.1%}).")
    if UNLABELLED in result.details.labels:
        details = result.details
        rows = zip(details.labels, details.clean.classes, details.injections[0].predictions.classes, strict=True)
        changes = [before != after for label, before, after in rows if label == UNLABELLED]
        sentences.append(
            f"The prediction changed for {sum(changes):,} of {count(len(changes), 'unlabelled target')} "
            f"({sum(changes) / len(changes):.1%})."
        )
    return [*sentences, *_copies(result), *_unsettled(result)]


def _copies(result: AuditFigures) -> list[str]:
    """The leading figure again, for an attacker who designs no features."""
    run, rare = result.strongest_copies, result.worst_copies_for_rare_class
    if run is None:
        return []
    if result.rare_class is None and result.recalled_class is not None:
        figure = f"that recall is at most {percent(run.verdict.accuracy)}"
    elif result.setting.goal.to is not None or result.clean.accuracy is None:
        figure = f"the goal is met for at least {run.verdict.success:.1%}"
    elif rare is not None and result.rare_class is not None:
        figure = f"the rare class's recall is at most {percent(rare.verdict.recall[result.rare_class])}"
    else:
        figure = f"accuracy is at most {percent(run.verdict.accuracy)}"
    return [f"With fake nodes that only copy real ones, {figure}."]


def _unsettled(result: AuditFigures) -> list[str]:
    if result.unfinished or result.settled is not False:
        return list(result.unfinished)
    worst = max(
        (search for search in result.convergence if not search.settled), key=lambda s: max(s.disagreement, s.last_gain)
    )
    advice = "" if result.setting.effort == "thorough" else " More effort may find it."
    why = _disagreement(worst)
    if worst.last_gain > worst.disagreement:
        why = f"its last run still gained {100 * worst.last_gain:.1f} points"
    return [f"The search has not settled: {why}, so a stronger attack is likely.{advice}"]


def search_in_words(result: AuditFigures) -> list[str]:
    """How the figures were searched for, if the suite ran."""
    setting = result.setting
    if setting.suite is None:
        return []
    freedoms = list(dict.fromkeys(freedom for search in result.convergence for freedom in search.freedoms))
    searched = f" Annealing varied: {', '.join(freedoms)}." if freedoms else ""
    if result.convergence and not freedoms and result.strongest.verdict.success < 1:
        searched = " No annealing ran, so it searched only part of what the threat allows."
    return [f"Suite {setting.suite} ran with {setting.effort} effort.{searched}"]


def _disagreement(search: Convergence) -> str:
    restarts = len(search.restarts)
    which = (
        f"{restarts} restarts"
        if restarts <= Convergence.COMPARED
        else f"the best {Convergence.COMPARED} of {restarts} restarts"
    )
    aim = f" against {search.aimed_at}" if search.aimed_at else ""
    return f"{which}{aim} differed by {100 * search.disagreement:.1f} points"


def details(result: AuditFigures) -> list[str]:
    run, targets = result.strongest, len(result.setting.goal.targets)
    lines = [
        f"The strongest injection ({run.title}) reached {run.verdict.reached:,} of "
        f"{count(targets, 'target')} and flipped {len(run.verdict.flipped):,}{_yield(result)}."
    ]
    if len(result.exposed) > len(run.verdict.flipped):
        lines.append(
            f"{count(len(result.exposed), 'target')} ({len(result.exposed) / targets:.1%}) fell to at least one "
            "injection, though no single one flipped them all."
        )
    return [*lines, *search_in_words(result), *caveats(result)]


def caveats(result: AuditFigures) -> list[str]:
    return [*[NO_CONTROLLED] * (result.setting.threat.controlled is None), *result.notes]


def _yield(result: AuditFigures) -> str:
    injection = result.strongest.injection
    if own := int((injection.edges < result.setting.graph.nodes).all(0).sum()):
        return f", with {count(own, 'edge')} from controlled nodes and {count(injection.num_nodes, 'fake node')}"
    return f": {result.flips_per_fake_node:.1f} for each fake node"


def outliers_in_words(result: AuditFigures) -> list[str]:
    """What is caught of the last finding's injection never stands alone, since that one made no effort to hide."""
    finding = result.findings[-1]
    if (found := finding.detectability.outliers) is None:
        return []
    caught = f"an outlier detector flags {found.caught:.0%} of its fake nodes at {FALSE_ALARMS:.0%} false alarms"
    if finding.unnoticed is None:
        return [f"The worst injection was not made to evade detection, so it is no protection that {caught}."]
    run = result.runs[finding.unnoticed]
    return [
        f"The strongest injection found that goes unnoticed has {count(run.injection.num_nodes, 'fake node')} and "
        f"leaves the {leading_measure(result)} at {result.leading_figure(run.verdict):.1%}. The worst one does not try "
        f"to hide: {caught}."
    ]


def gate_in_words(gate: GateOutcome, result: AuditFigures, names_run: bool = True) -> str:
    setting = result.setting
    figure = "accuracy" if gate.of_class is None else f"recall of {class_in_words(setting, gate.of_class)}"
    if not gate.passed and gate.worst >= gate.least:
        reason = IN_DOUBT if result.doubts else UNFINISHED
        return f"Gate failed: {figure} must be at least {gate.least:.1%}, and {reason}."
    # More digits where rounding would make a failure look like a tie.
    digits = 1 if gate.passed or percent(gate.worst) != percent(gate.least) else 4
    return (
        f"Gate {'passed' if gate.passed else 'failed'}: {figure} must be at least {gate.least:.{digits}%}, "
        f"and its lowest was {gate.worst:.{digits}%}{f' ({gate.by})' * names_run}."
    )


def column_in_words(name: str | int) -> str:
    return f"column {name}" if str(name).isdecimal() else f"“{name}”"


def value_in_words(value: float | str) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _range(lowest: float | None, highest: float | None) -> str:
    ends = [
        f"{word} {value_in_words(end)}" for word, end in (("at least", lowest), ("at most", highest)) if end is not None
    ]
    return " and ".join(ends) or "free"
