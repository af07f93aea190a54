"""gatecrash replay"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gatecrash.cli import options, output
from gatecrash.evaluate import replay as replaying
from gatecrash.evaluate.result_files import load_result
from gatecrash.report.terminal import audit_summary


def replay(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that `audit --out` wrote.")],
    model: Annotated[
        str | None, Option(help="Another model: a built-in one to train, or a file.", show_default="the audited one")
    ] = None,
    seed: Annotated[int, Option(help="The seed for training --model.")] = 0,
    json: options.Json = False,
) -> None:
    """Check saved injections against their threat again, and score them on the same model or another."""
    with output.progress_bars():
        saved = load_result(folder)
        graph = replaying.audited_graph(saved)
        result = replaying.replay(saved, None if model is None else options.obtain_model(model, graph, seed), graph)
    output.show_json(result.to_dict()) if json else output.show(audit_summary(result))
