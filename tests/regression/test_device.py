"""The path that a GPU would take, on a stand-in: CPU arithmetic in tensors that claim another device."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from landaudit.lib import SparseGP
from landaudit.lib.regression import problem
from landaudit.lib.regression.fit import Recipe, fit_posteriors
from landaudit.lib.regression.problem import choose_device
from landaudit.lib.regression.recurrent import Inputs, respond, train

ELSEWHERE = torch.device("meta")
aten = torch.ops.aten


class Remote(torch.Tensor):
    """Like a GPU's tensor, it refuses `.numpy()`."""

    @torch.inference_mode(False)
    def __new__(cls, values):
        layout = {"strides": values.stride(), "dtype": values.dtype, "device": ELSEWHERE}
        remote = torch.Tensor._make_wrapper_subclass(cls, values.shape, **layout)
        remote.values_here = values
        return remote

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise AssertionError(f"{operation} ran on the device after the fit")


class OtherDevice(TorchDispatchMode):
    """As CUDA does, it lets only scalars, indices and copies come from the CPU."""

    n_operations = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        is_remote = any(isinstance(tensor, Remote) for tensor in tensors)
        if is_remote and operation.overloadpacket not in (aten.index, aten.copy_):
            assert all(isinstance(t, Remote) or t.dim() == 0 for t in tensors), f"{operation} mixes devices"
        self.n_operations += is_remote
        args, kwargs = tree_map_only(Remote, lambda remote: remote.values_here, (args, kwargs or {}))
        if kwargs.get("device") is not None:
            is_remote, kwargs["device"] = kwargs["device"] == ELSEWHERE, torch.device("cpu")
        elif any(isinstance(argument, torch.device) for argument in args):
            is_remote = any(argument == ELSEWHERE for argument in args if isinstance(argument, torch.device))
            args = tree_map_only(torch.device, lambda _: torch.device("cpu"), args)
        result = operation(*args, **kwargs)
        return tree_map_only(torch.Tensor, Remote, result) if is_remote else result


GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(300, 3))
Y = np.sin(X[:, 0]) + 0.1 * GENERATOR.normal(size=300)


def test_the_stand_in_notices_a_tensor_left_behind():
    with OtherDevice(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(2).to(ELSEWHERE) + torch.ones(2)


@pytest.mark.parametrize("tolerance", [None, pytest.param(0.5, marks=pytest.mark.long)])
def test_the_estimator_fits_on_the_device_and_predicts_without_it(tolerance):
    with OtherDevice() as device:
        model = SparseGP(140, tolerance=tolerance, device="meta").fit(X, Y)
    expected = SparseGP(140, tolerance=tolerance, device="cpu").fit(X, Y)
    assert device.n_operations > 1000
    np.testing.assert_allclose(model.predict(X, True), expected.predict(X, True), atol=0.02)


def test_many_small_fits_run_on_the_device():
    problems, recipe = [(X, Y), (X[:200], Y[:200])], Recipe(n_steps=3)
    with OtherDevice() as device:
        posteriors = fit_posteriors(problems, recipe, 0, "meta")
    assert device.n_operations > 100
    for posterior, expected in zip(posteriors, fit_posteriors(problems, recipe, 0), strict=True):
        np.testing.assert_allclose(posterior.predict(X), expected.predict(X), atol=1e-3)


def test_auto_takes_a_gpu_only_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(problem, "_load_linear_algebra", lambda device: None)
    assert choose_device("auto").type == "cuda"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(ValueError, match="no CUDA GPU"):
        choose_device("cuda")


def test_the_recurrent_network_trains_and_predicts_on_the_device():
    days = GENERATOR.normal(size=(12, 6, 3))
    steps, constants, windows = days[:, 2:, None], GENERATOR.normal(size=(12, 2)), np.arange(12)

    def outputs(device):
        inputs = Inputs.on(device, days, steps, constants)
        return respond(train(inputs, steps[..., 0], 2, 0.05, seed=0), inputs, windows)

    with OtherDevice() as device:
        found = outputs("meta")
    assert device.n_operations > 100
    np.testing.assert_allclose(found[..., 0], outputs("cpu")[..., 0], atol=0.1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_threads_may_begin_to_use_a_real_gpu_together():
    with ThreadPoolExecutor(16) as pool:
        fits = list(pool.map(lambda _: fit_posteriors([(X, Y)], Recipe(), 0, "cuda")[0], range(16)))
    for posterior in fits:
        assert np.std(posterior.predict(X) - np.sin(X[:, 0])) < 0.15
