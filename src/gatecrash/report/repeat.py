"""How to run an audit again."""

import shlex
from dataclasses import fields

from gatecrash.attacks import ATTACKS, CONTROLLED_ATTACKS, QUERY_ATTACKS
from gatecrash.core.graph.graph import Origin
from gatecrash.results.audit import AuditFigures
from gatecrash.results.run import NO_ATTACK, PART, QUICK, UNKNOWN_ACCESS, Run, settings_of


def command(result: AuditFigures) -> str | None:
    """The command line, if the audit ran from one."""
    return None if result.setting.command is None else shlex.join(result.setting.command)


def python(result: AuditFigures) -> str:
    """Code that repeats the audit from its saved setting. What was not saved is left as a name to fill in."""
    if result.runs[0].access == UNKNOWN_ACCESS or result.unfinished:
        return _replay(result)
    setting = result.setting
    attacked = [run for run in result.runs if run.attack != NO_ATTACK and not run.attack.endswith(PART)]
    attacked = [run for run in attacked if run.features is None]
    are_stock = all(_has_stock_settings(run) for run in attacked)
    arguments = {
        "goal": "saved.setting.goal.to_goal()",
        "access": repr(list(dict.fromkeys(run.access for run in attacked))),
        "attacks": repr(list(dict.fromkeys(map(_name, attacked)))) if are_stock else "your_attacks",
        "seed": repr(setting.seed),
    }
    # A search that went on from a quick one under a further access had the default ones.
    if {run.access for run in attacked if run.attack.startswith(QUICK)} not in (set(), {r.access for r in attacked}):
        del arguments["access"]
    if setting.adaptive:
        del arguments["attacks"]
    if setting.effort not in (None, "standard"):
        arguments["effort"] = repr(setting.effort)
    # Gates get attacks of their own, so they are part of the result.
    if recalls := {gate.of_class: gate.least for gate in result.gates if gate.of_class is not None}:
        arguments["min_recall"] = repr(recalls)
    if accuracies := [gate.least for gate in result.gates if gate.of_class is None]:
        arguments["min_accuracy"] = repr(accuracies[0])
    if setting.model.threshold is not None:
        arguments["threshold"] = repr(setting.model.threshold)
    if setting.model.graph_free:
        arguments["graph_free"] = "True"
    if result.rare_class is not None and not any(run.at_rare_class for run in result.runs):
        arguments["rare_class"] = "False"
    return "\n".join(
        [
            "import gatecrash",
            "",
            'saved = gatecrash.load_result(".")  # the folder of this report',
            "result = gatecrash.audit(",
            f"    {'your_model' if result.victim is None else 'saved.victim'},",
            f"    {'your_graph' if setting.graph.origin is None else _load(setting.graph.origin)},",
            "    saved.setting.threat.to_threat(),",
            *(f"    {name}={value}," for name, value in arguments.items()),
            ")",
        ]
    )


def _name(run: Run) -> str:
    """Without the role, on a graph with types."""
    return run.attack.partition(" [")[0]


def _has_stock_settings(run: Run) -> bool:
    # A result from an earlier release lacks the settings that were added since.
    stock = {**ATTACKS, **QUERY_ATTACKS, **CONTROLLED_ATTACKS}.get(_name(run))
    return stock is not None and run.settings.items() <= settings_of(stock).items()


def _replay(result: AuditFigures) -> str:
    """Another tool's injection cannot be made again, only judged again. Nor can those of a stopped audit."""
    model = ", model=your_model" if result.victim is None else ""
    graph = ", graph=your_graph" if result.setting.graph.origin is None else ""
    return f'import gatecrash\n\nresult = gatecrash.replay("."{model}{graph})  # the folder of this report'


def _load(origin: Origin) -> str:
    given = [field.name for field in fields(origin)[1:] if getattr(origin, field.name) != field.default]
    values = {
        name: "saved.setting.graph.columns" if name == "columns" else repr(getattr(origin, name)) for name in given
    }
    arguments = [repr(origin.source), *(f"{name}={value}" for name, value in values.items())]
    return f"gatecrash.load({', '.join(arguments)})"
