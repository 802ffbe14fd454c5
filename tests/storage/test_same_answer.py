"""Wherever X lives, each optimizer gives statsmodels' coefficients and standard errors."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jaxreg
from tests.storage.common import OPTIMIZERS, ROWS, answer
from tests.storage.worker import HEARTBEAT_SECONDS, SPLIT


@pytest.fixture(scope="module")
def reference(data):
    X, y = data
    return sm.Logit(y, sm.add_constant(X, prepend=False)).fit(disp=0, tol=1e-13, cov_type="HC0")


@pytest.fixture(scope="module")
def forms(data, cpus, tmp_path_factory):
    (X, y), folder = data, tmp_path_factory.mktemp("parts")
    np.save(folder / "_X.npy", X)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y)
    frame[:SPLIT].to_parquet(folder / "0.parquet", row_group_size=2500)
    frame[SPLIT:][["y", "c", "b", "a"]].to_parquet(folder / "1.parquet")
    return {
        "dense": (X, y),
        "sparse": (scipy.sparse.csr_array(X), y),
        "sharded": (jaxreg.shard(X, cpus), jaxreg.shard(y, cpus)),
        "npy": (jaxreg.stream(folder / "_X.npy", block_rows=3000), y),
        "parquet": (jaxreg.stream(folder, block_rows=3000), "y"),
    }


@pytest.fixture(scope="module")
def processes(isolated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    ran = json.loads(isolated("-m", "tests.storage.worker", folder))
    return ran | {"said": [json.loads((folder / f"{index}.json").read_text()) for index in (0, 1)]}


def assert_matches(found, reference):
    model = np.linalg.inv(-reference.model.hessian(reference.params))
    assert found["rows"] == ROWS
    assert_allclose(found["params"], reference.params, rtol=1e-6)
    assert_allclose(found["model"], np.sqrt(np.diag(model)), rtol=1e-6)
    assert_allclose(found["sandwich"], reference.bse, rtol=1e-6)
    assert_allclose(found["aic"], reference.aic, rtol=1e-12)


@pytest.mark.parametrize(
    "optimizer", [pytest.param(n, marks=[pytest.mark.slow] * (n != "default")) for n in OPTIMIZERS]
)
@pytest.mark.parametrize("form", ["dense", "sparse", "sharded", "npy", "parquet"])
def test_in_one_process(forms, form, optimizer, reference):
    assert_matches(answer(*forms[form], optimizer), reference)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_in_two_processes(processes, optimizer, reference):
    first, second = (said[optimizer] for said in processes["said"])
    assert first == second
    assert_matches(first, reference)


@pytest.mark.parametrize("form", ["dense", "sharded", "npy", "parquet"])
def test_predictions(forms, form, reference):
    X, y = forms[form]
    fit = jaxreg.fit(jaxreg.losses.logistic, X, y)
    assert_allclose(fit.predict(X), reference.predict(), rtol=1e-6)


@pytest.mark.parametrize("form", ["sharded", "parquet"])
def test_clustered_errors(forms, form, reference):
    clusters = np.arange(ROWS) % 101
    options = {"groups": clusters, "use_correction": True}
    expected = reference.model.fit(disp=0, cov_type="cluster", cov_kwds=options).bse
    fit = jaxreg.fit(jaxreg.losses.logistic, *forms[form], clusters=clusters)
    assert_allclose(np.sqrt(np.diag(fit.covariance())), expected, rtol=1e-6)


@pytest.mark.slow
def test_each_process_predicts_its_own_rows(processes, reference):
    parts = np.split(reference.predict(), [SPLIT])
    for said, expected in zip(processes["said"], parts, strict=True):
        assert_allclose(said["predicted"], expected, rtol=1e-6)


@pytest.mark.slow
def test_processes_resume_from_the_first_ones_checkpoint(processes):
    assert all(said["resumed"] == said["newton"]["params"] for said in processes["said"])


@pytest.mark.slow
def test_every_process_hears_of_a_mistake_in_one(processes):
    expected = f"have {[SPLIT, ROWS - SPLIT - 1]} for {[SPLIT, ROWS - SPLIT]} rows"
    assert all(expected in said["error"] for said in processes["said"])


@pytest.mark.slow
def test_a_dead_process_ends_the_other_with_an_error(processes):
    assert processes["codes"][0] != 0
    assert processes["ended"] - processes["said"][1]["at"] < 2 * HEARTBEAT_SECONDS


@pytest.mark.slow
@pytest.mark.skipif(jax.default_backend() != "cpu", reason="the example is for CPUs")
def test_the_example(isolated):
    assert "7,234 rows.\nConverged." in isolated("examples/several_processes.py", "--local", 2)
