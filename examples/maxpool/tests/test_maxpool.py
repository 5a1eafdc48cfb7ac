import pytest

from harness.testing import checks


@pytest.mark.parametrize("check", [*checks("maxpool"), *checks("ngrams")], ids=str)
def test_it_conforms(check):
    check()
