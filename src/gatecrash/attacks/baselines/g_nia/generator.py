"""G-NIA's two networks: one writes a fake node's features, and one scores its partners."""

import numpy as np
import torch
from torch import Tensor, nn

from gatecrash.attacks.baselines.g_nia.tasks import Tasks, contrasts
from gatecrash.attacks.baselines.linear import LinearSurrogate, best_rows
from gatecrash.attacks.constraints.similarity import row_lengths
from gatecrash.core.threat.domains import Domain

FEATURE_LAYERS = (128, 512)
PARTNER_LAYERS = (512, 32)
FEATURE_NOISE = 0.1


class Network(nn.Module):
    """An MLP whose input ends with two class columns of W, averaged over a fake node's targets.

    Those are mixtures of a few columns, so the first layer is applied to the columns and then mixed.
    """

    def __init__(self, inputs: int, features: int, hidden: tuple[int, int], outputs: int) -> None:
        super().__init__()
        self.for_inputs, self.for_columns = nn.Linear(inputs, hidden[0]), nn.Linear(2 * features, hidden[0], bias=False)
        nn.init.normal_(self.for_columns.weight)
        self.rest = nn.Sequential(nn.LeakyReLU(), nn.Linear(*hidden), nn.LeakyReLU(), nn.Linear(hidden[1], outputs))

    def forward(self, inputs: Tensor, classes: Tensor, columns: Tensor) -> Tensor:
        return self.rest(torch.addmm(self.for_inputs(inputs), classes, self.for_columns(columns)))


class Generator(nn.Module):
    def __init__(self, surrogate: LinearSurrogate, domain: Domain) -> None:
        super().__init__()
        features, classes = surrogate.weights.shape
        self._surrogate, self._domain = surrogate, domain
        columns = surrogate.weights.T / row_lengths(surrogate.weights.T)
        self._columns = torch.block_diag(columns, columns)
        self.writer = Network(3 * classes, features, FEATURE_LAYERS, features)
        self.scorer = Network(5 * classes + 2, features, PARTNER_LAYERS, 1)
        self.to(columns)

    def forward(self, tasks: Tasks, noise: float, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Valid rows, and a score for each candidate. `noise` scales the Gumbel noise on discrete choices."""
        rows = self._rows(self.writer(tasks.context, tasks.classes, self._columns), noise, rng)
        own = torch.cat([tasks.context, contrasts(self._surrogate(rows.detach()))], dim=1)
        inputs = torch.cat([own[tasks.owners], tasks.traits], dim=1)
        scores = self.scorer(inputs, tasks.classes[tasks.owners], self._columns)[:, 0]
        return rows, _with_gumbel(scores, noise, rng)

    def _rows(self, logits: Tensor, noise: float, rng: np.random.Generator) -> Tensor:
        """The gradient passes straight through a discrete choice, to the logits that made it."""
        domain = self._domain
        if domain.has_choices:
            logits = logits / logits.square().mean(1, keepdim=True).add(1e-12).sqrt()
            soft, valid = (
                logits * domain.width,
                best_rows(domain, _with_gumbel(logits.detach(), FEATURE_NOISE * noise, rng)),
            )
        else:
            soft = torch.addcmul(domain.lower, logits.sigmoid(), domain.width)
            valid = domain.project(domain.clamp_(soft.detach().clone()))
        return valid + (soft - soft.detach())


def _with_gumbel(scores: Tensor, noise: float, rng: np.random.Generator) -> Tensor:
    return scores + noise * torch.from_numpy(rng.gumbel(size=scores.shape)).to(scores) if noise else scores
