"""From each form of output to one logit for each class."""

from collections.abc import Callable

import torch
from torch import Tensor

Readout = Callable[[Tensor], Tensor]


def from_logits(output: Tensor) -> Tensor:
    """Log-probabilities are logits too. A single logit is that of class 1."""
    if output.dim() == 2 and output.shape[1] > 1:
        return output
    return torch.stack([-output.flatten(), output.flatten()], dim=1) / 2


def from_probabilities(output: Tensor) -> Tensor:
    """A single probability is that of class 1."""
    if output.dim() == 1 or output.shape[1] == 1:
        output = torch.stack([1 - output.flatten(), output.flatten()], dim=1)
    return output.clamp(min=torch.finfo(output.dtype).tiny).log()


def looks_like_probabilities(output: Tensor) -> bool:
    output = output.reshape(len(output), -1)
    in_range = output.min() >= 0 and output.max() <= 1
    return bool(in_range and (output.shape[1] == 1 or (output.sum(1) - 1).abs().max() < 1e-2))


def explains(logits: Tensor | None, output: Tensor) -> bool:
    """Whether the output is just these logits as probabilities, or as the logarithms of those."""
    if logits is None or logits.dim() not in (1, 2) or len(logits) != len(output):
        return False
    output, shares = output.reshape(len(output), -1).float(), from_logits(logits).float().softmax(1)
    forms = [shares, logits.reshape(len(logits), -1).float().sigmoid()] if output.shape[1] > 1 else []
    forms += [shares[:, 1:]] if shares.shape[1] == 2 else []
    return any(
        form.shape == output.shape and torch.allclose(form, seen, atol=1e-5)
        for form in forms
        for seen in (output, output.exp())
    )
