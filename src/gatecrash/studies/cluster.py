"""Runs a study's batches on Dask.

Workers need not see the results' folder. Graphs and trained models reach them through the cluster, and this
process writes all that comes back. Every task can be run again from what the scheduler holds, so a lost worker
loses nothing.
"""

import importlib.util
import logging
import tempfile
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gatecrash.core.errors import InputError, first_line, require_count
from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.files import write_atomically
from gatecrash.core.runtime.progress import announce, track
from gatecrash.core.threads import using_threads
from gatecrash.studies.artifacts import ArtifactCache, Part
from gatecrash.studies.graphs import load_graph
from gatecrash.studies.jobs import Job, run_batch
from gatecrash.studies.spec import GraphSpec
from gatecrash.studies.tables import Findings

if TYPE_CHECKING:
    from distributed import Client, Future

SECONDS_TO_CONNECT = 15
# Even without a dashboard, a scheduler serves status pages, and by default on every interface.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}

File = tuple[str, bytes]

# PyTorch's generator and its number of threads belong to the whole process.
_one_at_a_time = threading.Lock()


def check_cluster(workers: int | None, scheduler: str | None) -> bool:
    """Whether a cluster was asked for."""
    if workers is None and scheduler is None:
        return False
    if workers is not None and scheduler is not None:
        raise InputError("Choose between workers on this machine and a scheduler, which has workers of its own.")
    if workers is not None:
        require_count("workers", workers)
    if scheduler is not None and not scheduler.strip():
        raise InputError("scheduler needs an address, such as tcp://127.0.0.1:8786.")
    if importlib.util.find_spec("distributed") is None:
        raise InputError("Workers and schedulers need Dask. Install it with: pip install 'gatecrash[cluster]'")
    return True


def run_on_cluster(
    work: list[list[Job]], folder: Path, threads: int, workers: int | None, scheduler: str | None
) -> Generator[tuple[Job, Findings]]:
    """The cells as they finish. Trained models are written to the folder on the way."""
    from distributed import KilledWorker, as_completed

    with _connected(workers, scheduler) as client:
        tasks = _Tasks(client, folder, threads)
        batches = {tasks.submit(partial(_cells, batch), batch[0].source, _parts(batch)): batch for batch in work}
        finished = as_completed([*tasks.parts.values(), *batches], loop=client.loop)
        count = len(tasks.parts) + len(batches)
        # The scheduler frees a graph or a model after its last use only if no handle on it is left here.
        del tasks
        for _, future in zip(track(range(count), "Tasks"), finished, strict=True):
            try:
                result = future.result()
            except KilledWorker as error:
                raise InputError(
                    "Each worker that took one of the tasks died, most likely for lack of memory. "
                    "Give the workers more, or use fewer on a machine. The finished cells are kept."
                ) from error
            if future in batches:
                yield from zip(batches[future], result, strict=True)
            elif not (folder / result[0]).exists():
                write_atomically(folder / result[0], result[1])


@contextmanager
def _connected(workers: int | None, scheduler: str | None) -> Iterator[Client]:
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        address = scheduler
        if address is None:
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                # Dask would count a store's mapped pages against an even share of the memory, and kill the worker.
                memory_limit=0,
                silence_logs=logging.ERROR,
                # A scheduler runs whatever code reaches it.
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs=NO_DASHBOARD,
            )
            address = stack.enter_context(cluster).scheduler_address
        try:
            client = stack.enter_context(Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {first_line(error)}.") from error
        if not client.nthreads():
            announce("The scheduler has no workers yet. The study starts when one joins.")
        yield client


class _Tasks:
    """Submits each graph and each part once."""

    def __init__(self, client: Client, folder: Path, threads: int) -> None:
        self._client, self._folder, self._threads = client, folder, threads
        self._graphs: dict[GraphSpec, Future] = {}
        self.parts: dict[str, Future] = {}

    def submit(self, work: Callable[[ArtifactCache], Any], source: GraphSpec, needs: Iterable[Part]) -> Future:
        files = [self._part(part, source) for part in needs]
        return self._submit(partial(_with_artifacts, work, self._threads), self._graph(source), *files)

    def _graph(self, source: GraphSpec) -> Future:
        if source not in self._graphs:
            self._graphs[source] = self._submit(partial(_same, load_graph(source)))
        return self._graphs[source]

    def _part(self, part: Part, source: GraphSpec) -> Future:
        if part.file not in self.parts:
            path = self._folder / part.file
            if path.exists():
                self.parts[part.file] = self._submit(partial(_same, (part.file, path.read_bytes())))
            else:
                self.parts[part.file] = self.submit(partial(_file, part), source, part.needs)
        return self.parts[part.file]

    def _submit(self, function: Callable[..., Any], *inputs: Future) -> Future:
        with warnings.catch_warnings():
            # Dask advises scattering large values, but those are lost with their worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *inputs, pure=False)


def _parts(batch: list[Job]) -> Iterable[Part]:
    return {part.file: part for job in batch for part in job.parts}.values()


def _same(value: object) -> object:
    return value


def _with_artifacts(work: Callable[[ArtifactCache], Any], threads: int, graph: Graph, *files: File) -> Any:
    with _one_at_a_time, using_threads(threads), tempfile.TemporaryDirectory() as scratch:
        for name, content in files:
            write_atomically(Path(scratch, name), content)
        return work(ArtifactCache(graph, Path(scratch)))


def _file(part: Part, artifacts: ArtifactCache) -> File:
    return part.file, artifacts.path(part).read_bytes()


def _cells(batch: list[Job], artifacts: ArtifactCache) -> list[Findings]:
    return list(run_batch(batch, artifacts))
