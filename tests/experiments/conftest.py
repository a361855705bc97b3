import pytest

from tests.experiments.study import Study


@pytest.fixture
def study(tmp_path, graph):
    return Study(tmp_path, graph)
