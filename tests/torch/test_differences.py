"""Curvature that torch would count as zero is refused, and honest modules are not."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.utils.data import TensorDataset

import glmdiag as gd
from tests.torch.helper import Explicit, classes, cross_entropy, first_loss, network

pytestmark = pytest.mark.filterwarnings("ignore:The module is far from")
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])


def custom(function, slope, *, saves_the_slope=True):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(slope(x) if saves_the_slope else x)
            return function(x)

        @staticmethod
        def backward(context, gradient):
            (saved,) = context.saved_tensors
            return gradient * (saved if saves_the_slope else slope(saved))

    return Custom.apply


def tanh(**options):
    layer = nn.Identity()
    layer.forward = custom(torch.tanh, lambda x: 1 - x.tanh() ** 2, **options)
    return layer


def regression(dtype, activation, seed=0, width=16, scale=1.0):
    torch.manual_seed(seed)
    layers = [nn.Linear(3, width), activation, nn.Dropout(), nn.Linear(width, width), activation]
    x = scale * torch.randn(40, 3, dtype=dtype)
    x[0] = 0
    return nn.Sequential(*layers, nn.Linear(width, 1)).to(dtype), TensorDataset(x, x[:, 0] + x[:, 1] ** 3)


def of_residual(function):
    return lambda module, batch: function(module(batch[0])[:, 0] - batch[1])


def huber(r):
    return nn.functional.huber_loss(r, torch.zeros_like(r), reduction="none")


SQUARE = custom(torch.square, lambda r: 2 * r)
FLAT = {
    "all of it": SQUARE,
    "a part": lambda r: r**2 + SQUARE(r) / 4,
    "straight at the largest losses": custom(huber, lambda r: r.clamp(-1, 1)),
    "detached": lambda r: r * r.detach(),
}


@DTYPES
@pytest.mark.parametrize("curvature", ["hessian", "gauss_newton"])
@pytest.mark.parametrize("activation", [nn.Tanh(), nn.ReLU()], ids=str)
@pytest.mark.parametrize("name", FLAT)
def test_a_loss_that_hides_its_curvature(name, activation, curvature, dtype):
    module, data = regression(dtype, activation)
    before = [(each.data_ptr(), each._version, each.tolist()) for each in module.parameters()]
    with pytest.raises(gd.UnsupportedError, match=r"second derivative of loss is off.*saved inputs"):
        gd.from_torch(module, of_residual(FLAT[name]), data, curvature=curvature, damping=1.0)
    assert [(each.data_ptr(), each._version, each.tolist()) for each in module.parameters()] == before


def test_a_layer_that_hides_its_curvature_matters_only_to_the_hessian():
    module, data = network(), classes()
    explicit = Explicit(module, data)

    def influence(curvature):
        fit = gd.from_torch(module, cross_entropy, data, curvature=curvature, damping=2.0)
        return fit.influence(solver="direct").on(first_loss(data))

    module[1] = tanh()
    assert_allclose(influence("gauss_newton"), explicit.on_first_loss(explicit.gauss_newton, 2), atol=1e-8)
    with pytest.raises(gd.UnsupportedError, match="second derivative of loss is off"):
        influence("hessian")
    module[1] = tanh(saves_the_slope=False)  # the fix that the error gives
    assert_allclose(influence("hessian"), explicit.on_first_loss(explicit.hessian, 2), atol=1e-8)


@DTYPES
@pytest.mark.parametrize("activation", [nn.ReLU(), nn.Hardtanh(), nn.GELU()], ids=str)
@pytest.mark.parametrize(("width", "scale"), [(4, 1.0), (300, 1.0), (30, 100.0), (30, 1e-3)])
def test_kinks_rounding_and_dropout_raise_no_alarm(width, scale, activation, dtype):
    for seed, function in enumerate([torch.square, torch.abs, huber, nn.functional.softplus]):
        module, data = regression(dtype, activation, seed, width, scale)
        module[0].bias.data.zero_()  # which puts case 0 on every kink
        assert np.isfinite(gd.from_torch(module, of_residual(function), data).stationarity)


def test_labels_are_copied():
    data, labels = classes(), np.arange(30) + 100
    fit = gd.from_torch(network(), cross_entropy, data, damping=2.0, labels=labels)
    labels[:] = 0
    assert fit.influence().on(first_loss(data)).index.tolist() == list(range(100, 130))
