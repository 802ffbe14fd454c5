import json
import runpy
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import jaxreg
from tests.references import K, Y
from tests.storage.common import table

logistic = jaxreg.losses.logistic
# The process kills itself once two steps of the default method are in the file.
KILLED = """
import os, signal, sys, time
import numpy as np
import jaxreg
from tests.storage.common import table

clock, replace = [0.0], os.replace

def replace_or_die(scratch, path):
    replace(scratch, path)
    clock.append(clock[-1] + 3600)  # writing took no time, and then an hour passes
    if str(path) == sys.argv[1] and np.load(path).get("0.steps") == 2:
        os.kill(os.getpid(), signal.SIGKILL)

time.monotonic = lambda: clock.pop(0) if clock[1:] else clock[0]
os.replace = replace_or_die
jaxreg.fit(jaxreg.losses.logistic, *table(), checkpoint=sys.argv[1])
"""


def test_a_killed_fit_resumes_and_ends_at_the_same_answer(tmp_path):
    path = tmp_path / "fit.npz"
    killed = subprocess.run([sys.executable, "-c", KILLED, path], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    whole, two = (jaxreg.minimize(jaxreg.Problem(logistic, *table()), max_steps=n) for n in (99, 2))
    # With no budget left, only the file can have brought it this far.
    held = jaxreg.minimize(jaxreg.Problem(logistic, *table()), max_steps=0, checkpoint=path)
    assert held.steps == 2
    np.testing.assert_allclose(held.params, two.params, rtol=1e-12)
    resumed = jaxreg.fit(logistic, *table(), checkpoint=path)
    assert resumed.converged
    assert 2 < resumed.steps <= whole.steps + 2
    np.testing.assert_allclose(resumed.params, whole.params, rtol=1e-6)


def test_fields_have_names(tmp_path):
    jaxreg.minimize(
        valley,
        [-1.2, 1.0],
        (100.0,),
        optimizer=jaxreg.LBFGS(),
        max_steps=3,
        checkpoint=tmp_path / "c",
    )
    with np.load(tmp_path / "c") as saved:
        assert saved["0.progress.steps"] == 3
        assert saved["0.state.memory.steps"].shape == (10, 2)


@pytest.mark.parametrize("name", ["default", "lasso", "lbfgs"])
def test_released_checkpoints_resume(reference_data, tmp_path, name):
    folder = reference_data / "released"
    call = runpy.run_path(folder / "cases.py")["CHECKPOINTS"][name]
    path = shutil.copy(folder / f"{name}.checkpoint", tmp_path)
    with warnings.catch_warnings(action="ignore"):
        assert call(checkpoint=path, max_steps=0).steps == 2
    resumed = call(checkpoint=path)
    assert resumed.converged
    expected = json.loads((folder / "expected.json").read_text())[name]["params"]
    np.testing.assert_allclose(resumed.params, expected, rtol=1e-6)


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_a_flipped_bit_is_harmless_or_named(tmp_path_factory, place, bit):
    path, problem = tmp_path_factory.mktemp("bits") / "c", jaxreg.Problem(logistic, K, Y)
    jaxreg.minimize(problem, max_steps=2, checkpoint=path)
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 1 << bit
    path.write_bytes(content)
    try:
        outcome = jaxreg.minimize(problem, checkpoint=path).params
    except ValueError as error:
        outcome = str(error)
    assert (
        str(path) in outcome
        if isinstance(outcome, str)
        else np.allclose(outcome, [0.59408436, -2.07929526])
    )


def valley(x, steepness):
    return steepness * (x[1] - x[0] ** 2) ** 2 + jnp.log1p((1 - x[0]) ** 2)


def test_memory_and_history_go_on_under_a_larger_budget(tmp_path):
    options = {"x0": [-1.2, 1.0], "args": (100.0,), "optimizer": jaxreg.LBFGS(), "history": True}
    whole = jaxreg.minimize(valley, **options)
    clock = []
    for budget in 3, 11, None, None:
        resumed = jaxreg.minimize(valley, max_steps=budget, checkpoint=tmp_path / "c", **options)
        assert resumed.history.seconds[: len(clock)].tolist() == clock  # so no step was redone
        clock = resumed.history.seconds.tolist()
    assert resumed.converged
    assert resumed.steps == whole.steps
    assert_array_equal(resumed.history.params, whole.history.params)


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    path = shutil.copy(Path(__file__).with_name("version_1.checkpoint"), tmp_path)
    options = {"optimizer": jaxreg.LBFGS(), "history": True, "checkpoint": path}
    assert jaxreg.minimize(valley, [-1.2, 1.0], (100.0,), max_steps=0, **options).steps == 3
    result = jaxreg.minimize(valley, [-1.2, 1.0], (100.0,), **options)
    np.testing.assert_allclose(result.params, 1, rtol=1e-6)


def squared_up_to_two(z, y):
    return 0.5 * (z - y) ** 2 + jnp.maximum(z - 2, 0) ** 3


@pytest.mark.parametrize("change", ["X", "y", "l2", "x0", "optimizer", "loss"])
def test_a_different_problem_is_refused(cancer, tmp_path, change):
    X, y = cancer[0], 9.0 * cancer[1]
    call = {"loss": jaxreg.losses.squared, "X": X, "y": y, "optimizer": jaxreg.Newton()}
    jaxreg.fit(**call, checkpoint=tmp_path / "c")
    before, last_row = (tmp_path / "c").read_bytes(), np.arange(len(y)) == len(y) - 1
    changes = {"X": X + 1e-3 * last_row[:, None], "y": y + 1e-3 * last_row, "l2": 1e-9}
    changes |= {"x0": np.ones(31), "optimizer": jaxreg.Newton(0.5), "loss": squared_up_to_two}
    with pytest.raises(ValueError, match="checkpoint of a different problem"):
        jaxreg.fit(**call | {change: changes[change]}, checkpoint=tmp_path / "c")
    assert (tmp_path / "c").read_bytes() == before


def test_other_files_are_refused_and_left_whole(cancer, tmp_path):
    path, problem = tmp_path / "c.npz", jaxreg.Problem(jaxreg.losses.squared, *cancer)
    jaxreg.minimize(problem, checkpoint=path)
    for content in path.read_bytes()[:-30], b"a,b\n1,2\n":
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is damaged, or is no checkpoint"):
            jaxreg.minimize(problem, checkpoint=path)
        assert path.read_bytes() == content
    np.savez(path, jaxreg_checkpoint=3)
    with pytest.raises(ValueError, match="from a newer jaxreg"):
        jaxreg.minimize(problem, checkpoint=path)
