"""A comparison of defences in sentences, as a table, in the terminal and as a page."""

from rich.console import Group
from rich.table import Table
from rich.text import Text

from gatecrash.core.runtime.text import printable
from gatecrash.report import frontier, words
from gatecrash.report.page import Tile, rendered
from gatecrash.report.tables import Sheet
from gatecrash.report.terminal import facts, table, warnings
from gatecrash.report.words import count, percent
from gatecrash.results.comparison import (
    MODEL_FILE,
    OWN,
    OWN_CANDIDATES,
    PRUNED,
    Candidate,
    Comparison,
    grouped_by_candidate,
)

PAGE_FILE = "hardening.html"
BAR_WIDTH = 50
FEW_VALIDATION_NODES = 200


def measure(found: Comparison) -> str:
    return "accuracy" if found.rare_class is None else "balanced accuracy"


def findings(found: Comparison) -> list[str]:
    """What was chosen, what that gains, and how it stands to ignoring the graph."""
    chosen, reference, blind = found[found.chosen], found[found.reference], found.best_without_graph
    if chosen.ignores_graph:
        sentences = [
            f"Ignoring the graph is best: {chosen.name} keeps its {measure(found)} of {chosen.test.clean:.1%}."
        ]
    else:
        sentences = [f"The best choice is {chosen.name}, whose {measure(found)} under attack is {_outcome(chosen)}."]
    if chosen is not reference:
        sentences.append(f"That of {reference.name} is {_outcome(reference)}.")
    if blind is None or chosen.ignores_graph:
        return sentences
    comparison = f"{blind.name}, which no fake node can move, has {blind.test.clean:.1%}"
    if blind.validation.clean > (chosen.validation.robust or 0):
        drop = reference.validation.clean - blind.validation.clean
        return [
            *sentences,
            f"Under this attack, ignoring the graph is best on the validation nodes, but costs {_points(drop)} of "
            f"clean {measure(found)} there, which is more than was allowed. On the test nodes {comparison}.",
        ]
    verdict = "is no worse on the test nodes" if blind.test.clean >= (chosen.test.robust or 0) else "is worse"
    return [*sentences, f"Under this attack, ignoring the graph {verdict}: {comparison}."]


def rule(found: Comparison) -> str:
    threat = found.validation.threat
    doubt = " So few nodes leave the choice uncertain." * (found.validation.targets < FEW_VALIDATION_NODES)
    balanced = "" if found.rare_class is None else " Balanced accuracy is the mean of the classes' recalls."
    return (
        f"The choice has the highest {measure(found)} under attack among the candidates whose clean {measure(found)} "
        f"is at most {_points(found.max_clean_drop)} below that of {found.reference}. It was made on "
        f"{count(found.validation.targets, 'validation node')}, under a threat scaled to "
        f"{count(threat.nodes, 'fake node')} and {count(threat.edges, 'edge')}.{doubt}{balanced}"
    )


def usage(found: Comparison) -> str:
    has_threshold = found.threshold is not None and found.chosen in OWN_CANDIDATES
    threshold = f" Its figures hold at a threshold of {found.threshold}." * has_threshold
    if found[found.chosen].is_builtin:
        return f"Use {MODEL_FILE} with --model, or read it with gatecrash.load_model.{threshold}"
    wrap = ", from a factory that returns gatecrash.Pruned(model)" if found.chosen == OWN + PRUNED else ""
    return f"{MODEL_FILE} holds your model's state dict. Use it with --weights{wrap}.{threshold}"


def notes(found: Comparison) -> list[str]:
    return [*found.notes, *grouped_by_candidate({each.name: each.test.notes for each in found.candidates})]


def results(found: Comparison) -> Sheet:
    """On the test nodes."""
    has_rare = all(candidate.test.rare_recall for candidate in found.candidates)
    headers = ["Candidate", "Clean", "Attacked", *["Rare recall"] * has_rare, "Training", "Inference"]
    rows = [
        [
            candidate.name,
            percent(candidate.test.clean),
            percent(candidate.test.robust),
            *[" → ".join(map(percent, candidate.test.rare_recall or ()))] * has_rare,
            f"{candidate.training_seconds:,.1f} s" if candidate.training_seconds else words.NOT_MEASURED,
            _inference(candidate),
        ]
        for candidate in found.ranked
    ]
    return Sheet(headers, rows, bold=found.ranked.index(found[found.chosen]))


def choice(found: Comparison) -> Sheet:
    """On the validation nodes."""
    rows = [
        [c.name, _standing(found, c), percent(c.validation.clean), percent(c.validation.robust)] for c in found.ranked
    ]
    return Sheet(["Candidate", "Standing", "Clean", "Attacked"], rows, 2, found.ranked.index(found[found.chosen]))


def summary(found: Comparison) -> Group:
    sheet, bars = results(found), Table.grid(padding=(0, 2))
    for candidate in found.ranked:
        kept, clean = (round(BAR_WIDTH * (share or 0)) for share in (candidate.test.robust, candidate.test.clean))
        bars.add_row(Text(candidate.name), "█" * kept + "░" * (clean - kept))
    bars.add_row("", "█ kept under attack  ░ lost\n")
    inaccurate = [candidate.name for candidate in found.candidates if not candidate.eligible]
    remarks = [rule(found), *[f"Too inaccurate there: {', '.join(inaccurate)}."] * bool(inaccurate), *notes(found)]
    return Group(
        warnings(found.doubts),
        facts(
            {
                "Graph": words.graph_in_words(found.graph),
                "Threat": words.threat_in_words(found.test.threat, found.graph),
                "Figures": f"{measure(found)} on {count(found.test.targets, 'test node')}",
            }
        ),
        table(sheet.headers, sheet.rows, sheet.left, sheet.bold),
        bars,
        *(Text(printable(sentence), "bold") for sentence in findings(found)),
        *(Text(printable(remark)) for remark in remarks),
    )


def page(found: Comparison) -> bytes:
    chosen, reference, blind = found[found.chosen], found[found.reference], found.best_without_graph

    def beside(figure: str) -> str:
        return chosen.name if chosen is reference else f"{reference.name}: {figure}"

    tiles = [
        Tile("Under attack", percent(chosen.test.robust), beside(percent(reference.test.robust))),
        Tile("Clean", percent(chosen.test.clean), beside(percent(reference.test.clean))),
        *([Tile("Ignoring the graph", percent(blind.test.clean), blind.name)] if blind else []),
        Tile("Inference", _inference(chosen), beside(_inference(reference))),
    ]
    return rendered(
        "hardening.html.jinja",
        found=found,
        sentences=findings(found),
        measure=measure(found),
        tiles=tiles,
        plot=frontier.plot(found),
        results=results(found),
        choice=choice(found),
        rule=rule(found),
        usage=usage(found),
        notes=notes(found),
    ).encode()


def _standing(found: Comparison, candidate: Candidate) -> str:
    if candidate.name == found.chosen:
        return "chosen"
    return "less robust" if candidate.eligible else "too inaccurate"


def _outcome(candidate: Candidate) -> str:
    return f"at most {percent(candidate.test.robust)} (clean: {candidate.test.clean:.1%})"


def _inference(candidate: Candidate) -> str:
    return f"{1000 * candidate.inference_seconds:,.1f} ms"


def _points(share: float) -> str:
    points = round(100 * share, 1)
    return f"{points:g} point{'' if points == 1 else 's'}"
