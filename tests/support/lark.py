"""The Lark simulator, with one App."""

import pytest


@pytest.fixture
def lark():
    from longwatch.testing.lark import Lark

    with Lark() as simulator:
        yield simulator


@pytest.fixture
def lark_app(lark):
    return lark.add_app()
