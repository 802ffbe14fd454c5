import gc
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

# Compiling is nearly all of the tests' time. Skip LLVM's optimiser, and share what is compiled.
# xdist's workers inherit these settings, and the folder goes when the process that made it ends.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    _compiled = tempfile.TemporaryDirectory(prefix="jaxreg-tests-", ignore_cleanup_errors=True)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _compiled.name
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import jax
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_breast_cancer

from jaxreg.runtime import compiling

gc.set_threshold(50_000)  # tracing makes objects by the million
jax.config.update("jax_num_cpu_devices", 4)
# Without xdist, pytest's warning filters may have imported JAX already.
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("JAXREG_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("JAXREG_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def raw_cancer():
    return load_breast_cancer(return_X_y=True)


@pytest.fixture(scope="session")
def cancer(raw_cancer):
    X, y = raw_cancer
    return (X - X.mean(axis=0)) / X.std(axis=0), y


@pytest.fixture
def compilations(monkeypatch):
    """A context manager that yields the list of programs that XLA compiles inside it."""
    compiling.make_room()
    monkeypatch.setattr(compiling, "MAX_PROGRAMS", 1000)  # so that none is dropped midway

    @contextmanager
    def watch():
        compiled = []

        def listen(event, duration, **details):
            if event.endswith("backend_compile_duration"):
                compiled.append(details.get("fun_name"))

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield compiled
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return watch


@pytest.fixture(scope="session")
def election():
    """The 1996 American National Election Study, as statsmodels ships it, and five raw columns."""
    frame = pytest.importorskip("statsmodels.api").datasets.anes96.load_pandas().data
    return frame, frame[["TVnews", "age", "educ", "income", "selfLR"]].to_numpy()
