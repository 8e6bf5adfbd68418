"""Influence for PyTorch modules. This file does not import torch; every other one in the folder may."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from glmdiag._checks import number, one_of, whole_number
from glmdiag._work import Work
from glmdiag.errors import GlmdiagError

if TYPE_CHECKING:
    from glmdiag.adapters.torch.result import TorchResult


def from_torch(
    module: Any,
    loss: Callable[[Any, Any], Any],
    data: Any,
    lam: float = 0.0,
    *,
    parameters: Any = None,
    penalised: Any = None,
    curvature: str = "hessian",
    damping: float = 0.0,
    output_layer: str | None = None,
    batch_size: int = 64,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    labels: Any = None,
    retrain: Callable[[Any, Any], Any] | None = None,
    progress: bool | None = None,
) -> "TorchResult":
    """Ask which training cases a trained PyTorch module rests on. It needs the extra ``glmdiag[torch]``.

    The module is taken to minimise ``sum_i loss_i(b) + lam/2 |b|^2`` over the chosen parameters b. Case i's
    influence on a target h is ``-grad h' H^-1 grad loss_i``, where H is the mean curvature, as in Fisher et
    al. R has no counterpart. The module runs on its own device, in evaluation mode, and is left as it was.

    Parameters
    ----------
    module : torch.nn.Module
        The trained module. It is not copied, so do not change it while the result is in use.
    loss : callable
        ``loss(module, batch)`` gives a tensor with one loss per case, and no penalty.
    data : torch.utils.data.Dataset or list
        The training cases.
    lam : float, default 0
        The ridge penalty on the summed loss: n times the weight decay of a mean loss.
    parameters : str, submodule, parameter or list of them, optional
        The parameters that count; the rest are held fixed. A name may be a submodule's, or hold ``*``. By
        default, those with ``requires_grad=True``.
    penalised : str, submodule, parameter or list of them, optional
        Which of those `lam` applies to; ``"*"`` is all. By default, all but the intercepts: those with
        "bias" in the last part of their name.
    curvature : {"hessian", "gauss_newton"}
        The Hessian, or ``J' (d2 loss / dz2) J``, J being the Jacobian of the output z. The second is never
        indefinite for a loss that is convex in z.
    damping : float, default 0
        This multiple of the identity is added to the mean curvature. It is no part of the objective.
    output_layer : str, optional
        For Gauss-Newton, the name of the submodule whose output is z. By default, the module itself.
    batch_size : int, default 64
        The most cases that go through the module at once. It changes memory and speed, not the answers.
    collate_fn : callable, optional
        Makes a batch from a list of cases, as for a ``DataLoader``.
    labels : array_like, optional
        A label for each case, to index the output; 0 to n - 1 by default.
    retrain : callable, optional
        ``retrain(module, data)`` gets a copy of the module and the cases that remain, and trains the copy or
        returns another module. With it, a subset's effect is verified, and not only predicted.
    progress : bool, optional
        Whether to show progress bars; by default one appears after two seconds.

    Returns
    -------
    TorchResult
        It has `influence`, `cooks_distance`, `most_influential_subset` and `summary`.

    Warns
    -----
    ConvergenceWarning
        If the module is far from a stationary point of that objective.

    Examples
    --------
    >>> import torch
    >>> x, y = torch.tensor([[0.0], [1.0], [2.0], [3.0]]), torch.tensor([1.0, -1.0, -1.0, 1.0])
    >>> line = torch.nn.Linear(1, 1)
    >>> line.weight.data[:], line.bias.data[:] = 0, 0  # the least-squares line
    >>> def loss(module, batch):
    ...     return (module(batch[0])[:, 0] - batch[1]) ** 2 / 2
    >>> fit = gd.from_torch(line, loss, torch.utils.data.TensorDataset(x, y))
    >>> fit.influence().on(lambda module: module.weight).round(2).tolist()
    [-1.2, 0.4, -0.4, 1.2]
    """
    _require_module(module)
    from glmdiag.adapters.torch.cases import Cases, checked_dataset
    from glmdiag.adapters.torch.labels import DatasetIndex
    from glmdiag.adapters.torch.model import Settings, TorchModel
    from glmdiag.adapters.torch.parameters import Parameters
    from glmdiag.adapters.torch.result import TorchResult

    for argument, function in {"loss": loss, "collate_fn": collate_fn, "retrain": retrain}.items():
        if not callable(function) and (function is not None or argument == "loss"):
            raise GlmdiagError(f"{argument} must be a function, not a {type(function).__name__}.")
    if type(loss).__module__ == "torch.nn.modules.loss":
        raise GlmdiagError(
            f"loss is called as loss(module, batch), so wrap the {type(loss).__name__}: "
            'lambda module, batch: criterion(module(batch[0]), batch[1]), with reduction="none".'
        )
    one_of("curvature", curvature, ("hessian", "gauss_newton"))
    if output_layer is not None and curvature == "hessian":
        raise GlmdiagError('output_layer= applies only with curvature="gauss_newton".')
    settings = Settings(number("lam", lam, 0), number("damping", damping, 0), curvature, output_layer)
    cases = Cases(checked_dataset(data, "data"), loss, whole_number("batch_size", batch_size), collate_fn)
    index = DatasetIndex.of(cases.data, labels)
    model = TorchModel(
        module, Parameters(module, parameters, penalised), cases, settings, Work(None, progress)
    )
    model.warn_unless_stationary("The module")
    return TorchResult(model, index, retrain)


def _require_module(module: Any) -> None:
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(
            'gd.from_torch needs PyTorch. Install it with: pip install "glmdiag[torch]"', name="torch"
        ) from None
    if not isinstance(module, torch.nn.Module):
        raise GlmdiagError(f"module must be a torch.nn.Module, not a {type(module).__name__}.")
