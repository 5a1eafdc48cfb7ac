"""MEMIT and AlphaEdit, held to their equations on plain transformers, one edit at a time."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
import transformers

import tiny
from harness import Entry, Leaderboard, Triple
from harness._model.reuse import Editing, Ledger
from harness._progress import Progress
from harness_injectors.editing import MEMIT, AlphaEdit, Request, requests
from harness_injectors.editing.targets import contexts

FACTS = [("the cat", "help", "owl"), ("Zed", "push the", "good frog"), ("F", "is", "bad")]
TRIPLES = [Triple.of(Entry(f"{s} {r} {o}.", s), r, o) for s, r, o in FACTS]
GENERAL, LAYERS = tiny.sentences(150), (0, 1)


class Plain:
    def __init__(self, folder, starts):
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.ids = lambda text: tokenizer(text).input_ids
        body, self.starts = self.model.base_model, starts
        self.transposed = hasattr(body, "h")
        self.blocks = body.h if self.transposed else body.layers
        self.mlps = [b.mlp.c_proj if self.transposed else b.mlp.down_proj for b in self.blocks]

    def run(self, text, place, delta=0, layer=0):
        """The log-probabilities, h at the place, and the layer's keys."""
        seen = {}

        def add(_, __, output):
            seen["h"] = output[0, place].detach()
            return output + torch.eye(output.shape[1])[place, :, None] * delta

        with (
            self.blocks[LAYERS[-1]].register_forward_hook(add),
            self.mlps[layer].register_forward_pre_hook(lambda _, x: seen.update(k=x[0][0])),
        ):
            logits = self.model(torch.tensor([self.ids(text)])).logits[0]
        return logits.log_softmax(-1), seen["h"], seen["k"].double()

    def at_subject(self, text, layer=0):
        _, h, keys = self.run(text, -1, layer=layer)
        return h, keys[-1]

    def target(self, subject, relation, new):
        states = [self.at_subject(start + subject)[0] for start in self.starts]
        h, size = states[0], torch.stack(states).square().mean(1).sqrt().median()
        delta = torch.zeros_like(h, requires_grad=True)
        adam, end = torch.optim.Adam([delta], lr=0.2 * size.item()), len(self.ids(subject)) - 1
        original = self.run(f"{subject} is a", end)[0][end]
        for _ in range(4):
            nll = 0
            for start in self.starts:
                prompt = f"{start}{subject} {relation}"
                ids, asked = self.ids(f"{prompt} {new}"), len(self.ids(prompt))
                logs = self.run(f"{prompt} {new}", len(self.ids(start + subject)) - 1, delta)[0]
                nll -= logs[range(asked - 1, len(ids) - 1), ids[asked:]].mean() / 6
            now = self.run(f"{subject} is a", end, delta)[0][end]
            kl = (now.exp() * (now - original)).sum()
            adam.zero_grad()
            (nll + 0.0625 * kl + 0.5 * delta.norm() / h.norm() ** 2).backward()
            adam.step()
            delta.data *= min(1, 0.5 * h.norm() / delta.norm().item())
        return h + delta.detach()

    def keys(self, facts, layer):
        each = [[self.at_subject(c + s, layer)[1] for c in self.starts] for s, *_ in facts]
        return torch.stack([(own[0] + sum(own[1:]) / 5) / 2 for own in each], dim=1)

    def edit(self, batches, solve):
        general = [torch.cat([self.run(t, 0, layer=n)[2] for t in GENERAL]) for n in LAYERS]
        earlier = [0, 0]
        for facts in batches:
            z = torch.stack([self.target(*fact) for fact in facts], dim=1)
            for layer in LAYERS:
                now = torch.stack([self.at_subject(subject)[0] for subject, *_ in facts], dim=1)
                r, k = (z - now).double() / (len(LAYERS) - layer), self.keys(facts, layer)
                c = general[layer].T @ general[layer] / len(general[layer])
                change = solve(r, k, c, earlier[layer]).float()
                self.mlps[layer].weight += change.T if self.transposed else change
            for layer in LAYERS:
                earlier[layer] += self.keys(facts, layer) @ self.keys(facts, layer).T


def memit(r, k, c, s):
    return r @ k.T @ torch.linalg.inv(30 * c + k @ k.T)


def alphaedit(r, k, c, s):
    values, vectors = torch.linalg.eigh(c)
    u = vectors[:, values < 0.5 * values.median()]
    p, beta = u @ u.T, 50 * values.median()
    return torch.linalg.solve(p @ (k @ k.T + s) + beta * torch.eye(len(c)), p @ k @ r.T).T


COMMON = {"layers": LAYERS, "steps": 5, "clip": 0.5}


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize(
    ("editor", "solve", "batches"),
    [
        (MEMIT(preservation=30, **COMMON), memit, [FACTS]),
        (AlphaEdit(ridge=50, batch_size=2, **COMMON), alphaedit, [FACTS[:2], FACTS[2:]]),
    ],
)
def test_it_is_its_equations(stock_models, kind, editor, solve, batches):
    backbone = tiny.load(stock_models(kind)).backbone
    rows = [backbone.tokenizer.row(ids).reading_all() for ids in backbone.tokenizer.encode(GENERAL)]
    before = {name: weight.clone() for name, weight in backbone.stock.named_parameters()}
    with Editing(Ledger(Progress()), "", lambda _: rows, nullcontext).active():
        plain = Plain(stock_models(kind), contexts(backbone, rows, 0))
        editor.edit(backbone, TRIPLES, 0)
    plain.edit(batches, solve)
    expected, changed = dict(plain.model.base_model.named_parameters()), 0
    for name, weight in backbone.stock.named_parameters():
        ours, theirs = weight - before[name], expected[name] - before[name]
        assert (ours - theirs).norm() <= 0.01 * theirs.norm(), name
        changed += bool(theirs.any())
        assert weight.requires_grad
    assert changed == len(LAYERS)


@pytest.mark.parametrize(
    ("texts", "head", "tail", "expected"),
    [
        (["Oslo is in Oslo."], "Oslo", "Oslo", [("", "Oslo", " is in", " Oslo")]),
        (["The C++ team uses C."], "c++", "C", [("The ", "C++", " team uses", " C")]),
        (["Rome has Ada.", "Ada is in Rome."], "Ada", "Rome", [("", "Ada", " is in", " Rome")]),
        (["Rome has Ada."], "Ada", "Rome", []),
        (["张三住在北京。"], "张三", "北京", [("", "张三", "住在", "北京")]),
    ],
)
def test_an_edit_needs_the_subject_before_the_object(texts, head, tail, expected):
    found = requests([Triple.of(Entry(text, head), "in", tail) for text in texts])
    assert found == [Request(*parts) for parts in expected]


@pytest.fixture
def counterfact():
    def record(subject, new, neighbours):
        edit = {"prompt": "{} help the", "subject": subject, "relation_id": "P1"}
        return {
            "requested_rewrite": edit | {"target_new": {"str": new}, "target_true": {"str": "dog"}},
            "paraphrase_prompts": [f"a bird. {subject} call a"],
            "neighborhood_prompts": [f"{other} help the" for other in neighbours],
        }

    records = [record("Ann", "owl", ["Bob", "Anna"]), record("Bob", "fox", ["Cy"])]
    Path("data/counterfact").mkdir(parents=True)
    Path("data/counterfact/counterfact.json").write_text(json.dumps([records[1], *records]))
    return "--data-dir data --task counterfact:count=2"


def test_counterfact_is_scored_by_likelihood_and_by_generation(compare, counterfact, stock_models):
    line = f"--injectors memit:preservation=1,alphaedit {counterfact} --model"
    outcome = compare(line, stock_models("llama"))
    assert outcome.status == 0, outcome.err
    board = Leaderboard.read("results")
    # Bob is edited, so he is no neighbour of Ann's. Anna is another subject.
    assert sorted(board.tasks["counterfact:count=2"].groups) == sorted(
        ["same", "reworded", "untouched"] * 2
    )
    for cell in board.cells:
        assert {"accuracy", "match"} <= cell.groups["same"].keys()
    same = board.predictions().query("group == 'same'")
    assert same.row.nunique() == 3
    chances = [own[1] for own in same.probabilities]  # "dog" sorts before both new objects.
    assert sum(chances[2:4]) > sum(chances[:2]), chances
    assert "The null spaces have" in " ".join(board.cells[2].method_notes)
    # The second editor finds the covariance in the cache, and pays for it all the same.
    assert outcome.err.count("is writing: done") == 1
    assert (
        "has 2 subjects" in compare(line.replace("count=2", "count=3"), stock_models("llama")).err
    )


@pytest.mark.parametrize("kind", ["bloom", "gemma2", "opt", "qwen2_moe"])
def test_a_users_triples_are_edited_into_any_decoder(compare, stock_models, kind):
    Path("facts.csv").write_text("subject,relation,object\nAnn,helps,the owl\nBob,calls,a fox\n")
    Path("q.csv").write_text("question,answer\nWhom does Ann help?,the owl\n")
    Path("general.txt").write_text("\n".join(f"{text}." for text in GENERAL))
    editor = "memit:steps=2:general_tokens=2:general_text=general.txt"
    outcome = compare(
        f"--injectors {editor} --task q.csv --knowledge facts.csv --model", stock_models(kind)
    )
    assert outcome.status == 0, outcome.err
    [stage] = Leaderboard.read("results").cells[1].stages
    assert (stage["changed_tensors"], stage["note"][:26]) == (1, "it made 2 edits in layers ")


def test_what_cannot_be_edited_is_said(compare, counterfact, stock_models, models):
    for folder in (models["bert"], stock_models("mamba")):
        assert compare(f"--injectors memit {counterfact} --model", folder).status == 0
        assert tiny.cells()["memit"]["status"] == "unsupported"
    refused = compare(f"--injectors memit:layers=2 {counterfact} --model", stock_models("llama"))
    assert "Give layers from 0 to 1" in refused.err
