"""`report.html`: one file with no script, which asks for nothing else."""

from dataclasses import dataclass, replace

from gatecrash.core.runtime.text import printable
from gatecrash.report import charts, repeat, tables, words
from gatecrash.results.audit import AuditFigures


@dataclass(frozen=True)
class Tile:
    """One of the large figures at the top."""

    name: str
    value: str
    remark: str
    is_damage: bool = False


def page(result: AuditFigures, hide_ids: bool = False) -> str:
    result = replace(result, details=result.details.without_ids()) if hide_ids else result
    return rendered("report.html.jinja", result=result, setting=result.setting, tiles=_tiles(result), hide_ids=hide_ids)


def rendered(template: str, **values: object) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("gatecrash.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template(template).render(**values, charts=charts, repeat=repeat, tables=tables, words=words)
    return printable(html)


def _tiles(result: AuditFigures) -> list[Tile]:
    clean, strongest, targets = result.clean, result.strongest.verdict, len(result.setting.goal.targets)
    tiles = []
    if result.setting.goal.to is not None:
        tiles.append(_change("Goal met", words.percent(clean.success), words.percent(strongest.success)))
    if result.rare_class is not None and result.worst_for_rare_class is not None:
        worst = result.worst_for_rare_class.verdict
        before, after = (words.percent(verdict.recall[result.rare_class]) for verdict in (clean, worst))
        tiles.append(_change("Rare-class recall", before, after))
        if clean.pr_auc is not None:
            lowest = min(verdict.pr_auc or 0 for verdict in (worst, strongest))
            tiles.append(_change("Its PR-AUC", words.area(clean.pr_auc), words.area(lowest)))
    if clean.accuracy is None:
        tiles.append(Tile("Predictions changed", f"{strongest.changed:,}", f"of {targets:,}", is_damage=True))
    else:
        tiles.append(_change("Accuracy", words.percent(clean.accuracy), words.percent(strongest.accuracy)))
    flipped, injection = len(strongest.flipped), result.injection
    unit, used = (
        ("fake node", injection.num_nodes)
        if result.setting.threat.controlled is None
        else ("edge", injection.num_edges)
    )
    tiles.append(
        Tile(f"Flips per {unit}", f"{flipped / max(used, 1):.1f}", f"{flipped:,} flipped by {words.count(used, unit)}")
    )
    tiles.append(Tile("Within reach", f"{strongest.reached:,}", f"of {words.count(targets, 'target')}"))
    tiles.append(Tile("Fell to any attack", f"{len(result.exposed):,}", f"over {words.count(len(result.runs), 'run')}"))
    return tiles[:4]


def _change(name: str, before: str, after: str) -> Tile:
    return Tile(name, after, f"{before} without an attack", is_damage=True)
