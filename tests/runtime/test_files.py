import os
import stat

import numpy as np
import pytest

import jaxreg
from jaxreg.runtime.files import replacing
from tests.references import K, L

posix = pytest.mark.skipif(os.name != "posix", reason="needs permission bits and links")


@pytest.fixture(scope="module")
def fit():
    return jaxreg.fit(jaxreg.losses.squared, K, L)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@posix
@pytest.mark.parametrize("permissions", [0o600, 0o664, 0o400])
def test_saving_over_a_file_keeps_its_mode(permissions, fit, tmp_path):
    (path := tmp_path / "model").touch()
    path.chmod(permissions)
    fit.save(path)
    assert mode(path) == permissions
    np.testing.assert_array_equal(jaxreg.load(path).coef, fit.coef)


@posix
def test_a_new_file_has_the_usual_mode_and_a_private_one_is_never_exposed(fit, tmp_path):
    fit.save(tmp_path / "model")
    (tmp_path / "usual").touch()
    assert mode(tmp_path / "model") == mode(tmp_path / "usual")
    (tmp_path / "model").chmod(0o600)
    with replacing(tmp_path / "model") as scratch:
        scratch.write_text("secret")
        assert mode(scratch) == 0o600


@posix
@pytest.mark.parametrize("exists", [True, False])
def test_saving_writes_through_links(exists, fit, tmp_path):
    (tmp_path / "store").mkdir()
    if exists:
        (tmp_path / "store/model").write_text("earlier")
    (tmp_path / "current").symlink_to("store/model")
    (tmp_path / "latest").symlink_to("current")
    fit.save(tmp_path / "latest")
    assert (tmp_path / "latest").is_symlink()
    np.testing.assert_array_equal(jaxreg.load(tmp_path / "store/model").coef, fit.coef)
    assert len(list(tmp_path.rglob("*"))) == 4


@pytest.mark.parametrize(
    ("place", "kind", "cause"),
    [
        ("absent/model", FileNotFoundError, "No such folder"),
        ("file/model", OSError, "directory|folder"),
        ("folder", IsADirectoryError, "Not an ordinary file"),
    ],
)
def test_errors_name_the_users_path(place, kind, cause, fit, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "folder").mkdir()
    with pytest.raises(kind, match=cause) as caught:
        fit.save(tmp_path / place)
    assert caught.value.filename == str(tmp_path / place)
    assert len(list(tmp_path.rglob("*"))) == 2
