import pytest

from harness._contracts.answers import match
from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress


@pytest.fixture
def inputs(real_data):
    return Inputs(Registry.discover(), real_data, Progress(), download=False)


@pytest.mark.parametrize(
    ("task", "questions", "passages"),
    [
        ("squad:passages=5000", 10_570, 2_067),
        ("nq-open", 3_610, 0),
        ("popqa:paragraphs=false", 14_267, 0),
        ("hotpotqa", 200, 1_999),
    ],
)
def test_sizes(inputs, task, questions, passages):
    assert len(inputs.split(task, "dev").items) == questions
    if passages:
        assert len(inputs.knowledge(inputs.task(task).knowledge).items) == passages


@pytest.mark.parametrize(("task", "least"), [("squad", 0.95), ("popqa", 0.7), ("hotpotqa", 0.9)])
def test_gold_passages_are_in_the_knowledge_and_have_the_answers(inputs, task, least):
    examples = inputs.split(task, "dev").items
    known = {entry.text for entry in inputs.knowledge(inputs.task(task).knowledge).items}
    assert all(example.facts and known.issuperset(example.facts) for example in examples)
    assert not any(fact in example.query for example in examples for fact in example.facts)
    assert sum(match(e.answers, " ".join(e.facts)) for e in examples) > least * len(examples)


def test_a_smaller_sample_is_part_of_a_larger_one(inputs):
    few, more = ({*inputs.split(f"squad:passages={n}", "dev").items} for n in (5, 20))
    assert few < more
    assert len({example.cluster for example in few}) == 5
