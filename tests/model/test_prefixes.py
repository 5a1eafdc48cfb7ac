"""Keys and values that are read once give what reading the whole row gives."""

import pytest
import torch

import tiny
from harness import HarnessError
from harness._model.caching import Cache
from harness.nn import Row

ROWS = [tuple(range(10, 40)), tuple(range(50, 58)), tuple(range(20, 37))]


def last(ids):
    return Row(ids, len(ids), (len(ids) - 1,))


@pytest.mark.parametrize("kind", sorted(set(tiny.DECODERS) - {"mamba"}))
@torch.no_grad()
def test_rows_after_a_prefix_are_the_whole_rows(stock_models, kind):
    backbone, cuts = tiny.load(stock_models(kind)).backbone, (16, 3, 1)
    pairs = list(zip(ROWS, cuts, strict=True))
    prefix = backbone.prefix([Row(ids[:cut], cut) for ids, cut in pairs])
    found = backbone.run_after(
        prefix, backbone.pack([Row(i[c:], 0).reading_all() for i, c in pairs])
    )
    expected = torch.cat([backbone([Row(ids, 0).reading_all()])[cut:] for ids, cut in pairs])
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=2e-4)


def test_a_recurrent_model_refuses_a_prefix(stock_models):
    backbone = tiny.load(stock_models("mamba")).backbone
    assert not backbone.takes_prefix
    with pytest.raises(HarnessError, match="takes no prefix"):
        backbone.prefix([last(ROWS[0])])


@pytest.mark.parametrize("kind", ["llama", "gpt2", "mistral"])
@torch.no_grad()
def test_shared_starts_are_read_once_and_rows_may_end(stock_models, kind):
    backbone, embedded = tiny.load(stock_models(kind)).backbone, []
    assert backbone._caches
    backbone.words.register_forward_hook(lambda _, given, __: embedded.append(given[0].numel()))
    heads, cache = (ROWS[0], ROWS[0][::-1]), Cache()
    rows = [(*head, *ROWS[1][n : 2 * n + 1]) for n in range(4) for head in heads]
    for step in range(40):  # More than the cache has to spare.
        with cache.step():
            found = backbone(list(map(last, rows)))
        if step % 6 < 2:
            torch.testing.assert_close(found, backbone(list(map(last, rows))), atol=2e-4, rtol=2e-4)
        rows = [(*ids, 60 + step) for ids in rows[step % 6 == 5 :]]
    assert embedded[0] == 2 * (len(ROWS[0]) + 1 + 2 + 3 + 4)


def test_attention_by_products_gives_the_gradient_of_the_fused_kernel(stock_models, monkeypatch):
    backbone, gradients = tiny.load(stock_models("llama")).backbone, []
    rows = [Row(ids, 0).reading_all() for ids in (*ROWS, ROWS[2][:9] + ROWS[1])]
    assert backbone._shares_prefixes
    for faster in (True, False):
        monkeypatch.setattr("harness._model.attention._products_are_faster", lambda _, f=faster: f)
        loss = backbone(rows).sin().sum()
        gradients += torch.autograd.grad(loss, backbone.words.weight)
    assert not torch.equal(*gradients)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
