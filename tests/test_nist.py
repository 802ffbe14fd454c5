import pytest

from experiments import nist


@pytest.mark.parametrize("name", sorted(nist.MODELS))
def test_six_certified_digits_from_both_starts(name, reference_data):
    for result, digits in nist.fits(reference_data, name):
        assert result.converged, result.message
        assert digits >= 6
