"""A comparison as a paper would make it, of a method that jaxreg lacks, by the public API alone.

python -m experiments.sarah
"""

import jax
import numpy as np
import optax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import jaxreg
from experiments.report import output_folder

BATCH = 16


class SARAH(jaxreg.Optimizer):
    """A recursive estimate of the gradient, renewed each epoch (Nguyen et al., ICML 2017)."""

    rate: float
    seed: float = 0

    def init(self, objective, point):
        return jax.random.key(self.seed.astype(int))

    def step(self, objective, point, key):
        key, draw = jax.random.split(key)
        rows = objective.row_count()
        batches = jax.random.randint(draw, (rows // BATCH, BATCH), 0, rows)

        def update(carry, indices):
            params, previous, estimate = carry
            batch = objective.minibatch(indices)
            estimate += batch.at(params).grad - batch.at(previous).grad
            return (params - self.rate * estimate, params, estimate), None

        first = point.params - self.rate * point.grad, point.params, point.grad
        (params, _, _), _ = jax.lax.scan(update, first, batches)
        return objective.at(params), key


def main() -> None:
    folder = output_folder(__doc__) / "sarah"
    X, digits = load_digits(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X / 16, digits % 2, random_state=0)
    loss = jaxreg.losses.logistic
    problem, held_out = (
        jaxreg.Problem(loss, X_train, y_train, l2=1),
        jaxreg.Problem(loss, X_test, y_test),
    )

    rates = 1e-5 * 2.0 ** np.arange(10)
    entrants = {
        "SARAH": jaxreg.Tuned(SARAH, rates),
        "SVRG": jaxreg.Tuned(lambda rate: jaxreg.SVRG(rate, BATCH), rates),
        "SGD": jaxreg.Tuned(lambda rate: jaxreg.SGD(rate, BATCH), rates),
        "Adam": jaxreg.Tuned(
            lambda rate: jaxreg.Optax(optax.adam, batch_size=BATCH, learning_rate=rate), 50 * rates
        ),
        "L-BFGS": jaxreg.LBFGS(),
    }
    metrics = {"held-out loss": lambda params: held_out.value(params) / len(y_test)}
    runs = jaxreg.compare(problem, entrants, seeds=range(5), max_passes=100, metrics=metrics)
    print(runs)
    runs.save(folder)


if __name__ == "__main__":
    main()
