import pytest
from sklearn.utils.estimator_checks import check_estimator

from jaxreg import estimators

SHORT_SEARCHES = {
    "LassoCV": {"alphas": 2, "cv": 3},
    "ElasticNetCV": {"alphas": 2, "cv": 3},
    "LogisticRegressionCV": {"Cs": [0.1, 1], "cv": 3},
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_checks(name):
    results = check_estimator(
        getattr(estimators, name)(**SHORT_SEARCHES.get(name, {})), on_fail=None
    )
    failed = [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert len(results) > 40
    assert not failed
