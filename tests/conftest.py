import warnings

import pytest

import bandwise as bw


@pytest.fixture
def anywhere():
    """For tests that predict outside the data on purpose."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bw.SupportWarning)
        yield
