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

import whm_core as whm
from whm_core.cache import stored_files
from whm_core.data import synthetic_series
from whm_core.errors import WhmError
from whm_core.evaluation import leak_audit
from whm_core.retrieval.pattern import unit_length
from whm_core.studies import backbones
from whm_core.studies.backbones import SparseTSF
from whm_core.studies.pfrp import (
    PFRP,
    PFRP_HORIZONS,
    Design,
    EncoderRetriever,
    Encoding,
    build_bank,
    compare_forecasts,
    contrastive_loss,
    fit_encoder,
    fit_forecaster,
    look_up,
    make_target,
    z_scores,
)
from whm_core.studies.pfrp.bank import k_medoids
from whm_core.studies.pfrp.encoder import encoder_network
from whm_core.training import seeded, weights_of
from whm_tools.batch.plan import shipped_jobs
from whm_tools.studies.pfrp import (
    Ablation,
    Method,
    ReleaseSettings,
    fit_recipe,
    forecaster_scores,
    load_benchmark,
    metrics,
    periodicity,
    recipes,
    rival_scores,
)
from whm_tools.studies.pfrp.recipes import dtw, network
from whm_tools.studies.pfrp.rivals import (
    no_change_scores,
    our_scores,
    raft_neighbours,
    raft_scores,
    retrieved_futures,
)

SMALL = ReleaseSettings(
    dataset="", bank_size=60, top_k=3, encoder_epochs=1, max_epochs=1, precision="float32"
)
DESIGN = Design(bank_size=60, top_k=3, encoding=Encoding(epochs=1))


def ablated(backbone, ablation):
    return Method(backbone, "pfrp", Ablation.named(ablation))


def trained(target, horizon, method):
    return fit_recipe(target, horizon, SMALL.recipe(method, target, horizon), 0)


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
    series = load_benchmark(name)
    counts = [
        len(make_target(series).windows(part, 96)) for part in ("train", "validation", "test")
    ]
    assert counts == [rows[0] - 95 - 96, rows[1] - 95, rows[2] - 95]
    assert (series.name, series.origin) == (name, "published")
    assert series.values.min() > -9999


def test_periodicity_is_near_the_papers_figure_6(real):
    assert periodicity(real("ETTh1")) == pytest.approx(0.128, abs=0.001)
    assert periodicity(real("ETTh2")) == pytest.approx(0.073, abs=0.001)


def test_another_column_is_never_named_as_the_papers(real):
    series = real("ETTh1")
    target = make_target(series, "HUFL")
    assert (make_target(series).name, target.name) == ("ETTh1", "ETTh1_HUFL")
    np.testing.assert_allclose(
        target.mean + target.std * target.values, series.values[:14400, 0], atol=1e-4
    )
    with pytest.raises(WhmError, match="Did you mean 'HUFL'"):
        make_target(series, "hufl_")


def test_a_trial_on_validation_holds_no_test_row():
    series = synthetic_series(rows=3000)
    end = make_target(series).validation_end
    assert len(make_target(series, holdout="validation").values) == end
    altered = replace(series, values=np.vstack([series.values[:end], -series.values[end:]]))
    assert periodicity(altered, holdout="validation") == periodicity(series, holdout="validation")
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


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_the_written_out_layer_is_torchs_with_dropout_in_the_same_places(dtype, tolerance):
    with seeded(0):
        layer, tokens = backbones.TransformerLayer(16, 4, 32, dtype), torch.randn(3, 5, 16)
        nn.init.normal_(layer.self_attn.in_proj_bias)
        pull = torch.randn_like(tokens)
    dropped = []
    layer.drop.forward = lambda units: dropped.append(units.numel()) or units
    for part in (layer.dropout, layer.dropout1, layer.dropout2):
        part.p = 0
    layer.self_attn.dropout = 0
    ours, torchs = layer(tokens), nn.TransformerEncoderLayer.forward(layer, tokens)
    gradients = (torch.autograd.grad(said, layer.parameters(), pull) for said in (ours, torchs))
    for found, expected in [(ours, torchs), *zip(*gradients, strict=True)]:
        assert (found - expected).norm() < tolerance * expected.norm()
    assert dropped == [3 * 4 * 5 * 5, 3 * 5 * 16, 3 * 5 * 32, 3 * 5 * 16]


def test_dropout_drops_a_tenth_of_the_units_independently_and_keeps_the_mean():
    with seeded(0):
        kept = backbones.Dropout()(torch.ones(100_001))
    assert kept.unique().tolist() == pytest.approx([0, 1 / 0.9])
    dropped = (kept[:-1] == 0).view(-1, 4).float()  # these four share a draw
    expected = 0.01 + 0.09 * torch.eye(4)
    torch.testing.assert_close(dropped.T @ dropped / len(dropped), expected, atol=0.006, rtol=0)
    assert backbones.Dropout().eval()(torch.ones(99)).sum() == 99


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
    recipe = SMALL.recipe(Method(backbone, "pfrp"), target, 24)
    with seeded(0):
        model = network(recipe, 96, 24, np.ones((9, 24), np.float32))
        past = torch.randn(8, 96) + 9 * (torch.arange(96) * torch.arange(8)[:, None] / 3).sin()
        inputs = past, torch.randint(9, (8, 3)), torch.rand(8, 3)
        model(*inputs)  # a training step's statistics
    with torch.no_grad():
        alone = torch.cat([model.eval()(*(part[[row]] for part in inputs)) for row in range(8)])
        torch.testing.assert_close(model(*inputs), alone, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("variant", "leaks"), [("pfrp", False), ("pfrp_as_released", True)])
def test_only_the_release_lets_a_training_window_retrieve_its_own_future(target, variant, leaks):
    design = SMALL.recipe(Method("dlinear", variant), target, 24).design
    bank = build_bank(target, design, 24)
    pool = look_up(target, bank, design, 24)
    shared = [
        range(max(entry, window + 96), min(entry + 96 + 720, window + 96 + 24))
        for window in target.windows("train", 24)
        for entry in bank.windows[pool.index[window]]
    ]
    assert any(shared) == leaks


@pytest.mark.parametrize(
    "method",
    [
        Method("dlinear", "pfrp"),
        Method("sparsetsf", "pfrp_as_released"),
        ablated("dlinear", "by_learned"),
    ],
)
def test_later_rows_move_no_forecast(target, method):
    found = (
        trained(one, 24, method)
        for one in (target, altered_from(target, target.validation_end + 50))
    )
    before, after = (one.forecasts() for one in found)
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
    names = [
        Method("sparsetsf", "pfrp"),
        *(ablated("sparsetsf", change) for change in changes.split()),
    ]
    scores = forecaster_scores(target, [24], names, SMALL, seeds=[0], jobs=1)
    assert scores.groupby("variant")["mse"].mean().nunique() == len(names)


def test_dtw_retrieves_a_bank_entry_for_itself(target):
    recipe = SMALL.recipe(ablated("dlinear", "by_dtw"), target, 24)
    design = replace(recipe.design, bank_size=2, top_k=1, masked=False)
    found = fit_recipe(target, 24, replace(recipe, design=design), 0)
    _, index, score = found.batches.inputs(found.bank.windows.tolist())
    assert index.tolist() == [[0], [1]]
    assert (score == 1).all()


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
    def ramp(pasts, steps):
        return np.broadcast_to(np.arange(1, steps + 1, dtype=np.float32), (len(pasts), 9, steps))

    monkeypatch.setattr(recipes, "chronos_quantiles", ramp)
    monkeypatch.setattr(recipes, "chronos_fingerprint", lambda: "a ramp")
    _, parts = trained(target, 96, Method("chronos", "pfrp")).explain(2500)
    np.testing.assert_allclose(parts.local, target.pasts[2500, -1] + np.arange(1, 97), atol=1e-4)
    assert 0 < parts.trust < 1


def test_too_small_a_bank_is_an_error(target):
    with pytest.raises(WhmError, match="Raise bank_size"):
        trained(target, 24, ablated("dlinear", "top_k_59"))
    with pytest.raises(WhmError, match="more than the 1285 training windows"):
        trained(target, 24, ablated("dlinear", "bank_size_5000"))


@pytest.mark.parametrize("window", [700, 2500])
def test_rafts_retrieval_matches_its_twin(target, window):
    memory = target.windows("train", 24)
    twin = [
        naive_pfrp.raft_future(target.values, window, memory, 24, g, 10, window in memory)
        for g in (4, 2, 1)
    ]
    np.testing.assert_allclose(
        retrieved_futures(target, 24, raft_neighbours(target, 24), 10)[window],
        np.concatenate(twin),
        atol=1e-4,
    )


def test_rafts_choice_ignores_the_test_rows(target):
    before, after = (
        raft_scores(one, [24], SMALL.schedule(), seeds=[0], jobs=1)[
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
    def recipe(variant):
        quarters = replace(target, step_seconds=900)
        return ReleaseSettings(dataset="ETTm1").recipe(Method("dlinear", variant), quarters, 336)

    text, release = recipe("pfrp"), recipe("pfrp_as_released")
    assert (text.design.encoding.apart, release.design.encoding.apart) == (48, 16)
    assert (text.design.normalised_fusion, release.design.normalised_fusion) == (True, False)
    assert text.schedule == recipe(None).schedule != release.schedule


def test_every_shipped_recipe_exists(target):
    runs = [job.parameters for job in shipped_jobs("paper") if job.name.startswith("pfrp")]
    designs = {
        ReleaseSettings(dataset=run.dataset, **run.limits)
        .recipe(Method(backbone, "pfrp", ablation), target, horizon)
        .design
        for run in runs
        for backbone in run.backbones
        for ablation in [None, *map(Ablation.named, run.ablations)]
        for horizon in run.horizons
    }
    assert {design.bank_size for design in designs} >= {1000, 3000, 4000}


def test_only_all_four_horizons_make_a_mean():
    def horizon_means(horizons):
        scores = no_change_scores(make_target(synthetic_series(rows=8000)), horizons)
        return metrics(scores).query("metric == 'mse'").set_index("horizon")["value"]

    assert "mean" not in horizon_means(PFRP_HORIZONS[:3])
    means = horizon_means(PFRP_HORIZONS)
    assert means["mean"] == pytest.approx(means.drop("mean").mean())


@pytest.fixture
def own_file(tmp_path, monkeypatch):
    """A clean weekly cycle round 500, with a gap in each part, and a series that starts late."""
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path / "cache"))
    day = np.arange(1200)
    table = pd.DataFrame(
        {
            "date": pd.date_range("2020-01-01", periods=1200),
            "sales": 500 + 40 * np.sin(2 * np.pi * day / 7),
            "visits": np.cos(day),
        }
    )
    table.loc[[*range(300, 310), *range(900, 905), *range(1100, 1106)], "sales"] = np.nan
    table.loc[:199, "visits"] = np.nan
    table.to_csv(tmp_path / "shop.csv", index=False)
    return tmp_path / "shop.csv"


def test_a_module_is_wrapped_trained_and_scored_on_a_file_and_nothing_is_cached(own_file):
    target = make_target(whm.read_series(own_file), "sales", lookback=21)
    mine = nn.Sequential(nn.Linear(21, 16), nn.BatchNorm1d(16), nn.Linear(16, 5))
    before, lone_last = weights_of(mine), len(target.windows("train", 5)) - 1
    alone = fit_forecaster(mine, target, 5, batch_size=lone_last, max_epochs=1)
    wrapped = fit_forecaster(mine, target, 5, DESIGN, learning_rate=0.01, max_epochs=3)
    scores = pd.concat([alone.scores("mine"), wrapped.scores("mine/pfrp")])

    assert (compare_forecasts(scores, [("mine", "mine/pfrp")])["low"] > 0).all()
    assert set(range(960, 1196)) - set(scores["time"]) == set(range(1096, 1127))
    assert scores["leaking_share"].max() == 0
    truth = 500 + 40 * np.sin(2 * np.pi * np.arange(1200, 1205) / 7)
    np.testing.assert_allclose(wrapped.predict(), truth, atol=5)
    np.testing.assert_array_equal(weights_of(mine), before)
    assert not stored_files()


def test_a_series_that_starts_late_is_split_within_its_own_rows(own_file):
    target = make_target(whm.read_series(own_file), "visits")
    assert (len(target.values), target.train_end, target.observed.all()) == (1000, 700, True)


def test_every_backbone_and_rival_takes_a_file_with_gaps_and_any_lookback(own_file):
    target = make_target(whm.read_series(own_file), "sales", lookback=31)
    methods = [Method(name, "pfrp") for name in ("dlinear", "sparsetsf")]
    rivals = ["pattern", "learned", "raft", "ours"]
    scores = pd.concat(
        [
            forecaster_scores(target, [5], methods, SMALL, seeds=[0], jobs=1),
            rival_scores(target, [5], rivals, "dlinear", SMALL, 500, seeds=[0], jobs=1),
        ]
    )
    errors = scores.groupby(["method", "variant"])["mse"].agg(
        lambda errors: errors.mean(skipna=False)
    )
    assert len(errors) == 10
    assert (errors.drop("zero") < errors["zero", ""]).all()
    assert not stored_files()


def test_a_changed_module_is_trained_afresh_on_a_benchmark(target):
    class Scaled(nn.Module):
        factor = 1

        def forward(self, past):
            return self.factor * past[:, -24:]

    def local():
        return fit_forecaster(Scaled(), target, 24, DESIGN, max_epochs=1).explain(2500)[1]

    first = local()
    Scaled.factor = 2
    second = local()
    torch.testing.assert_close(second.local, 2 * first.local)
    assert first.trust != second.trust
    frozen = fit_forecaster(Scaled(), target, 24).forecasts()
    np.testing.assert_array_equal(frozen, 2 * target.pasts[target.windows("test", 24), -24:])


def test_a_seed_fixes_a_backbone_that_is_built_from_its_sizes(target):
    first, again, other = (
        fit_forecaster(nn.Linear, target, 24, max_epochs=1, seed=seed).predict()
        for seed in (0, 0, 1)
    )
    assert list(first) == list(again) != list(other)


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (nn.Linear(96, 1), r"gave \(3, 1\)"),
        (nn.Linear(48, 24), "raised"),
        (nn.GRU(96, 24), "gave a tuple"),
    ],
)
def test_a_backbone_of_the_wrong_shape_is_refused(target, module, cause):
    with pytest.raises(WhmError, match=rf"\(3, 96\) to one of \(3, 24\), and it {cause}"):
        fit_forecaster(module, target, 24, DESIGN)


def test_the_notebook_runs_on_a_file(own_file, tmp_path):
    chosen = {"dataset": str(own_file), "column": "sales", "lookback": 28, "holdout": "validation"}
    brief = {"encoder_epochs": 1, "bank_size": 5000, "as_retriever": False, "rivals": []}
    found = metrics_of("06_pfrp_comparison", chosen | brief, tmp_path / "run")
    assert set(found["dataset"]) == {"shop.csv_validation"}
    assert not list((tmp_path / "cache").rglob("*.npz"))
