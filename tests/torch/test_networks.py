import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import TensorDataset

import glmdiag as gd
from tests.torch.helper import Explicit, classes, cross_entropy, first_loss, network, train

untrained = pytest.mark.filterwarnings("ignore:The module is far from")


def test_a_trained_network_against_its_explicit_hessian_and_retraining():
    data, lam = classes(), 0.5
    module = train(network(), data, lam)
    fit = gd.from_torch(module, cross_entropy, data, lam, penalised="*", batch_size=16)
    explicit = Explicit(module, data)
    expected = explicit.on_first_loss(explicit.hessian, lam / 30)
    assert_allclose(fit.influence().on(first_loss(data)), expected, atol=1e-7)
    g, H = explicit.gradients, 30 * explicit.hessian + lam * np.eye(27)
    assert_allclose(fit.cooks_distance(), np.sum(g.T * np.linalg.solve(H, g.T), axis=0) / 27, rtol=1e-7)

    before = [p.detach().clone() for p in module.parameters()]
    subset = fit.most_influential_subset(h=first_loss(data), size=1, retrain=lambda m, d: train(m, d, lam))
    assert subset.change > 0 and subset.refit.nobs == 29
    assert all(map(torch.equal, before, module.parameters()))


@untrained
@pytest.mark.parametrize("names", [None, ["0.weight", "2.bias"]])
@pytest.mark.parametrize("curvature", ["hessian", "gauss_newton"])
def test_damped_curvature_of_chosen_parameters(curvature, names):
    data, module = classes(), network()
    fit = gd.from_torch(module, cross_entropy, data, parameters=names, curvature=curvature, damping=1.0)
    explicit = Explicit(module, data, names)
    expected = explicit.on_first_loss(getattr(explicit, curvature), 1.0)
    assert_allclose(fit.influence().on(first_loss(data)), expected, atol=1e-8)


@untrained
@pytest.mark.parametrize("solver", ["cg", "direct", "arnoldi", "sgd", "svrg", "accelerated_svrg"])
def test_negative_curvature_says_what_to_set(solver):
    data, module = classes(), network()
    assert np.linalg.eigvalsh(Explicit(module, data).hessian)[0] < -0.01
    with pytest.raises(gd.FitError, match=r'curvature="gauss_newton".*damping='):
        gd.from_torch(module, cross_entropy, data).influence(solver=solver).on(first_loss(data))


@untrained
def test_gauss_newton_asks_for_the_logits_when_the_output_will_not_do():
    data, inner = classes(), network()
    module, options = nn.Sequential(inner, nn.LogSoftmax(1)), {"curvature": "gauss_newton", "damping": 0.1}

    def loss(module, batch):
        return nn.functional.nll_loss(module(batch[0]), batch[1], reduction="none")

    refused = {
        "linear or not convex": loss,
        "never calls it": lambda module, batch: cross_entropy(module[0], batch),
        "another way": lambda module, batch: cross_entropy(module, batch) + inner[0](batch[0]).sum(1),
    }
    for why, bad in refused.items():
        with pytest.raises(gd.UnsupportedError, match=f"{why}.*output_layer="):
            gd.from_torch(module, bad, data, **options)
    found = gd.from_torch(module, loss, data, output_layer="0.2", **options).influence().on(first_loss(data))
    explicit = Explicit(inner, data)
    assert_allclose(found, explicit.on_first_loss(explicit.gauss_newton, 0.1), atol=1e-8)


class Transformer(nn.Module):
    """Predicts the next token, with tied input and output embeddings."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(5, 4), nn.Linear(4, 5, bias=False)
        self.head.weight = self.embedding.weight
        self.block = nn.TransformerEncoderLayer(4, 2, 4, dropout=0.3, activation="gelu", batch_first=True)

    def forward(self, tokens):
        return self.head(self.block(self.embedding(tokens))[:, -1])


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(5, 2), nn.LSTM(2, 5, batch_first=True)

    def forward(self, tokens):
        return self.lstm(self.embedding(tokens))[0][:, -1]


def sequences(n=24):
    tokens = torch.randint(5, (n, 4), generator=torch.Generator().manual_seed(0))
    return TensorDataset(tokens[:, :3], tokens[:, 3])


@pytest.fixture(scope="module")
def transformer():
    torch.manual_seed(0)
    module = Transformer().double().eval()
    module.block.training = True  # keeps the reference off the fused path; the dropout layers stay off
    with sdpa_kernel(SDPBackend.MATH):
        explicit = Explicit(module, sequences())
    return module.train(), explicit


@untrained
@pytest.mark.parametrize(
    ("solver", "error"),
    [
        ("cg", 1e-8),
        ("arnoldi", 1e-8),
        (gd.solvers.SGD(batch_size=12, tol=0.05), 0.05),
        (gd.solvers.SVRG(batch_size=12, tol=1e-4), 1e-3),
        (gd.solvers.AcceleratedSVRG(batch_size=12, tol=1e-4), 1e-3),
    ],
)
def test_a_transformer_runs_every_iterative_solver(transformer, solver, error):
    (module, explicit), data = transformer, sequences()
    fit = gd.from_torch(module, cross_entropy, data, curvature="gauss_newton", damping=3.0)
    found, expected = (
        fit.influence(solver=solver).on(first_loss(data)),
        explicit.on_first_loss(explicit.gauss_newton, 3.0),
    )
    assert found.attrs["converged"]
    assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)


@untrained
def test_a_transformers_hessian_counts_a_tied_weight_once(transformer):
    (module, explicit), data = transformer, sequences()
    fit = gd.from_torch(module, cross_entropy, data, damping=50.0)
    assert_allclose(
        fit.influence().on(first_loss(data)), explicit.on_first_loss(explicit.hessian, 50.0), atol=1e-8
    )
    tied = gd.from_torch(module, cross_entropy, data, parameters=["head", module.embedding])
    assert (
        tied.params["embedding.weight"].tolist()
        == module.head.weight.ravel().tolist()
        == tied.params.tolist()
    )


@untrained
def test_a_fused_recurrent_layer_agrees_with_double_precision():
    torch.manual_seed(0)
    module, data = Recurrent(), sequences()
    single = gd.from_torch(module, cross_entropy, data, damping=0.5).influence().on(first_loss(data))
    double = gd.from_torch(module.double(), cross_entropy, data, damping=0.5).influence().on(first_loss(data))
    assert_allclose(single, double, atol=1e-3 * double.abs().max())


@untrained
def test_a_million_parameters_need_no_matrix():
    torch.manual_seed(0)
    module, x = nn.Linear(1000, 1000, bias=False), torch.eye(4, 1000)

    def loss(module, batch):
        return module(batch).square().sum(1) / 2

    found = gd.from_torch(module, loss, list(x), damping=0.75).influence().on(lambda m: m.weight[0].sum())
    assert_allclose(found, -module.weight[0, :4].detach(), rtol=1e-3)  # H is 1 in the directions that matter
