"""Stochastic against deterministic methods as the number of rows grows.

python -m experiments.stochastic
"""

import numpy as np

import jaxreg
from experiments.inputs import Input
from experiments.report import describe_setup, markdown_table

ROWS, COLUMNS, BATCH = (1_000, 10_000, 100_000), 20, 64
ACCURACIES = (1e-2, 1e-8)
MAX_STEPS = 200


def column(rows: int) -> dict[str, str]:
    X, y = Input("correlated", rows, COLUMNS).generate(0)
    problem = jaxreg.Problem(jaxreg.losses.logistic, X, y, l2=1)
    step = float(1 / np.linalg.eigvalsh(problem.hessian(problem.default_start()))[-1])
    optimizers = {
        "gradient descent": jaxreg.GradientDescent(step),
        "L-BFGS": jaxreg.LBFGS(),
        "Newton": jaxreg.Newton(),
        "SGD": jaxreg.SGD(lambda k: step / (1 + k / 1000), BATCH),
        "SVRG": jaxreg.SVRG(step, BATCH),
    }
    runs = jaxreg.compare(problem, optimizers, max_steps=MAX_STEPS, seeds=range(3))

    def cell(name: str, accuracy: float) -> str:
        passes, time = (runs.cost_to(accuracy, cost)[name] for cost in ("passes", "seconds"))
        return f"{passes:.0f} ({1e3 * time:.1f} ms)" if passes < np.inf else "–"

    return {f"{name}, to {a:.0e}": cell(name, a) for a in ACCURACIES for name in optimizers}


def main() -> None:
    columns = [column(rows) for rows in ROWS]
    table = [[name, *(cells[name] for cells in columns)] for name in columns[0]]
    header = ["passes (time)", *(f"{rows:,} rows" for rows in ROWS)]
    print(describe_setup(), markdown_table(header, table), sep="\n")


if __name__ == "__main__":
    main()
