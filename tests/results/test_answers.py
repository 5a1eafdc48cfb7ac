import pytest

from harness._contracts.answers import exact_match, match, token_f1


@pytest.mark.parametrize(
    ("golds", "answer", "expected"),
    [
        (["the Eiffel Tower"], "Eiffel tower.", (1, 1, 1)),
        (["Paris"], "It is in Paris, France", (1, 0, 1 / 3)),
        (["pol", "politician"], "a police officer", (0, 0, 0)),
        (["U.S."], "US", (1, 1, 1)),
        (["the", "Oslo"], "the answer is Bergen", (0, 0, 0)),
        (["A"], "a cat", (0, 0, 0)),
        (["A"], "A.", (1, 1, 1)),
        (["*"], "", (0, 0, 0)),
        (["May\xa05"], "on May 5", (1, 0, 0.8)),
        (["caf\xe9"], "cafe\u0301", (1, 1, 1)),
        (["caf\xe9"], "cafe", (0, 0, 0)),
        (["Oslo"], "\u201cOslo\u201d", (1, 0, 0)),
        (["O\u2019Brien", "10\u201312"], "O'Brien", (1, 0, 0)),
        (["x y y"], "y y y z", (0, 0, 4 / 7)),
        (["竹子"], "熊猫吃竹子。", (1, 0, 4 / 7)),
        (["दूध"], "वह दूधिया है", (0, 0, 0)),
    ],
)
def test_metrics(golds, answer, expected):
    found = [score(golds, answer) for score in (match, exact_match, token_f1)]
    assert found == pytest.approx(expected, abs=1e-6)
