import matplotlib
import pytest

from tests.support import dataset, simulated, ten_rows

matplotlib.use("agg")


@pytest.fixture
def d():
    return ten_rows()


@pytest.fixture
def births():
    return dataset("birthwt")


@pytest.fixture
def data():
    return simulated(400)
