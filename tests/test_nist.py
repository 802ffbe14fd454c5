import pytest

from tests.studies import nist, nist_linear


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(nist.MODELS))
def test_six_certified_digits_from_both_starts(name, reference_data):
    for result, digits in nist.fits(reference_data, name):
        assert result.converged, result.message
        assert digits >= 6


@pytest.mark.parametrize("name", nist_linear.NAMES)
def test_least_squares_is_within_a_digit_of_the_limit(name, reference_data):
    digits = nist_linear.digits(reference_data, name)
    assert digits.coefficients >= digits.limit - 1
    assert digits.standard_errors >= 6
