"""The module is left alone, and whatever would make an answer wrong is refused."""

import copy
import pickle

import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.utils.data import DataLoader

import glmdiag as gd
from tests.torch.helper import (
    classes,
    cross_entropy,
    dataset,
    first_loss,
    frame,
    logistic,
    network,
    slope,
    twins,
)

untrained = pytest.mark.filterwarnings("ignore:The module is far from")


def state_of(module):
    return (
        [part.training for part in module.modules()],
        [len(part._forward_hooks) for part in module.modules()],
        [(id(p), p.requires_grad, None if p.grad is None else p.grad.tolist()) for p in module.parameters()],
        {name: value.tolist() for name, value in module.state_dict().items()},
        torch.get_rng_state().tolist(),
        (torch.backends.mha.get_fastpath_enabled(), torch.backends.cuda.flash_sdp_enabled()),
    )


@untrained
@pytest.mark.parametrize("curvature", ["hessian", "gauss_newton"])
def test_the_module_is_used_in_evaluation_mode_and_left_as_it_was(curvature):
    data, module = classes(), nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(), network()).double()
    cross_entropy(module, data.tensors).sum().backward()
    module[2][0].requires_grad_(False).eval()
    options = {"parameters": "2", "curvature": curvature, "damping": 2.0}
    expected = gd.from_torch(copy.deepcopy(module).eval(), cross_entropy, data, **options).influence()
    before = state_of(module)

    def loss(module, batch):
        torch.rand(1)
        return cross_entropy(module, batch)

    with torch.no_grad():
        fit = gd.from_torch(module, loss, data, **options)
        assert_allclose(fit.influence().on(first_loss(data)), expected.on(first_loss(data)), rtol=1e-12)
        fit.cooks_distance(cases=[0])
    with pytest.raises(ZeroDivisionError):
        fit.influence().on(lambda module: 1 / 0)
    assert state_of(module) == before


def test_inference_mode():
    (glm, fit), data = twins(), dataset(frame("binomial"))
    with torch.inference_mode():
        again = gd.from_torch(fit.module, logistic, data)
        assert_allclose(again.influence().on(slope), glm.influence().on("a"), atol=1e-6)


def test_a_module_away_from_its_minimum_is_flagged():
    _, fit = twins(lam=20.0)
    assert fit.status == "ok"
    for options in ({"lam": 0.0}, {"lam": 20.0, "penalised": "*"}):
        with pytest.warns(gd.ConvergenceWarning, match="far from a stationary point"):
            wrong = gd.from_torch(fit.module, logistic, dataset(frame("binomial")), **options)
        assert wrong.status == "not_converged" and "Warning" in repr(wrong)


def test_later_edits_are_noticed():
    _, fit = twins()
    fit.module.weight.data += 1e-9
    with pytest.raises(gd.GlmdiagError, match="has changed"):
        fit.influence().on(slope)
    _, fit = twins(parameters="weight")
    fit.module.bias.data += 0.1
    with pytest.raises(gd.DataError, match="were edited"):
        fit.influence().on(slope)


class Opaque(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return 2 * x

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context, gradient):
        return 2 * gradient


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda m, b: cross_entropy(m, b).mean(), "one loss per case"),
        (lambda m, b: m(b[0])[:, :1] - b[1], r"shape \(30, 30\)"),
        (lambda m, b: cross_entropy(m, b).tolist(), "not a list"),
        (lambda m, b: cross_entropy(m, b).detach(), "does not depend"),
        (lambda m, b: cross_entropy(m, b) / b[1], "NaN or infinite for the cases"),
        (lambda m, b: (0 * cross_entropy(m, b)).sqrt(), "gradient of the loss"),
        (lambda m, b: cross_entropy(m, b).half(), "float16"),
        (lambda m, b: cross_entropy(m, [nn.functional.dropout(b[0]), b[1]]), "must not be random"),
        (lambda m, b: cross_entropy(m, [b[0] - b[0].mean(0), b[1]]), "rest of its batch"),
        (lambda m, b: Opaque.apply(cross_entropy(m, b)), "differentiate this module twice"),
        (nn.CrossEntropyLoss(), "wrap the CrossEntropyLoss"),
        (None, "loss must be a function"),
    ],
)
def test_bad_losses(loss, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.from_torch(network(), loss, classes())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"module": len}, "torch.nn.Module"),
        ({"module": network().half()}, r"module\.float"),
        ({"module": network().requires_grad_(False)}, "No parameter is chosen"),
        ({"data": DataLoader(classes())}, r"\.dataset"),
        ({"data": classes().tensors}, "TensorDataset"),
        ({"data": []}, "no cases"),
        ({"data": [torch.ones(1), torch.ones(2)]}, "collate_fn="),
        ({"parameters": "0.wieght"}, "Did you mean '0.weight'"),
        ({"parameters": network()}, "not part of the module"),
        ({"lam": -1}, "lam="),
        ({"damping": -1}, "damping="),
        ({"batch_size": 0}, "batch_size="),
        ({"curvature": "gauss-newton"}, "Did you mean 'gauss_newton'"),
        ({"output_layer": "2"}, "applies only"),
        ({"output_layer": "9", "curvature": "gauss_newton"}, "not the name of a submodule"),
        ({"labels": [1, 2]}, "each of the 30 cases"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.from_torch(**{"module": network(), "loss": cross_entropy, "data": classes(), **options})


def test_a_gradient_hook_is_refused():
    module = network()
    module[0].weight.register_hook(lambda gradient: gradient.clamp(-1, 1))
    with pytest.raises(gd.UnsupportedError, match="gradient hook"):
        gd.from_torch(module, cross_entropy, classes())


@pytest.mark.parametrize(
    ("h", "message"),
    [
        (None, "h is required"),
        ("weight", "function of the module"),
        (gd.targets.t_statistic("a"), "no standard errors"),
        (lambda m: m.weight, r"shape \(1, 3\)"),
        (lambda m: m.bias.item(), "not a float"),
        (lambda m: m.bias.detach(), "does not depend"),
        (lambda m: m.bias / 0, "must be finite"),
    ],
)
def test_bad_targets(h, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        twins()[1].influence().on(h)


def test_bad_retraining():
    _, fit = twins()
    with pytest.raises(gd.GlmdiagError, match="original module"):
        fit.most_influential_subset(0.1, slope, retrain=lambda module, data: fit.module)
    with pytest.raises(gd.GlmdiagError, match="returned a float"):
        fit.most_influential_subset(0.1, slope, retrain=lambda module, data: 0.5)
    with pytest.warns(gd.ConvergenceWarning, match="retrained module is far"):
        assert fit.most_influential_subset(0.1, slope, retrain=lambda module, data: None).change == 0


@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.case_influence_graph(),
        lambda fit: fit.case_weight_path("r0"),
        lambda fit: fit.leave_one_out(),
        lambda fit: fit.leave_out(None),
        lambda fit: fit.refit(drop="r0"),
        lambda fit: fit.predict(),
        lambda fit: fit.influence(exact=True),
        lambda fit: fit.influence().function,
        lambda fit: fit.cooks_distance(measure="margin"),
        lambda fit: fit.most_influential_subset(0.1, slope, method="search"),
    ],
)
def test_what_is_not_offered_says_why(ask):
    with pytest.raises(gd.UnsupportedError, match=r"needs .+, which this fit lacks\. .+"):
        ask(twins()[1])


def test_results_show_themselves_and_do_not_pickle():
    glm, fit = twins()
    for result in (fit, fit.influence(), fit.most_influential_subset(0.1, slope)):
        assert "65" in repr(result) and "65" in result._repr_html_()
        assert copy.deepcopy(result) is result
        with pytest.raises(gd.UnsupportedError, match="holds a torch module"):
            pickle.dumps(result)
    assert fit.summary(slope, top=1).blocks[2].frame.index[0] == glm.influence().on("a").abs().idxmax()
    assert fit.summary(top=1).blocks[2].frame.index[0] == glm.residuals("deviance").abs().idxmax()
    assert fit.influence().plot(slope).get_ylabel() == "Influence on slope"
    assert list(fit.influence().to_frame()) == ["loss", "cooks_distance"]


def test_unconverged_self_influence_warns_once():
    with pytest.warns(gd.ConvergenceWarning, match="2 of 2 solves") as caught:
        found = twins()[1].cooks_distance(cases=["r0", "r1"], solver=gd.solvers.Arnoldi(rank=2))
    assert len(caught) == 1 and not found.attrs["converged"]
