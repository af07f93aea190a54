"""`report.html`: one file with no script, which asks for nothing else."""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from gatecrash.core.runtime.text import printable
from gatecrash.report import charts, plain_words, repeat, summary, tables, words
from gatecrash.results.audit import AuditFigures

if TYPE_CHECKING:
    from jinja2 import Environment


def page(result: AuditFigures, hide_ids: bool = False) -> str:
    result = replace(result, details=result.details.without_ids()) if hide_ids else result
    first_screen = {"tiles": summary.tiles(result), "meaning": summary.meaning(result, hide_ids)}
    return rendered("report.html.jinja", result=result, setting=result.setting, hide_ids=hide_ids, **first_screen)


def rendered(template: str, **values: object) -> str:
    modules = {"charts": charts, "plain_words": plain_words, "repeat": repeat, "tables": tables, "words": words}
    return printable(_templates().get_template(template).render(**values, **modules))


@cache
def _templates() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(
        loader=PackageLoader("gatecrash.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
