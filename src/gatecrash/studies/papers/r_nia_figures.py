"""The figures of Jain and Dutta 2024, drawn from our results."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gatecrash.metrics.hessian import Spectrum
from gatecrash.studies.papers.drawing import new_figure, png
from gatecrash.studies.papers.outcomes import Outcomes
from gatecrash.studies.papers.r_nia_paper import COMPARED, MODEL_LETTERS

COLOURS = {"pgd": "#777777", "mta": "#CC79A7", "mda": "#E69F00", "r-nia": "#0072B2", "coverage": "#009E73"}
ABLATIONS = {
    "rho": "ρ",
    "gamma": "γ",
    "steps": "Feature steps",
    "wiring_steps": "Wiring steps",
    "nodes": "Fake nodes, with 500 edges",
    "edges": "Edges, with 200 fake nodes",
}
ACCURACY = "Accuracy under attack, %"
PAPERS_RHO = 0.2


def figures(every: Outcomes) -> dict[str, bytes]:
    wanted = {
        "figure-3-similarity": (_similarity, every.under("spectra")),
        "figure-4-spectra": (_densities, every.under("spectra")),
        "figure-5-robust-models": (_robust_models, every.under("figure-5")),
        "figure-6-cad": (_cad, every.under("table-1").where(surrogate="gcn", victim="gcn")),
        "ablations": (_ablations, every if every.under("ablation") else Outcomes([])),
    }
    return {f"{name}.png": png(draw(some)) for name, (draw, some) in wanted.items() if some}


def _mean_and_range(values: Sequence[Sequence[float]]) -> tuple[np.ndarray, np.ndarray]:
    """Each group's mean, and the distances from it to the least and the greatest."""
    low, mean, high = np.array([[min(group), statistics.fmean(group), max(group)] for group in values]).T
    return mean, np.abs([mean - low, high - mean])


def _legend(figure: Figure) -> None:
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=len(entries), frameon=False)


def _similarity(outcomes: Outcomes) -> Figure:
    title = "The Hessian's spectrum on Cora: the victim against a perturbed surrogate. Bars span the seeds"
    figure, panels = new_figure(2, title, 10, sharey=False)
    radii = outcomes.values("rho")
    for axes, (metric, name) in zip(panels, {"cosine": "Cosine", "kl": "KL divergence"}.items(), strict=True):
        mean, spread = _mean_and_range([outcomes.where(rho=rho).figures(metric) for rho in radii])
        axes.errorbar([f"{rho:g}" for rho in radii], mean, spread, marker="o", capsize=3, label="the surrogate")
        itself = statistics.fmean(outcomes.figures(f"own_{metric}"))
        axes.axhline(itself, color="black", linestyle=":", label="the victim itself, under other random probes")
        axes.set(xlabel="ρ", ylabel=name)
    _legend(figure)
    return figure


def _densities(outcomes: Outcomes) -> Figure:
    figure, (axes,) = new_figure(1, "Eigenvalues of the training loss's Hessian: GCNs on Cora, first seed", 8)
    first = outcomes.where(seed=outcomes.values("seed")[0])
    stored = {"victim": first.items[0].details["victim"]}
    stored |= {
        f"surrogate, ρ = {r:g}": o.details["surrogate"] for r in (0, PAPERS_RHO) for o in first.where(rho=r).items
    }
    spectra = {name: Spectrum(*map(np.array, lists)) for name, lists in stored.items()}
    nodes = np.concatenate([each.nodes for each in spectra.values()])
    width = 0.005 * np.ptp(nodes)
    grid = np.linspace(nodes.min() - 6 * width, nodes.max() + 6 * width, 1500)
    for (name, each), colour in zip(spectra.items(), ("black", COLOURS["mda"], COLOURS["r-nia"]), strict=False):
        axes.semilogy(grid, each.density(grid, width), color=colour, label=name, linewidth=1.2)
    peak = spectra["victim"].density(grid, width).max()
    axes.set(xlabel="Eigenvalue", ylabel="Density", ylim=(1e-7 * peak, 3 * peak))
    _legend(figure)
    return figure


def _robust_models(outcomes: Outcomes) -> Figure:
    figure, panels = new_figure(2, "Surrogate→victim on Cora. Lines span the seeds", 10)
    others = {"adversarial gcn": "Adversarially trained (A)", "nlgcn": "Non-local (N)"}
    for axes, (other, title) in zip(panels, others.items(), strict=True):
        pairs = [(surrogate, victim) for surrogate in ("gcn", other) for victim in ("gcn", other)]
        for place, (surrogate, victim) in enumerate(pairs):
            some = outcomes.where(surrogate=surrogate, victim=victim)
            for offset, attack in enumerate(COMPARED, -1):
                if values := some.where(attack=attack).by_seed("accuracy"):
                    mean, spread = _mean_and_range([values])
                    axes.bar(
                        place + offset / 4, 100 * mean, 0.24, yerr=100 * spread, color=COLOURS[attack], label=attack
                    )
            if some:
                clean = 100 * statistics.fmean(some.figures("clean_accuracy"))
                axes.hlines(clean, place - 0.38, place + 0.38, color="black", linestyle=":", label="no attack")
        axes.set_xticks(range(len(pairs)), [f"{MODEL_LETTERS[a]}→{MODEL_LETTERS[b]}" for a, b in pairs])
        axes.set_title(f"{title} and standard (S) GCNs", fontsize=10)
    panels[0].set_ylabel(ACCURACY)
    _legend(figure)
    return figure


def _cad(outcomes: Outcomes) -> Figure:
    graphs = outcomes.values("graph")
    title = "Success against detectability, GCN→GCN: means over the seeds"
    figure, panels = new_figure(len(graphs), title, 2 + 5 * len(graphs))
    figure.set_figheight(5)
    attacks = outcomes.values("attack")
    # Many attacks fall on nearly one point, so names beside the points would hide each other.
    for number, attack in enumerate(attacks):
        style: dict[str, Any] = {"marker": "os^D"[number // 7 % 4], "color": f"C{number % 7}", "s": 36, "alpha": 0.8}
        if attack in COMPARED:
            style = {"marker": dict(zip(COMPARED, "XP*", strict=True))[attack], "color": "black", "s": 90, "zorder": 0}
        for axes, graph in zip(panels, graphs, strict=True):
            if some := outcomes.where(graph=graph, attack=attack):
                cad, accuracy = (statistics.fmean(some.figures(name)) for name in ("cad", "accuracy"))
                axes.scatter(cad, 100 * (1 - accuracy), label=attack, linewidths=0, **style)
    for axes, graph in zip(panels, graphs, strict=True):
        axes.set(title=graph.title(), xlabel="CAD: the mean distance from a fake row to the nearest real one")
    panels[0].set_ylabel("Success: 100 − accuracy, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize=8)
    return figure


def _ablations(every: Outcomes) -> Figure:
    title = "Cora, from a GCN: means over the seeds, for a GCN (solid) and a GAT (dashed) as the victim"
    figure, panels = new_figure(3, title, 12, rows=2)
    coverage = every.under("table-1").where(graph="cora", surrogate="gcn", attack="coverage")
    for axes, (setting, label) in zip(panels, ABLATIONS.items(), strict=True):
        outcomes = every.under(f"ablation-{setting.replace('_', '-')}")
        _sweep(axes, outcomes, setting)
        axes.set_xlabel(label if outcomes else f"{label}: not run")
        if outcomes and setting not in ("nodes", "edges"):
            for victim in coverage.values("victim"):
                level = 100 * statistics.fmean(coverage.where(victim=victim).figures("accuracy"))
                axes.axhline(level, color=COLOURS["coverage"], linestyle="-" if victim == "gcn" else "--")
    for axes in panels[::3]:
        axes.set_ylabel(ACCURACY)
    _legend(figure)
    return figure


def _sweep(axes: Axes, outcomes: Outcomes, setting: str) -> None:
    lines: defaultdict[tuple[str, str], defaultdict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    for outcome in outcomes.items:
        cell = outcome.cell
        value = getattr(cell.budget if setting in ("nodes", "edges") else cell.build_attack(), setting)
        lines[cell.attack_name, cell.model.kind][value].append(100 * outcome.figures["accuracy"])
    values = sorted({value for points in lines.values() for value in points})
    for (attack, victim), points in lines.items():
        places, means = zip(
            *sorted((values.index(v), statistics.fmean(found)) for v, found in points.items()), strict=True
        )
        style, label = (".-", attack) if victim == "gcn" else (".--", None)
        axes.plot(places, means, style, color=COLOURS[attack], label=label)
    axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
