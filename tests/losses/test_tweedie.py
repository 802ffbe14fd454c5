import numpy as np
import pytest
import statsmodels.api as sm

import jaxreg
from jaxreg import losses

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 2))
CLAIMS = RANDOM.poisson(np.exp(X[:, 0] / 2)) * RANDOM.gamma(3, size=len(X))


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
def test_it_agrees_with_statsmodels(power):
    y, family = CLAIMS + (power >= 2), sm.families.Tweedie(var_power=power)
    peer = sm.GLM(y, sm.add_constant(X, prepend=False), family).fit(tol=1e-13)
    fit = jaxreg.fit(losses.tweedie(power), X, y)
    np.testing.assert_allclose(fit.params, peer.params, atol=1e-6)
    # The errors come from the observed information, as the peer's do when asked.
    information = -peer.model.hessian(peer.params, scale=peer.scale, observed=True)
    np.testing.assert_allclose(fit.covariance(), np.linalg.inv(information), rtol=1e-5)


def test_the_domain_follows_the_power():
    with pytest.raises(ValueError, match="must be positive"):
        jaxreg.fit(losses.tweedie(2), X, CLAIMS)
    with pytest.raises(ValueError, match="must be at least 0"):
        jaxreg.fit(losses.tweedie(1.5), X, CLAIMS - 1)
