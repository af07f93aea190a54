"""An audit's first screen: the large figures, what they mean, and what to do next."""

from gatecrash.report import plain_words, words
from gatecrash.report.tables import Tile
from gatecrash.report.words import count, percent
from gatecrash.results.audit import AuditFigures

DOMINANT_SHARE = 0.3
MOST_TILES = 4


def tiles(result: AuditFigures) -> list[Tile]:
    finding, clean, setting = result.findings[-1], result.clean, result.setting
    worst, targets = result.runs[finding.run].verdict, len(setting.goal.targets)
    if result.recalled_class is not None:
        name = f"Recall of {words.class_name(setting, result.recalled_class)}"
        found = [_change(name, clean.recall[result.recalled_class], worst.recall[result.recalled_class])]
    elif setting.goal.to is not None:
        found = [_change("Goal met", clean.success, worst.success, is_worse_higher=True)]
    elif clean.accuracy is None:
        found = [Tile("Predictions changed", f"{worst.changed:,}", f"of {targets:,}", is_damage=True)]
    else:
        found = [_change("Accuracy", clean.accuracy, worst.accuracy)]
    if finding.alarms is not None:
        before, after = finding.alarms
        found.append(_change("Precision", before.precision, after.precision))
        found.append(_change("False positives", before.false_positives, after.false_positives, is_worse_higher=True))
    if (breaking := finding.breaking) is not None:
        size, what = breaking.size, "break the gate" if breaking.is_gate else "do half of the damage"
        unit = count(size.accounts, "account") if size.accounts and not size.nodes else count(size.nodes, "node")
        found.append(Tile("Price", unit, f"and {count(size.edges, 'edge')} {what}"))
    used = result.runs[finding.run].injection
    unit, number = ("fake node", used.num_nodes) if setting.threat.controlled is None else ("edge", used.num_edges)
    flipped = len(worst.flipped)
    found.append(
        Tile(f"Flips per {unit}", f"{flipped / max(number, 1):.1f}", f"{flipped:,} flipped by {count(number, unit)}")
    )
    found.append(Tile("Fell to any attack", f"{len(result.exposed):,}", f"of {count(targets, 'target')}"))
    found.append(Tile("Within reach", f"{worst.reached:,}", f"of {count(targets, 'target')}"))
    return found[:MOST_TILES]


def meaning(result: AuditFigures, hide_ids: bool = False) -> dict[str, str]:
    finding, measure = result.findings[-1], words.leading_measure(result)
    rows = {"Model": words.model_in_words(result.setting, with_source=not hide_ids)}
    rows["Checked"] = words.check_in_words(result.setting.model)
    if (bare := result.without_edges) is not None:
        rows["The graph"] = (
            f"Without any edge, the {measure} is {result.leading_figure(bare):.1%}, against "
            f"{result.leading_figure(result.clean):.1%} with them, and {count(bare.changed, 'prediction')} of "
            f"{len(result.setting.goal.targets):,} {'changes' if bare.changed == 1 else 'change'}."
        ) + " The model was declared to use no graph." * result.setting.model.graph_free
    if (breaking := finding.breaking) is not None:
        what = "which fails the gate" if breaking.is_gate else "which is half of the damage"
        rows["Price"] = (
            f"{plain_words.size_in_words(breaking.size)} bring the {measure} to {breaking.left:.1%}, {what}. "
            "Less may do."
        )
    if finding.columns:
        rows["Columns"] = plain_words.columns_in_words(finding.columns)
    if finding.unnoticed is not None and (run := result.runs[finding.unnoticed]).verdict.flipped:
        rows["Unnoticed"] = (
            f"{count(run.injection.num_nodes, 'fake node')} that an outlier detector flags no more often than real "
            f"nodes bring the {measure} to {result.leading_figure(run.verdict):.1%}."
        )
    if result.trust is not None:
        rows |= plain_words.trust_in_words(result.trust, measure)
    return rows | {"Next step": _next_step(result)}


def _next_step(result: AuditFigures) -> str:
    finding = result.findings[-1]
    if result.doubts:
        return "Clear the doubts above, and audit again."
    is_harmless = result.leading_figure(result.runs[finding.run].verdict) >= result.leading_figure(result.clean)
    if result.unfinished and all(gate.worst >= gate.least for gate in result.gates):
        return "The search is unfinished. Audit again with more time or more effort."
    if result.unfinished and is_harmless:
        return "Mend what fails the gate, and audit again."
    if result.trust is not None and not result.trust.leaks:
        return "Guard the established accounts. Price an attack through them with gatecrash price --controlled."
    if is_harmless:
        return "Nothing within this threat did harm. Try more fake nodes, or real accounts with --controlled."
    compare = "Compare defences and policies, with their cost to honest nodes, by gatecrash harden."
    if finding.columns and finding.columns[0].share >= DOMINANT_SHARE:
        return (
            f"If no attacker can set “{finding.columns[0].name}”, say so with --fix and audit again. If one can, "
            "gatecrash harden weighs locking it against other policies and defences."
        )
    return f"{compare} For the cheapest attack that reaches a level of your choice, run gatecrash price."


def _change(name: str, before: float | None, after: float | None, is_worse_higher: bool = False) -> Tile:
    is_damage = before != after and ((after or 0) > (before or 0)) == is_worse_higher
    return Tile(name, percent(after), f"{percent(before)} without an attack", is_damage)
