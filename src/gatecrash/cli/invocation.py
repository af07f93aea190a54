"""What one run of a command reads, where it writes, and the words that repeat it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from typer import Context

from gatecrash.cli import output
from gatecrash.core.errors import InputError

OUTPUT_OPTIONS = ("out", "overwrite", "json", "hide_ids", "verbose")
INPUT_OPTIONS = (
    *("graph", "source", "columns", "model", "weights", "policy", "injection", "injection_features"),
    *("target_file", "linkable_file", "controlled_file", "node_file", "established_file"),
    *("new_graph", "new_model", "new_weights", "expect", "new_expect"),
)


def spare_inputs(context: Context) -> None:
    """Until the command ends, nothing replaces a file that it reads."""
    from gatecrash.core.runtime.files import sparing

    paths = [Path(word).expanduser() for name in INPUT_OPTIONS for word in _words(context.params.get(name))]
    context.with_resource(sparing(paths))


@contextmanager
def claiming(context: Context, out: Path | None, check: Callable[[Path, bool], None]) -> Iterator[None]:
    """Spares the inputs and, with a folder, keeps other runs out of it and finished parts in it."""
    from gatecrash.data.named import NAMED
    from gatecrash.evaluate.folder import check_apart
    from gatecrash.evaluate.journal import journalling

    spare_inputs(context)
    if out is None:
        yield
        return
    for graph in filter(None, map(context.params.get, ("graph", "new_graph"))):
        if graph.lower() not in NAMED:
            check_apart(out, os.path.abspath(os.path.expanduser(graph)))
    check(out, context.params["overwrite"])
    with journalling(out / f".unfinished-{context.info_name}") as is_resumed:
        if is_resumed:
            output.remark(f"Resuming the unfinished work in {out}")
        try:
            yield
        except KeyboardInterrupt as interruption:
            # Unless the result was saved already.
            with suppress(InputError):
                check(out, context.params["overwrite"])
                interruption.add_note("Run the same command again to resume.")
            raise


def command_line(context: Context) -> tuple[str, ...]:
    """The words that run this command again from the same folder, without those that say where its result goes."""
    from gatecrash.core.runtime.files import relative

    def shown(name: str | None, word: str) -> str:
        return relative(word, Path.cwd()) if name in INPUT_OPTIONS else word

    words = ["gatecrash", context.info_name or "", shown("graph", context.params["graph"])]
    for option in context.command.params:
        given = context.params.get(option.name or "")
        if option.name in ("graph", *OUTPUT_OPTIONS) or given is None or given == option.default:
            continue
        if isinstance(given, bool):
            words.append((option.opts if given else option.secondary_opts)[0])
        else:
            words += [word for value in _words(given) for word in (option.opts[0], shown(option.name, value))]
    return tuple(words)


def _words(given: object) -> list[str]:
    return [] if given is None else list(map(str, given if isinstance(given, list | tuple) else [given]))
