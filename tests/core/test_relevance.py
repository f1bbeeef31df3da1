"""Learned relevance: its loss and its quantiles against slow twins, and what it learns."""

import naive
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from whm_core.guidance.relevance import (
    Relevance,
    Residuals,
    closeness,
    crps_loss,
    weighted_quantiles,
)
from whm_core.workers import run_unit

LEVELS = [0.001, 0.1, 0.25, 0.5, 0.8, 0.999]


@st.composite
def forecasts(draw):
    """Three queries' weights on shared offers. Offers tie, and some weights are nothing."""
    rng, count = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(1, 12))
    weights = rng.random((3, count)) ** draw(st.sampled_from([0, 1, 8]))
    weights[:, rng.permutation(count)[: count // 3]] = 0
    offers = np.sort(rng.normal(size=count).round(draw(st.sampled_from([0, 6]))))
    return weights / weights.sum(axis=1, keepdims=True), offers, rng.normal(size=3).round()


@given(forecasts())
def test_the_loss_is_the_crps(forecast):
    weights, offers, truth = forecast
    expected = [naive.weighted_crps(own, offers, y) for own, y in zip(weights, truth, strict=True)]
    assert crps_loss(*map(torch.tensor, forecast)).tolist() == pytest.approx(expected, abs=1e-9)


@given(forecasts())
def test_the_loss_has_the_gradient_of_the_crps(forecast):
    weights, offers, truth = map(torch.tensor, forecast)
    logits = (weights[0] + 0.01).log().requires_grad_()
    fast = crps_loss(logits.softmax(0)[None], offers, truth[:1]).sum()
    slow = naive.weighted_crps(logits.softmax(0), offers, truth[0])
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (fast, slow)))


@given(forecasts())
def test_weighted_quantiles_match_a_plain_loop(forecast):
    weights, offers, _ = forecast
    found = weighted_quantiles(*map(torch.tensor, (weights, offers, np.array(LEVELS))))
    expected = [[naive.weighted_quantile(own, offers, at) for at in LEVELS] for own in weights]
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("count", [1, 2, 9, 50])
def test_equal_weights_give_numpys_weibull_quantiles(count):
    offers = np.sort(np.random.default_rng(0).normal(size=count))
    arrays = np.full((1, count), 1 / count), offers, np.array(LEVELS)
    found = weighted_quantiles(*map(torch.tensor, arrays))[0]
    np.testing.assert_allclose(found, np.quantile(offers, LEVELS, method="weibull"), atol=1e-9)


def test_closeness_gives_the_weights_of_squared_distances():
    queries, candidates = torch.tensor(np.random.default_rng(0).normal(size=(2, 5, 3)))
    expected = (-torch.cdist(queries, candidates).square()).softmax(dim=1)
    torch.testing.assert_close(closeness(queries, candidates).softmax(dim=1), expected)


def test_it_learns_which_feature_matters_and_its_intervals_hold():
    """One feature says whether the residual is near 2 or −2, and the others say nothing."""
    rng, rows = np.random.default_rng(0), 3000
    inputs = rng.normal(size=(rows + 500, 4)).astype(np.float32)
    inputs[:, 0] = np.sign(inputs[:, 0])
    residual = (2 * inputs[:, 0] + 0.5 * rng.normal(size=len(inputs))).astype(np.float32)
    past = Residuals(
        inputs=inputs[:rows],
        residual=residual[:rows],
        importance=np.ones(rows, np.float32),
        step=np.zeros(rows, int),
        block=np.arange(rows) * 6 // rows,
    )
    keys, scale = map(torch.tensor, run_unit(lambda: Relevance.fit(past, 100))(inputs))
    offers, order = (torch.tensor(residual) / scale)[:rows].sort()
    weights = closeness(keys[rows:], keys[order]).softmax(dim=1)
    truth, scale = torch.tensor(residual[rows:]), scale[rows:]
    # A normal of spread 0.5 has a CRPS of 0.5 / √π = 0.28. Equal weights would have 1.14.
    assert (scale * crps_loss(weights, offers, truth / scale)).mean() < 0.34
    low, high = scale * weighted_quantiles(weights, offers, torch.tensor([0.1, 0.9])).T
    assert 0.72 < ((low < truth) & (truth < high)).float().mean() < 0.9
