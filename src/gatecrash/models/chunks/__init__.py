"""Exact forward passes over a large graph that never hold a message for every edge."""

import torch
from torch import Tensor

LEAST_CHUNKED_EDGES = 2**17


def is_large(edge_index: Tensor) -> bool:
    return edge_index.shape[1] >= LEAST_CHUNKED_EDGES


def wants_chunks(edge_index: Tensor) -> bool:
    return is_large(edge_index) and edge_index.is_cpu and not torch.is_grad_enabled()
