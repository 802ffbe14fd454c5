"""What the names on the command line stand for."""

import importlib.util
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import jaxreg
from jaxreg import losses
from jaxreg.cli.arguments import split_numbers
from jaxreg.runtime.precision import full_precision
from jaxreg.solving.task import Task

if TYPE_CHECKING:  # `fit` has no need to import these
    from jaxreg.comparison.contest import Entrant
    from jaxreg.suite import Case

LOSSES = {name.replace("_", "-"): loss for name, loss in losses.BUILT_IN.items()}

#: Each is built from a function that gives a safe gradient step, which only some need.
OPTIMIZERS: dict[str, Callable[[Callable[[], float]], "Entrant"]] = {
    "default": lambda step: None,
    "fixed-step": lambda step: jaxreg.GradientDescent(step()),
    "exact-search": lambda step: jaxreg.GradientDescent(jaxreg.Exact()),
    "armijo": lambda step: jaxreg.GradientDescent(jaxreg.Armijo()),
    "wolfe": lambda step: jaxreg.GradientDescent(jaxreg.Wolfe()),
    "heavy-ball": lambda step: jaxreg.HeavyBall(step()),
    "nesterov": lambda step: jaxreg.Nesterov(),
    "barzilai-borwein": lambda step: jaxreg.BarzilaiBorwein(),
    "cg": lambda step: jaxreg.ConjugateGradient(),
    "bfgs": lambda step: jaxreg.BFGS(),
    "lbfgs": lambda step: jaxreg.LBFGS(),
    "newton": lambda step: jaxreg.Newton(),
    "newton-cg": lambda step: jaxreg.NewtonCG(),
    "trust-region": lambda step: jaxreg.TrustRegion(),
    "gauss-newton": lambda step: jaxreg.GaussNewton(),
    "levenberg-marquardt": lambda step: jaxreg.LevenbergMarquardt(),
    "fista": lambda step: jaxreg.FISTA(),
    "proximal-newton": lambda step: jaxreg.ProximalNewton(),
    "sgd": lambda step: jaxreg.SGD(step() / 4),
    "svrg": lambda step: jaxreg.SVRG(step() / 2),
    "adam": lambda step: _adam(1e-2),
}
#: Those that have a step size to tune, as multiples of the safe one.
_TUNABLE = {
    "fixed-step": "GradientDescent",
    "heavy-ball": "HeavyBall",
    "sgd": "SGD",
    "svrg": "SVRG",
}
_MULTIPLES = 2.0 ** np.arange(-5, 8)
_ADAM_RATES = np.geomspace(1e-4, 10, 11)


def tuned(name: str, safe_step: Callable[[], float]) -> "Entrant | jaxreg.Tuned":
    """`optimizer`, with any step size left to a sweep."""
    key = name.lower().replace("_", "-")
    if key in _TUNABLE:
        return jaxreg.Tuned(getattr(jaxreg, _TUNABLE[key]), safe_step() * _MULTIPLES)
    return jaxreg.Tuned(_adam, _ADAM_RATES) if key == "adam" else optimizer(name, safe_step)


def _adam(rate: float) -> "jaxreg.Optax":
    import optax  # slow to import

    return jaxreg.Optax(optax.adam, learning_rate=rate)


def optimizer(name: str, safe_step: Callable[[], float]) -> "Entrant":
    if name.lower().startswith("scipy:"):
        return jaxreg.SciPy(name.partition(":")[2])
    if names_a_file(name):
        found = from_file(name)
        if not isinstance(found, jaxreg.Optimizer):
            raise TypeError(f"{name} must be an optimizer object, such as jaxreg.LBFGS(memory=5).")
        return found
    others = ["scipy:METHOD", "file.py:name"]
    return OPTIMIZERS[_known("optimizer", name, OPTIMIZERS, others)](safe_step)


def loss(name: str) -> Any:
    if names_a_file(name):
        return from_file(name)
    name, _, setting = name.partition(":")
    found = LOSSES[_known("loss", name, LOSSES, ["file.py:function"])]
    if not isinstance(found, losses.Loss):
        return found(*split_numbers(f"The setting of {name}", setting) if setting else ())
    if setting:
        raise ValueError(f"The {name} loss has no setting.")
    return found


def safe_step(f: Any, x0: Any = None, args: tuple[Any, ...] = ()) -> float:
    """One over the largest curvature at the start, where the built-in losses curve most."""
    if isinstance(f, jaxreg.Problem):
        hessian = f.hessian(f.default_start() if x0 is None else x0)
    else:
        with full_precision():
            task = Task.of(f, x0, args, None)
            hessian = task.smooth.hessian(task.start)
    largest = np.abs(np.linalg.eigvalsh(hessian)).max() if np.isfinite(hessian).all() else 0
    if not largest:
        raise ValueError(
            "No curvature at the start to set a fixed step by; choose optimizers that search."
        )
    return float(1 / largest)


def case(name: str, x0: list[float] | None) -> "Case":
    if names_a_file(name):
        found = jaxreg.suite.Case(name, from_file(name))
        if x0 is None and not isinstance(found.f, jaxreg.Problem):
            raise ValueError(f"{name} needs a start, as in --x0 1,2.")
    else:
        cases = {case.name: case for case in jaxreg.suite.standard()}
        found = cases[_known("problem", name, cases, ["suite", "file.py:function"])]
        if x0 is not None and found.x0 is not None and len(x0) != len(found.x0):
            raise ValueError(f"--x0 must have {len(found.x0)} numbers for {name}, not {len(x0)}.")
    return found if x0 is None else found._replace(x0=x0)


def names_a_file(name: str) -> bool:
    return ".py:" in name


def run_file(path: Path) -> Any:
    """The module that a Python file makes. This runs it, as the user has asked."""
    specification = importlib.util.spec_from_file_location(f"user_{path.stem}", path)
    assert specification is not None
    assert specification.loader is not None
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    try:
        specification.loader.exec_module(module)
    except Exception as error:
        raise ValueError(f"{path} failed to run: {type(error).__name__}: {error}") from None
    return module


def from_file(reference: str, run: Callable[[Path], Any] = run_file) -> Any:
    """The object that `file.py:name` names."""
    path, _, name = reference.rpartition(":")
    if not Path(path).is_file():
        raise ValueError(f"{path}: no such file.")
    module = run(Path(path))
    if not hasattr(module, name):
        raise ValueError(f"{path} defines no {name!r}.")
    return getattr(module, name)


def _known(kind: str, name: str, names: Iterable[str], others: list[str]) -> str:
    key = name.lower().replace("_", "-")
    if key not in names:
        raise ValueError(f"Unknown {kind} {name!r}. Choose from: {', '.join([*names, *others])}.")
    return key
