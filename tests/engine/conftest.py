import warnings

import pytest
from engine.support import ESTIMATES, MODELS

from culmen import DataWarning


@pytest.fixture(autouse=True)
def _no_needless_warnings():
    """A test that does not ask for a `DataWarning` fails on one."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        yield


@pytest.fixture
def quiet(_no_needless_warnings):
    warnings.simplefilter("ignore", DataWarning)


@pytest.fixture(params=MODELS, ids=lambda model: model.kind)
def cls(request):
    return request.param


@pytest.fixture(params=ESTIMATES)
def model(cls, request):
    """Each fixed model with each kind of estimate, not yet fitted."""
    return cls(estimate=request.param)
