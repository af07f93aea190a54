"""A trained g-Faker policy, and its file."""

from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from gatecrash.attacks.flip.problem import FlipProblem
from gatecrash.attacks.flip.q_network import Embedded, GraphInputs, QNetwork
from gatecrash.core.arrays import Bools, Ints
from gatecrash.core.errors import InputError, first_line
from gatecrash.core.runtime.files import check_writable, pack_tensors, read_tensors, write_atomically
from gatecrash.engine import Batch
from gatecrash.engine.batch import NO_PARTNER

POLICY_FORMAT = 1


@dataclass(frozen=True)
class Progress:
    """A point of the learning curve: the share of training episodes won since the last one, while exploring."""

    step: int
    queries: int
    seconds: float
    exploration: float
    success: float


@dataclass(frozen=True, eq=False)
class Policy:
    network: QNetwork = field(repr=False)
    curve: tuple[Progress, ...] = field(default=(), repr=False)

    @property
    def queries(self) -> int:
        """The queries that training took."""
        return self.curve[-1].queries if self.curve else 0

    @property
    def seconds(self) -> float:
        """The time that training took."""
        return self.curve[-1].seconds if self.curve else 0.0

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        check_writable(Path(path), overwrite)
        settings = {"sizes": self.network.sizes, "curve": [asdict(point) for point in self.curve]}
        write_atomically(Path(path), pack_tensors("policy", POLICY_FORMAT, self.network.state_dict(), settings))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Policy:
        weights, header = read_tensors(Path(path), "policy", POLICY_FORMAT)
        try:
            with torch.device("meta"):
                network = QNetwork(**header["sizes"])
            network.load_state_dict(weights, assign=True)
            return cls(network, tuple(Progress(**point) for point in header["curve"]))
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{path} is damaged: {first_line(error)}.") from error


def open_actions(problem: FlipProblem, batch: Batch) -> Bools:
    """The nodes that each injection may link to next. No partner is taken twice."""
    allowed = problem.may_link(batch.targets[:, None], np.arange(problem.graph.num_nodes))
    index, place = np.nonzero(batch.partners != NO_PARTNER)
    allowed[index, batch.partners[index, place]] = False
    return allowed


@torch.no_grad()
def greedy(
    network: QNetwork, graph: GraphInputs, embedded: Embedded, batch: Batch, wanted: Ints, allowed: Bools
) -> tuple[torch.Tensor, Ints]:
    """Each injection's highest Q and the partner that has it; 0 and -1 where none is left."""
    values = network.values(embedded, network.state(graph, embedded, batch, wanted)).numpy()
    values[~allowed] = -np.inf
    best = values.argmax(1)
    possible = allowed[np.arange(len(best)), best]
    top = np.where(possible, values[np.arange(len(best)), best], np.float32(0))
    return torch.from_numpy(top), np.where(possible, best, NO_PARTNER)
