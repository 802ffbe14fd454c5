import pytest
from sklearn.utils.estimator_checks import check_estimator

from jaxreg import estimators


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_checks(name):
    options = {"alphas": 2, "cv": 3} if name in ("LassoCV", "ElasticNetCV") else {}  # for speed
    results = check_estimator(getattr(estimators, name)(**options), on_fail=None)
    failed = [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert len(results) > 40
    assert not failed
