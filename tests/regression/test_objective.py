"""The closed forms against a dense N × N computation by GPyTorch and autograd."""

import pytest
import torch
from gpytorch.distributions import MultivariateNormal
from gpytorch.settings import fast_computations
from hypothesis import given
from hypothesis import strategies as st

from landaudit.lib.regression import objective
from landaudit.lib.regression.estimator import as_modules
from landaudit.lib.regression.objective import JITTER, Parameters, Solution


def synthetic(n_rows, n_pseudo, n_inputs, seed=0, n_problems=1):
    options = {"generator": torch.Generator().manual_seed(seed), "dtype": torch.float64}
    x = torch.randn(n_problems, n_rows, n_inputs, **options)
    y = x[:, :, 0].sin() + 0.3 * torch.randn(n_problems, n_rows, **options)
    parameters = Parameters(
        pseudo_inputs=torch.randn(n_problems, n_pseudo, n_inputs, **options),
        length_scales=(0.5 + torch.rand(n_problems, 1, n_inputs, **options)) * n_inputs**0.5,
        signal=0.5 + torch.rand(n_problems, 1, 1, **options),
        noise=0.05 + 0.2 * torch.rand(n_problems, 1, 1, **options),
    )
    return parameters, x, y


def dense(parameters, x, y):
    """−ln p a row, and the gradient of its sum, for one problem."""
    kernel, likelihood = as_modules(parameters)
    pseudo_inputs = parameters.pseudo_inputs[0].clone().requires_grad_()
    cross = kernel(x, pseudo_inputs).to_dense()
    own = (
        kernel(pseudo_inputs).to_dense()
        + JITTER * kernel.outputscale * torch.eye(len(pseudo_inputs)).double()
    )
    low_rank = cross @ torch.linalg.solve(own, cross.T)
    prior = MultivariateNormal(
        torch.zeros_like(y), low_rank + (kernel(x, diag=True) - low_rank.diag()).diag()
    )
    with fast_computations(False, False, False):
        loss = -likelihood(prior).log_prob(y)
    raw = [kernel.base_kernel.raw_lengthscale, kernel.raw_outputscale, likelihood.raw_noise]
    by_pseudo_inputs, *by_logarithms = torch.autograd.grad(loss, [pseudo_inputs, *raw])
    slopes = [slope / logarithm.exp() for slope, logarithm in zip(by_logarithms, raw, strict=True)]
    return loss.item() / len(y), [by_pseudo_inputs, *slopes]


def assert_matches_dense(parameters, x, y, *, dtype, tolerance, keep_chunks=True):
    cast = Parameters(*(part.to(dtype) for part in parameters))
    solution = Solution(cast, x.to(dtype), y.to(dtype), keep_chunks=keep_chunks)
    gradient = solution.gradient()
    for i in range(len(x)):
        value, slopes = dense(Parameters(*(part[i, None] for part in parameters)), x[i], y[i])
        assert solution.objective()[i].item() == pytest.approx(value, abs=tolerance)
        for ours, expected in zip(gradient, slopes, strict=True):
            assert (ours[i].flatten() - expected.flatten()).norm() <= tolerance * (1 + expected.norm())


@given(st.integers(1, 40), st.integers(1, 12), st.integers(1, 5), st.integers(0, 999), st.integers(1, 3))
def test_every_problem_of_a_batch_matches_the_dense_process(n_rows, n_pseudo, n_inputs, seed, n_problems):
    assert_matches_dense(
        *synthetic(n_rows, n_pseudo, n_inputs, seed, n_problems), dtype=torch.float64, tolerance=1e-6
    )


@pytest.mark.parametrize("kept_elements", [0, 300 * 256, 10**9])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-7), (torch.float32, 1e-3)])
def test_chunks_bands_and_float32_change_nothing(monkeypatch, kept_elements, dtype, tolerance):
    monkeypatch.setattr(objective, "_CHUNK_ROWS", 256)
    monkeypatch.setattr(objective, "_KEPT_ELEMENTS", kept_elements)
    assert_matches_dense(*synthetic(700, 300, 60), dtype=dtype, tolerance=tolerance)


def test_the_gradient_of_an_easier_problem_is_that_of_its_objective():
    parameters, x, y = synthetic(40, 8, 3)
    gradient = Solution(parameters, x, y, strictness=0.1).gradient()
    for name, part in parameters._asdict().items():
        step = 1e-6 * torch.rand(part.shape, generator=torch.Generator().manual_seed(0), dtype=part.dtype)
        up, down = (
            Solution(parameters._replace(**{name: part + s}), x, y, strictness=0.1).objective()
            for s in (step, -step)
        )
        slope = (getattr(gradient, name) * step).sum().item()
        assert slope == pytest.approx(40 * (up - down).item() / 2, rel=1e-4)
