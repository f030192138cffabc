import pytest

from tests.data.sources import OPENERS


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("glmfit.data.streams.BATCH_NUMBERS", 1)
    monkeypatch.setattr("glmfit.data.streams.SAMPLE_NUMBERS", 8000)
    monkeypatch.setattr("glmfit.data.sketches.SKETCH_POINTS", 50)


@pytest.fixture(params=OPENERS)
def opener(request):
    return OPENERS[request.param]
