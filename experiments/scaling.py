"""Raw against standardised features, on the breast-cancer data.

python -m experiments.scaling
"""

import numpy as np
from sklearn.datasets import load_breast_cancer

import jaxreg
from experiments.report import describe_setup, markdown_table

ACCURACY = 1e-9
MAX_STEPS = 20_000
OPTIMIZERS = {
    "exact search": jaxreg.GradientDescent(jaxreg.Exact()),
    "Nesterov": jaxreg.Nesterov(),
    "conjugate gradient": jaxreg.ConjugateGradient(),
    "L-BFGS": jaxreg.LBFGS(),
    "BFGS": jaxreg.BFGS(),
    "Newton": jaxreg.Newton(),
}


def column(X: np.ndarray, y: np.ndarray) -> list[str]:
    problem = jaxreg.Problem(jaxreg.losses.logistic, X, y, l2=1)
    runs = jaxreg.compare(problem, OPTIMIZERS, max_steps=MAX_STEPS)
    condition = np.linalg.cond(problem.hessian(runs.reference.params))
    steps = runs.cost_to(ACCURACY, "steps").values()
    return [
        f"{condition:.1e}",
        *(f"{n:,.0f}" if n < np.inf else f"over {MAX_STEPS:,}" for n in steps),
    ]


def main() -> None:
    X, y = load_breast_cancer(return_X_y=True)
    columns = column(X, y), column((X - X.mean(axis=0)) / X.std(axis=0), y)
    rows = list(zip(["(condition number at the minimum)", *OPTIMIZERS], *columns, strict=True))
    print(describe_setup(), markdown_table(["steps", "raw", "standardised"], rows), sep="\n")


if __name__ == "__main__":
    main()
