from dataclasses import replace

import naive_pfrp
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from in_process import metrics_of
from torch import nn

from whm_core.data.synthetic import synthetic_series
from whm_core.errors import WhmError
from whm_core.evaluation.audit import leak_audit
from whm_core.retrieval.pattern import unit_length
from whm_core.retrieval.reranker import Learned
from whm_core.studies import backbones
from whm_core.studies.backbones import SparseTSF
from whm_core.studies.pfrp.bank import build_bank
from whm_core.studies.pfrp.dtw import dtw
from whm_core.studies.pfrp.encoder import (
    EncoderRetriever,
    contrastive_loss,
    encoder_network,
    fit_encoder,
)
from whm_core.studies.pfrp.forecaster import Given, network
from whm_core.studies.pfrp.fusion import PFRP
from whm_core.studies.pfrp.lookup import look_up
from whm_core.studies.pfrp.medoids import k_medoids
from whm_core.studies.pfrp.recipes import Design, Encoding
from whm_core.studies.pfrp.target import PFRP_HORIZONS, z_scores
from whm_core.training import seeded
from whm_tools.batch.plan import shipped_jobs
from whm_tools.studies.pfrp import raft, tables
from whm_tools.studies.pfrp.cookbook import Cookbook
from whm_tools.studies.pfrp.loading import load_target, make_target, periodicity
from whm_tools.studies.pfrp.rivals import no_change_scores, our_scores, raft_scores
from whm_tools.studies.pfrp.scoring import forecaster_scores
from whm_tools.studies.pfrp.summary import over_seeds, seed_means
from whm_tools.studies.pfrp.trained import trained

SMALL = Cookbook(
    dataset="", bank_size=60, top_k=3, encoder_epochs=1, max_epochs=1, precision="float32"
)


@pytest.fixture(scope="module")
def target():
    return make_target(synthetic_series("synthetic_cycle", rows=3000, channels=1))


def altered_from(target, row):
    return replace(target, values=np.concatenate([target.values[:row], 3 - target.values[row:]]))


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("ETTh1", (8640, 2880, 2880)),
        ("ETTm2", (34560, 11520, 11520)),
        ("Weather", (36887, 5270, 10539)),
        ("Electricity", (18412, 2632, 5260)),
    ],
)
def test_the_splits_are_the_releases(real, name, rows):
    real("electricity_partial" if name == "Electricity" else name)
    series = load_target(name)
    counts = [
        len(make_target(series).windows(part, 96)) for part in ("train", "validation", "test")
    ]
    assert counts == [rows[0] - 95 - 96, rows[1] - 95, rows[2] - 95]
    assert (series.name, series.origin) == (name, "published")
    assert series.values.min() > -9999


def test_periodicity_is_near_the_papers_figure_6(real):
    assert periodicity(real("ETTh1")) == pytest.approx(0.128, abs=0.001)
    assert periodicity(real("ETTh2")) == pytest.approx(0.073, abs=0.001)


def test_a_file_without_ot_is_refused(real):
    real("traffic_partial")
    with pytest.raises(WhmError, match="named OT"):
        load_target("traffic_partial")


def test_a_trial_on_validation_holds_no_test_row():
    series = synthetic_series(rows=3000)
    end = make_target(series).validation_end
    assert len(make_target(series, "validation").values) == end
    altered = replace(series, values=np.vstack([series.values[:end], -series.values[end:]]))
    assert periodicity(altered, "validation") == periodicity(series, "validation")
    assert periodicity(altered) != periodicity(series)


def test_a_flat_window_scores_zero():
    assert not z_scores(np.full((2, 96), 0.1, np.float32)).any()


@given(st.integers(0, 999), st.integers(1, 20))
def test_medoids_match_their_twin(seed, count):
    keys = unit_length(np.random.default_rng(seed).normal(0.3, 1, (80, 4)))
    assert list(k_medoids(keys, count)) == naive_pfrp.k_medoids(keys, count)


def test_identical_keys_give_distinct_medoids():
    assert len(set(k_medoids(np.eye(2)[np.arange(30) % 2], 7))) == 7


@given(st.integers(0, 999), st.integers(1, 9))
def test_dtw_matches_its_twin(seed, steps):
    asked, known = np.random.default_rng(seed).standard_normal((2, 3, steps), np.float32)
    expected = [[naive_pfrp.dtw(a, b) for b in known] for a in asked]
    np.testing.assert_allclose(dtw(asked, known, "cpu"), expected, rtol=1e-4, atol=1e-6)


@given(st.integers(0, 999), st.integers(1, 5))
def test_the_contrastive_loss_matches_its_twin(seed, apart):
    rng = np.random.default_rng(seed)
    case = rng.normal(size=(12, 4)), rng.normal(size=(12, 6)), rng.permutation(12)
    ours = contrastive_loss(*map(torch.tensor, case), apart).item()
    assert ours == pytest.approx(naive_pfrp.contrastive_loss(*case, apart))


@pytest.mark.parametrize(("entries", "normalised"), [(9, True), (9, False), (50, True)])
def test_the_wrapper_matches_its_twin_with_any_backbone(entries, normalised):
    design = Design(bank_size=entries, top_k=4, normalised_fusion=normalised)
    with seeded(0):
        model = PFRP(
            nn.Sequential(nn.Linear(10, 6), nn.Tanh()), torch.randn(entries, 6), 10, design
        )
        nn.init.normal_(model.output[2].weight)
        inputs = torch.randn(5, 10), torch.randint(entries, (5, 4)), torch.rand(5, 4)
    ours = model(*inputs)
    twin = torch.stack(
        [naive_pfrp.fuse(model, *row, normalised) for row in zip(*inputs, strict=True)]
    )
    torch.testing.assert_close(ours, twin)
    gradients = (
        torch.autograd.grad(said.square().sum(), model.parameters()) for said in (ours, twin)
    )
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_the_gates_have_the_published_size():
    model = PFRP(None, torch.zeros(30, 720), 96, Design(bank_size=30, top_k=20))
    weights = [*model.parameters(), *encoder_network("mlp", 96).parameters()]
    assert round(4 * sum(map(torch.numel, weights)) / 2**20, 2) == 1.57


def test_sparsetsf_is_its_convolution_and_a_map_for_each_phase():
    model, past = SparseTSF(12, 8, period=4), torch.randn(3, 12)
    centred = past - past.mean(dim=1, keepdim=True)
    smoothed = centred + model.smooth(centred[:, None])[:, 0]
    for phase in range(4):
        expected = model.across(smoothed[:, phase::4]) + past.mean(dim=1, keepdim=True)
        torch.testing.assert_close(model(past)[:, phase::4], expected)


@pytest.mark.parametrize("shape", [(1, 40), (3, 12), (20, 2)])
def test_inception_is_the_mean_of_six_convolutions(shape):
    layer, image = backbones.Inception(2, 3), torch.randn(2, 2, *shape)
    nn.init.normal_(layer.biases)
    each = [
        nn.functional.conv2d(image, kernel, bias, padding="same")
        for kernel, bias in zip(layer.kernels, layer.biases, strict=True)
    ]
    torch.testing.assert_close(backbones.convolve(image, *layer.merged()), sum(each) / 6)


@pytest.mark.parametrize("backbone", ["dlinear", "sparsetsf", "patchtst", "timesnet"])
def test_a_forecast_does_not_depend_on_its_batch(target, backbone):
    recipe = SMALL.recipe(f"{backbone}/pfrp", target, 24)
    with seeded(0):
        model = network(recipe, 24, Given(np.ones((9, 24), np.float32)))
        past = torch.randn(8, 96) + 9 * (torch.arange(96) * torch.arange(8)[:, None] / 3).sin()
        inputs = past, torch.randint(9, (8, 3)), torch.rand(8, 3)
        model(*inputs)  # a training step's statistics
    with torch.no_grad():
        alone = torch.cat([model.eval()(*(part[[row]] for part in inputs)) for row in range(8)])
        torch.testing.assert_close(model(*inputs), alone, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("variant", "leaks"), [("pfrp", False), ("pfrp_as_released", True)])
def test_only_the_release_lets_a_training_window_retrieve_its_own_future(target, variant, leaks):
    design = SMALL.recipe(f"dlinear/{variant}", target, 24).design
    bank = build_bank(target, design, 0)
    pool = look_up(target, bank, design, 24, Learned(), 0)
    shared = [
        range(max(entry, window + 96), min(entry + 96 + 720, window + 96 + 24))
        for window in target.windows("train", 24)
        for entry in bank.windows[pool.index[window]]
    ]
    assert any(shared) == leaks


@pytest.mark.parametrize(
    "name", ["dlinear/pfrp", "sparsetsf/pfrp_as_released", "dlinear/pfrp_by_learned"]
)
def test_later_rows_move_no_forecast(target, name):
    found = (
        trained(one, 24, name, SMALL, 0)
        for one in (target, altered_from(target, target.validation_end + 50))
    )
    before, after = (one.feed.run(one.model, "test") for one in found)
    np.testing.assert_array_equal(before[:51], after[:51])
    assert (before[51] != after[51]).any()


def test_our_forecasters_learn_from_no_test_row_and_beat_no_change(target):
    before, after = (
        our_scores(one, [24], max_windows=500, precision="auto", seeds=[0], jobs=1)
        for one in (target, altered_from(target, target.validation_end + 50))
    )
    early = before["time"] <= target.validation_end + 50 - 24
    pd.testing.assert_frame_equal(
        before[early].drop(columns="queries"), after[early].drop(columns="queries")
    )
    assert (
        before.groupby(["method", "variant"])["mse"].mean().max()
        < no_change_scores(target, [24])["mse"].mean() / 2
    )


def test_each_ablation_changes_the_forecasts(target):
    changes = (
        "unmasked short_exclusion raw_fusion no_confidence_gate no_output_gate no_gates "
        "no_backbone by_mse by_pearson by_pattern by_learned lookback_positives "
        "forecasting_encoder bank_size_70 top_k_2 "
    )
    names = ["sparsetsf/pfrp", *(f"sparsetsf/pfrp_{change}" for change in changes.split())]
    scores = forecaster_scores(target, [24], names, SMALL, seeds=[0], jobs=1)
    assert scores.groupby("variant")["mse"].mean().nunique() == len(names)


def test_dtw_retrieves_a_bank_entry_for_itself(target):
    design = Design(
        bank_size=2, top_k=1, retrieval="dtw", masked=False, encoding=Encoding(epochs=1)
    )
    bank = build_bank(target, design, 0)
    pool = look_up(target, bank, design, 720, Learned(), 0)
    assert pool.index[bank.windows].tolist() == [[0], [1]]
    assert (pool.score[bank.windows] == 1).all()


@pytest.mark.parametrize("kind", ["patchtst", "timesnet"])
def test_a_large_encoder_learns_keys_of_unit_length(target, kind):
    windows = np.arange(0, 800, 50)
    objective = target.pasts[windows], target.futures(24)[windows], windows
    first, later = (
        fit_encoder(*objective, Encoding(network=kind, epochs=n), 0)(objective[0]) for n in (1, 2)
    )
    np.testing.assert_allclose(np.linalg.norm(later, axis=1), 1, rtol=1e-5)
    assert later.shape == (16, 16)
    assert not np.allclose(first, later)


def test_the_release_is_not_ablated_by_what_it_already_does(tmp_path):
    chosen = {"variants": ["pfrp_as_released"], "ablations": ["unmasked", "no_gates"]}
    brief = {"encoder_epochs": 1, "rivals": [], "as_retriever": False}
    variants = set(metrics_of("06_pfrp_comparison", chosen | brief, tmp_path)["variant"].dropna())
    assert {"pfrp_as_released", "pfrp_as_released_no_gates"} <= variants
    assert not any("unmasked" in name for name in variants)


def test_a_frozen_chronos_is_fused(target, monkeypatch):
    from whm_tools.studies.pfrp import pretrained

    def ramp(pasts, steps):
        return np.broadcast_to(np.arange(1, steps + 1, dtype=np.float32), (len(pasts), 9, steps))

    monkeypatch.setattr(pretrained, "chronos_quantiles", ramp)
    monkeypatch.setattr(pretrained, "chronos_fingerprint", lambda: "a ramp")
    _, parts = trained(target, 96, "chronos/pfrp", SMALL, 0).explain(2500)
    np.testing.assert_allclose(parts.local, target.pasts[2500, -1] + np.arange(1, 97), atol=1e-4)
    assert 0 < parts.trust < 1


def test_too_small_a_bank_is_an_error(target):
    with pytest.raises(WhmError, match="Raise bank_size"):
        trained(target, 24, "dlinear/pfrp_top_k_59", SMALL, 0)
    with pytest.raises(WhmError, match="more than the 1285 training windows"):
        trained(target, 24, "dlinear/pfrp_bank_size_5000", SMALL, 0)


@pytest.mark.parametrize("window", [700, 2500])
def test_rafts_retrieval_matches_its_twin(target, window):
    memory = target.windows("train", 24)
    twin = [
        naive_pfrp.raft_future(target.values, window, memory, 24, g, 10, window in memory)
        for g in (4, 2, 1)
    ]
    np.testing.assert_allclose(
        raft.retrieved_futures(target, 24, 10)[window], np.concatenate(twin), atol=1e-4
    )


def test_rafts_choice_ignores_the_test_rows(target):
    before, after = (
        raft_scores(one, [24], SMALL, seeds=[0], jobs=1)[
            ["learning_rate", "neighbours", "validation_mse", "mse"]
        ].iloc[0]
        for one in (target, altered_from(target, target.validation_end))
    )
    assert list(before == after) == [True, True, True, False]


def test_the_encoder_passes_the_leak_audit(series, settings):
    audit = leak_audit(EncoderRetriever(epochs=2), series, settings, cuts=2, jobs=1)
    assert audit["queries"].min() > 0
    assert not audit["changed"].any()


def test_the_release_departs_from_the_text_as_described(target):
    def recipe(name, step):
        return Cookbook(dataset="ETTm1").recipe(name, replace(target, step_seconds=step), 336)

    text, release = recipe("dlinear/pfrp", 900), recipe("dlinear/pfrp_as_released", 900)
    assert (text.design.encoding.apart, release.design.encoding.apart) == (48, 16)
    assert (text.design.normalised_fusion, release.design.normalised_fusion) == (True, False)
    assert text.schedule == recipe("dlinear", 900).schedule != release.schedule


def test_every_shipped_recipe_exists(target):
    runs = [job.parameters for job in shipped_jobs("paper") if job.name.startswith("pfrp")]
    designs = {
        Cookbook(**run.limits).recipe(f"{backbone}/pfrp_{ablation}", target, horizon).design
        for run in runs
        for backbone in run.backbones
        for ablation in ["", *run.ablations]
        for horizon in run.horizons
    }
    assert {design.bank_size for design in designs} >= {1000, 3000, 4000}


def made_up_scores(horizons, errors):
    rows = [
        {
            "dataset": "ETTh1",
            "horizon": h,
            "method": method,
            "variant": "",
            "seed": 0,
            "mse": h * test,
            "validation_mse": validation,
        }
        for h in horizons
        for method, (validation, test) in errors.items()
    ]
    return over_seeds(seed_means(pd.DataFrame(rows)))


def test_only_all_four_horizons_make_a_mean():
    assert "mean" not in set(made_up_scores(PFRP_HORIZONS[:3], {"dlinear": (1, 1)})["horizon"])
    table = tables.table_2(made_up_scores(PFRP_HORIZONS, {"dlinear": (1, 1)}), "mse")
    assert table.loc[("ETTh1", "DLinear"), ("alone", "ours")] == np.mean(PFRP_HORIZONS)
    assert (table["All four", "horizons"] == "not run").sum() == 27


def test_our_best_is_chosen_on_validation():
    best = tables.our_best(made_up_scores(PFRP_HORIZONS, {"guide": (2, 1), "scenarios": (1, 2)}))
    assert list(best.loc["ETTh1", ["chosen on validation", "MSE", "its MSE"]]) == [
        "Scenarios",
        2 * np.mean(PFRP_HORIZONS),
        0.0766,
    ]
