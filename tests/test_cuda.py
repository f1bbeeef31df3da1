"""CUDA against the CPU. These skip where there is no GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from whm_core.cache import empty_cache
from whm_core.data.load import synthetic_series
from whm_core.protocol.retriever import retrieve
from whm_core.retrieval import network
from whm_core.retrieval.reranker import Learned
from whm_core.studies.pfrp import make_target
from whm_core.training import Objective, Schedule, epochs_of, seeded, train, weights_of
from whm_tools.studies.pfrp import Method, ReleaseSettings, fit_recipe
from whm_tools.studies.pfrp.recipes import dtw

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture
def on_both(monkeypatch):
    def run(work):
        with empty_cache():
            on_cuda = work()
            with monkeypatch.context() as patch:
                patch.setattr(torch.cuda, "is_available", lambda: False)
                return on_cuda, work()

    return run


def test_replayed_steps_are_the_plain_steps():
    def weights(replayable):
        with seeded(0):
            x, y = torch.randn(2, 1000, 4, device="cuda")
            model = torch.nn.Linear(4, 4).cuda()
            objective = Objective(
                1000, lambda m, rows: (m(x[rows]) - y[rows]).square().mean(), replayable
            )
            schedule = Schedule(max_epochs=8, learning_rate=0.05, max_gradient_norm=0.1)
            batches = epochs_of(model, [objective, replace(objective, size=300)], schedule)
            train(model, batches, schedule, rate_factor=lambda epoch: 0.5**epoch)
        return weights_of(model)

    np.testing.assert_allclose(weights(True), weights(False), atol=1e-6)


def test_without_dropout_the_reranker_learns_the_same(on_both, task, monkeypatch):
    monkeypatch.setattr(network, "_DROPOUT", 0)
    monkeypatch.setattr(torch, "randperm", torch.arange)  # the CPU's masks share the order's stream
    learned = Learned(schedule=Schedule(max_epochs=6, batch_size=32), precision="float32")
    on_cuda, on_cpu = on_both(lambda: retrieve(learned, task).index)
    assert (on_cuda == on_cpu).mean() > 0.95


@pytest.mark.parametrize(
    "method", [Method("dlinear"), Method("sparsetsf"), Method("dlinear", "pfrp")]
)
def test_a_forecaster_learns_the_same(on_both, method):
    target = make_target(synthetic_series(rows=4000))
    settings = ReleaseSettings(
        dataset="", bank_size=200, top_k=5, encoder_epochs=2, max_epochs=2, precision="float32"
    )

    def forecasts():
        return fit_recipe(target, 48, settings.recipe(method, target, 48), 0).forecasts()

    on_cuda, on_cpu = on_both(forecasts)
    assert np.abs(on_cuda - on_cpu).mean() < 0.01 * on_cpu.std()


def test_dtw_agrees():
    asked, known = np.random.default_rng(0).standard_normal((2, 9, 20), np.float32)
    np.testing.assert_allclose(dtw(asked, known, "cuda"), dtw(asked, known, "cpu"), rtol=1e-5)
