import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from gatecrash.core.sparse import Pattern, SparseMatrix


@given(seed=st.integers(0, 10**6), entries=st.integers(0, 30))
def test_the_product_and_both_gradients_equal_the_dense_ones(seed, entries):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(5, size=entries), rng.integers(4, size=entries)
    values, dense, weights = (torch.tensor(rng.normal(size=s), requires_grad=True) for s in (entries, (4, 3), (5, 3)))
    matrix = dense.new_zeros(5, 4).index_put((torch.tensor(rows), torch.tensor(columns)), values, accumulate=True)
    products = SparseMatrix(Pattern(rows, columns, (5, 4)), values) @ dense, matrix @ dense
    torch.testing.assert_close(*products)
    torch.testing.assert_close(*(torch.autograd.grad((p * weights).sum(), [values, dense]) for p in products))
