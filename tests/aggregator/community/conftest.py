import contextlib

import pytest
import stamina

from tests.aggregator.community.github import GitHub


@pytest.fixture
def github(tmp_path, monkeypatch):
    with (
        contextlib.closing(GitHub(tmp_path / "github")) as mock,
        stamina.set_testing(True, attempts=2),
    ):
        for name, value in mock.variables.items():
            monkeypatch.setenv(name, value)
        yield mock
