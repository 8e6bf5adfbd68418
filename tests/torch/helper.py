"""Small modules, and their derivatives written out in full by torch.func."""

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.func import functional_call, grad, jacrev
from torch.utils.data import TensorDataset

import glmdiag as gd

FORMULA = "y ~ a + b + c"


def squared(module, batch):
    return (module(batch[0]).squeeze() - batch[1]) ** 2 / 2


def logistic(module, batch):
    return nn.functional.binary_cross_entropy_with_logits(
        module(batch[0]).squeeze(), batch[1], reduction="none"
    )


def cross_entropy(module, batch):
    return nn.functional.cross_entropy(module(batch[0]), batch[1], reduction="none")


LOSSES = {"gaussian": squared, "binomial": logistic}


def frame(family, n=65, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"), index=[f"r{i}" for i in range(n)])
    y = 0.8 + data["a"] - data["b"] / 2 + rng.logistic(size=n)
    return data.assign(y=y if family == "gaussian" else (y > 0).astype(float))


def dataset(data):
    return TensorDataset(torch.tensor(data[list("abc")].to_numpy()), torch.tensor(data["y"].to_numpy()))


def linear_module(glm):
    module = nn.Linear(3, 1).double()
    params = torch.tensor(glm.params.to_numpy())
    module.load_state_dict({"weight": params[None, 1:], "bias": params[:1]})
    return module


def twins(family="binomial", lam=0.0, **options):
    """One fit as a GLM and as a module."""
    data = frame(family)
    glm = gd.glm(FORMULA, data, family, lam=lam)
    return glm, gd.from_torch(
        linear_module(glm), LOSSES[family], dataset(data), lam, labels=data.index, **options
    )


def slope(module):
    return module.weight[0, 0]


def classes(n=30, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(n, 2, generator=generator, dtype=torch.float64)
    return TensorDataset(x, torch.randint(3, (n,), generator=generator))


def network(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 3)).double()


def train(module, data, lam):
    """Minimise the summed cross-entropy, with every parameter penalised."""
    batch = torch.utils.data.default_collate(list(data))
    optimiser = torch.optim.LBFGS(
        module.parameters(),
        max_iter=500,
        tolerance_grad=1e-9,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    def objective():
        optimiser.zero_grad()
        value = cross_entropy(module, batch).sum() + lam / 2 * sum(
            p.square().sum() for p in module.parameters()
        )
        value.backward()
        return value

    optimiser.step(objective)
    return module


class Explicit:
    """Per-case gradients and mean curvature matrices of a classifier under cross-entropy."""

    def __init__(self, module, data, names=None):
        named = {k: p.detach() for k, p in module.named_parameters() if names is None or k in names}
        flat = torch.cat([p.ravel() for p in named.values()])
        x, y = data.tensors

        def logits(b):
            parts = b.split([p.numel() for p in named.values()])
            return functional_call(
                module, {k: v.view_as(named[k]) for k, v in zip(named, parts, strict=True)}, x
            )

        def losses(b):
            return nn.functional.cross_entropy(logits(b), y, reduction="none")

        self.gradients = jacrev(losses)(flat).detach().numpy()
        # By differences, because jacrev of jacrev gives a wrong Hessian through a layer norm.
        mean_gradient, steps = grad(lambda b: losses(b).mean()), 1e-6 * torch.eye(len(flat), dtype=flat.dtype)
        rises = [mean_gradient(flat + step) - mean_gradient(flat - step) for step in steps]
        self.hessian = torch.stack(rises).detach().numpy() / 2e-6
        J, p = jacrev(logits)(flat), logits(flat).softmax(1)
        inner = torch.diag_embed(p) - p[:, :, None] * p[:, None]
        self.gauss_newton = (torch.einsum("nap,nab,nbq->pq", J, inner, J) / len(y)).detach().numpy()

    def on_first_loss(self, matrix, ridge):
        """Each case's influence on the loss of case 0."""
        return -self.gradients @ np.linalg.solve(matrix + ridge * np.eye(len(matrix)), self.gradients[0])


def first_loss(data):
    return gd.targets.test_loss([data[0]])
