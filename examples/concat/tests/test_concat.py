import pytest

from harness.testing import checks


@pytest.mark.parametrize("check", [*checks("concat"), *checks("bm25")], ids=str)
def test_it_conforms(check):
    check()
