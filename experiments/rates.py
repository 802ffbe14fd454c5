"""Convergence rates against theory.

python -m experiments.rates [--out FOLDER]
"""

import numpy as np

import jaxreg
from experiments.report import describe_setup, markdown_table, output_folder
from jaxreg.figures import finished, new_figure

CONDITIONS = np.array([1e2, 1e3, 1e4])
ACCURACY = 1e-10

# Each method for eigenvalues from 1 to κ, and the power of κ that its steps should grow with.
METHODS = {
    "fixed step": (lambda k: jaxreg.GradientDescent(2 / (1 + k)), 1),
    "exact search": (lambda k: jaxreg.GradientDescent(jaxreg.Exact()), 1),
    "heavy ball": (
        lambda k: jaxreg.HeavyBall(4 / (1 + k**0.5) ** 2, (1 - 2 / (1 + k**0.5)) ** 2),
        0.5,
    ),
    "Nesterov with restart": (lambda k: jaxreg.Nesterov(1 / k), 0.5),
    "Newton": (lambda k: jaxreg.Newton(), 0),
}


def steps_needed(condition: float) -> list[float]:
    case = jaxreg.suite.quadratic(condition)
    optimizers = {name: build(condition) for name, (build, _) in METHODS.items()}
    runs = jaxreg.compare(case.f, optimizers, x0=case.x0, args=case.args)
    return list(runs.cost_to(ACCURACY, "steps").values())


def newton_errors() -> np.ndarray:
    problem = jaxreg.suite.regressions()[0].f
    iterates = jaxreg.minimize(
        problem, optimizer=jaxreg.Newton(), tol=0, history=True
    ).history.params
    errors = np.linalg.norm(iterates - iterates[-1], axis=1)
    return errors[errors > 1e-13]


def main() -> None:
    folder = output_folder(__doc__)
    steps = np.array([steps_needed(condition) for condition in CONDITIONS]).T
    figure, (growth, newton) = new_figure(2, width=5.5)
    rows = []
    for (name, (_, power)), counts in zip(METHODS.items(), steps, strict=True):
        fitted = np.polyfit(np.log(CONDITIONS), np.log(counts), 1)[0]
        rows.append([name, *(f"{count:,.0f}" for count in counts), f"{fitted:.2f}", power])
        growth.loglog(CONDITIONS, counts, "o-", label=name)
    growth.set(xlabel="condition number", ylabel=f"steps to cut the gap by {1 / ACCURACY:.0e}")
    header = ["steps", *(f"κ = {k:,.0f}" for k in CONDITIONS), "fitted power of κ", "theory"]
    print(describe_setup(), markdown_table(header, rows), sep="\n")

    errors = newton_errors()
    order = np.polyfit(np.log(errors[-4:-1]), np.log(errors[-3:]), 1)[0]
    print(f"Newton's errors: {', '.join(f'{e:.0e}' for e in errors)}; order {order:.2f} (theory 2)")
    newton.semilogy(errors, "o-", color="C4")
    newton.set(xlabel="Newton steps on breast cancer", ylabel="distance to the minimum")
    finished(figure).savefig(folder / "rates.png")


if __name__ == "__main__":
    main()
