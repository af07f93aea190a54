"""The files for people in a result's folder."""

from collections.abc import Callable

from gatecrash.evaluate.audit.record import Finding
from gatecrash.evaluate.audit.result import Result
from gatecrash.report import exports
from gatecrash.report.page import page

REPORT_FILE = "report.html"

View = Callable[[Result, bool], bytes | None]
"""From a result, and whether its page hides the ids, to a file. None means that the result has no such file."""
Export = Callable[[Result, Finding], bytes]


def _of_strongest(export: Export) -> View:
    return lambda result, _: export(result, result.findings[0])


def _of_rare_class(export: Export) -> View:
    return lambda result, _: None if result.rare_class is None else export(result, result.findings[-1])


VIEWS: dict[str, View] = {
    REPORT_FILE: lambda result, hide_ids: page(result, hide_ids).encode(),
    "targets.csv": lambda result, _: exports.targets(result),
    "fake-nodes.csv": _of_strongest(exports.fake_nodes),
    "fake-edges.csv": _of_strongest(exports.fake_edges),
    "rare-class-fake-nodes.csv": _of_rare_class(exports.fake_nodes),
    "rare-class-fake-edges.csv": _of_rare_class(exports.fake_edges),
}
