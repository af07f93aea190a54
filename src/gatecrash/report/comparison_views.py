"""A comparison of two models for people: in the terminal, as a page, and the newly exposed nodes as a table."""

from gatecrash.core.graph.graph import UNLABELLED
from gatecrash.core.runtime.spreadsheet import csv_bytes
from gatecrash.report import charts, plain_words, words
from gatecrash.report.brief import Brief, Section
from gatecrash.report.tables import MOST_EXPOSED, Sheet, Tile
from gatecrash.report.words import IN_DOUBT, NOT_MEASURED, count, percent, points
from gatecrash.results.difference import Difference, Differences, Exposed, Paired

PAGE_FILE, EXPOSED_FILE = VIEW_FILES = "comparison.html", "newly-exposed.csv"
VERDICTS = {
    "worse": "The new model is worse under attack",
    "better": "The new model is better under attack",
    "no difference": "No difference shows under attack",
}


def views(found: Differences) -> dict[str, bytes]:
    rows = ([each.id, _label(found, each), each.degree, *each.margins] for each in found.newly_exposed)
    headers = ["id", "label", "degree", "old_clean_margin", "new_clean_margin"]
    return {PAGE_FILE: brief(found).html(), EXPOSED_FILE: csv_bytes(headers, rows)}


def brief(found: Differences, is_gate: bool = True) -> Brief:
    old, new, first = found.old.setting, found.new.setting, found.figures[0]
    attacked, measure = first.attacked, _measure(found, first)
    lead = [f"That is {_change(attacked)} over {count(first.targets, 'target')}. Clean, it is {_change(first.clean)}."]
    lead += [
        f"Without any attack, the {_measure(found, each)} falls from {each.clean.old:.1%} to {each.clean.new:.1%}."
        for each in found.figures
        if each.clean.verdict == "worse"
    ]
    lead += [
        f"For the {_measure(found, each)}, {VERDICTS[each.attacked.verdict].lower()}: {_change(each.attacked)}."
        for each in found.figures[1:]
    ]
    summary = {"Old": words.model_in_words(old), "New": words.model_in_words(new)}
    summary["Checked"] = _checked(found)
    if (before := found.old.alarms) and (after := found.new.alarms):
        summary["False alarms"] = (
            f"Without an attack, false positives go from {before.false_positives:.1%} to {after.false_positives:.1%}, "
            f"and precision from {percent(before.precision)} to {percent(after.precision)}."
        )
    if trust := found.new.trust or found.old.trust:
        rows = plain_words.trust_in_words(trust, measure)
        summary |= {f"{'New' if found.new.trust else 'Old'} rule": rows.pop("The rule")} | rows
    graphs = {"Graph": words.graph_in_words(old.graph)}
    graphs |= {} if old.graph.fingerprint == new.graph.fingerprint else {"New graph": words.graph_in_words(new.graph)}
    return Brief(
        title=f"Two models compared on {words.graph_name(new.graph.name)}",
        setting=new,
        doubts=found.doubts,
        headline=f"{VERDICTS[attacked.verdict]}: the {measure} goes from {attacked.old:.1%} to {attacked.new:.1%}.",
        lead=lead,
        tiles=[
            Tile("Old, attacked", percent(attacked.old), f"{first.clean.old:.1%} without an attack"),
            Tile("New, attacked", percent(attacked.new), f"{first.clean.new:.1%} without an attack"),
            Tile(
                "Difference", points(attacked.difference), f"points; {_interval(attacked)}", attacked.verdict == "worse"
            ),
            Tile("Newly exposed", f"{len(found.newly_exposed):,}", f"{found.no_longer_exposed:,} no longer are"),
        ],
        summary=summary | {"Next step": _next_step(found)},
        sections=_sections(found),
        facts=graphs | {"Threat": words.threat_in_words(old.threat, old.graph)},
        notes=found.notes,
        gate=_gate(found) if is_gate else None,
        passed=found.passed,
    )


def _checked(found: Differences) -> str:
    checked = {"old": found.old.setting.model.checked_nodes, "new": found.new.setting.model.checked_nodes}
    return " ".join(
        f"The {name} model's answers were not compared with those of your own system ({option})."
        if nodes is None
        else f"The {name} model's clean answers match the expected ones for {count(nodes, 'node')}."
        for (name, nodes), option in zip(checked.items(), ("--expect", "--new-expect"), strict=True)
    )


def _sections(found: Differences) -> list[Section]:
    figures = [
        (f"{words.capitalised(_measure(found, each))}, {state}", paired)
        for each in found.figures
        for state, paired in (("attacked", each.attacked), ("clean", each.clean))
    ]
    chart = charts.intervals([(name, _change(each), each) for name, each in figures])
    attacks = [
        [name, _measure(found, each), percent(clean), percent(own), percent(replayed), percent(worst)]
        for each in found.figures
        for name, clean, own, replayed, worst in zip(
            ("old", "new"),
            (each.clean.old, each.clean.new),
            each.own,
            each.replayed,
            (each.attacked.old, each.attacked.new),
            strict=True,
        )
    ]
    exposed = [
        [each.id, _label(found, each) or NOT_MEASURED, f"{each.degree:,}", "{:.2f} → {:.2f}".format(*each.margins)]
        for each in found.newly_exposed[:MOST_EXPOSED]
    ]
    return [
        Section(
            "difference",
            "The new model less the old",
            "Each bar is a 95% interval, with every target paired with itself. One that crosses the middle shows no "
            "difference.",
            intervals=chart,
        ),
        Section(
            "attacks",
            "The attacks",
            "Each model was attacked afresh and with the other's injections, and the worst counts. A replay alone "
            "flatters a model that the injections were not made for.",
            Sheet(["Model", "Figure", "Clean", "Afresh", "Replayed", "Worst"], attacks, left=2),
        ),
        Section(
            "exposed",
            "Newly exposed nodes",
            f"{count(len(found.newly_exposed), 'target')} fell to an injection in the new model and none in the old."
            + (
                " An attack picks its victims, so some change is chance. Those whose clean lead in logits shrank most "
                f"come first, and {EXPOSED_FILE} lists all."
            )
            * bool(exposed),
            Sheet(["Node", "Class", "Degree", "Clean lead"], exposed, left=2) if exposed else None,
        ),
    ]


def _measure(found: Differences, figure: Difference) -> str:
    setting = found.new.setting
    return words.measure_in_words(setting, figure.of_class, setting.goal.to, found.has_labels)


def _label(found: Differences, node: Exposed) -> str | None:
    return None if node.label == UNLABELLED else found.new.setting.graph.class_names[node.label]


def _interval(paired: Paired) -> str:
    return f"{points(paired.low)} to {points(paired.high)}"


def _change(paired: Paired) -> str:
    return f"{points(paired.difference)} points ({_interval(paired)})"


def _next_step(found: Differences) -> str:
    if found.doubts:
        return "Clear the doubts above, and compare again."
    if not found.passed and any(each.clean.verdict == "worse" for each in found.figures):
        return "The new model is worse even without an attack. Check its training, its weights and its columns."
    if not found.passed:
        return "Look at the newly exposed nodes, and audit the new model to see which columns the attack uses."
    if any(each.attacked.verdict == "worse" for each in found.figures):
        return (
            "The new model is worse under attack, though by no more than is allowed. Look at the newly exposed nodes."
        )
    if any(each.clean.verdict == "worse" for each in found.figures):
        return "The new model is worse without an attack, though by no more than is allowed."
    low = min(each.attacked.low for each in found.figures)
    if low < 0:
        return f"No loss shows under attack, but a fall of up to {-100 * low:.1f} points is not ruled out."
    return "The new model is no worse under attack."


def _gate(found: Differences) -> str:
    rule = (
        "be worse with 95% confidence"
        if found.max_drop is None
        else f"fall by more than {100 * found.max_drop:g} points"
    )
    outcome = f"Gate {'passed' if found.passed else 'failed'}: the rule is that no figure may {rule}, attacked or clean"
    return f"{outcome}, and {IN_DOUBT}." if found.doubts else f"{outcome}."
