import pytest
from sklearn.utils.estimator_checks import check_estimator

from jaxreg import estimators


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_checks(name):
    results = check_estimator(getattr(estimators, name)(), on_fail=None)
    failed = [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert len(results) > 40
    assert not failed
