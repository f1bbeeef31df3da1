import copy
import math
import subprocess
import sys
from dataclasses import replace

import naive
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from whm_core import training
from whm_core.data.load import synthetic_series
from whm_core.errors import WhmError
from whm_core.protocol.retriever import retrieve
from whm_core.retrieval import network, reranker
from whm_core.retrieval.network import FastReranker, Lists, PairFeatures, Reranker
from whm_core.retrieval.pattern import pattern_pool
from whm_core.retrieval.reranker import Learned, listwise_objective, shuffled_order, soft_targets
from whm_core.studies.experiment import evaluate, make_tasks
from whm_core.studies.methods import guided_methods, paper_methods
from whm_core.training import Hardware, Objective, Schedule, Stepper, epochs_of, seeded, train


def random_case(seed, queries=3, pool=5, extra=0, dtype=torch.float32):
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.normal(size=shape).astype(np.float32)

    lists = Lists(
        query_context=normal(queries, 7),
        memory_context=normal(9, 7 + extra),
        index=rng.integers(0, 9, (queries, pool)),
        similarity=normal(queries, pool),
    )
    with seeded(seed), torch.no_grad():
        model = FastReranker(lists.width, dtype)
        for weight in model.parameters():  # away from the ones and zeros that would hide a slip
            weight += 0.2 * torch.randn_like(weight)
    return lists, model, normal(queries, pool) ** 2


def slow_scores(model, lists, masks=lambda q, place: (1, 1)):
    weights = dict(model.named_parameters())
    s, z, c = map(torch.tensor, (lists.similarity, lists.query_context, lists.memory_context))
    return [
        [naive.reranker(weights, s[q, p], z[q], c[i], masks(q, p)) for p, i in enumerate(row)]
        for q, row in enumerate(lists.index)
    ]


@given(st.integers(0, 999), st.sampled_from([0, 3, 8]), st.booleans())
def test_scores_match_the_slow_twin(seed, extra, reused):
    lists, model, _ = random_case(seed, extra=extra)
    expected = [[score.item() for score in row] for row in slow_scores(model, lists)]
    np.testing.assert_allclose(
        model.score(PairFeatures(lists, "cpu", reused=reused)), expected, atol=1e-5
    )


@pytest.fixture(params=[True, False], ids=["convolution", "product"])
def either_kernel(request, monkeypatch):
    monkeypatch.setattr(network, "has_avx512", lambda: request.param)


@pytest.mark.usefixtures("either_kernel")
def test_the_fast_form_scores_as_the_plain_network_does():
    lists, fast, _ = random_case(0, extra=3)
    plain = Reranker(fast.network, lists.width)
    plain.load_state_dict(fast.state_dict())
    features = PairFeatures(lists, "cpu", reused=False)
    np.testing.assert_allclose(fast.score(features), plain.score(features), atol=1e-5)


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="torch is older than 2.9")
def test_scoring_bears_a_users_choice_of_precision():
    lists, model, _ = random_case(0)
    usual = model.score(features := PairFeatures(lists, "cpu", reused=False))
    convolutions = torch.backends.cudnn.conv
    earlier, convolutions.fp32_precision = convolutions.fp32_precision, "ieee"
    try:
        np.testing.assert_array_equal(model.score(features), usual)
    finally:
        convolutions.fp32_precision = earlier


def test_a_gpu_without_kernels_is_passed_over_and_named(monkeypatch, caplog):
    def no_kernel(*size, device):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    training._gpu_computes.cache_clear()
    try:
        assert Hardware.detect().device == "cpu"
    finally:
        training._gpu_computes.cache_clear()
    assert "the CPU is used (CUDA error: no kernel image is available)" in caplog.text


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.03)])
def test_the_loss_and_its_gradient_match_the_slow_twin_with_dropout(
    monkeypatch, precision, tolerance
):
    lists, model, distance = random_case(0, queries=20, dtype=getattr(torch, precision))
    features = PairFeatures(lists, "cpu", reused=True)
    kept, gelu = [], network.functional.gelu
    monkeypatch.setattr(network.functional, "gelu", lambda h: kept.append(h > -1000) or gelu(h))
    targets = soft_targets(distance, lists.similarity)
    with seeded(0):
        loss = listwise_objective(features, targets, None).loss(model, torch.arange(20))
    for mask in kept:
        assert mask.float().mean() == pytest.approx(0.9, abs=0.015)

    scores = slow_scores(model, lists, lambda q, place: [mask[q, place] / 0.9 for mask in kept])
    slow = sum(map(naive.listwise_loss, scores, distance.tolist())) / 20
    assert loss.item() == pytest.approx(slow.item(), rel=tolerance)
    fast_gradient, slow_gradient = (
        torch.cat([part.flatten() for part in torch.autograd.grad(value, model.parameters())])
        for value in (loss, slow)
    )
    assert (fast_gradient - slow_gradient).norm() < tolerance * slow_gradient.norm()


def test_steps_are_those_of_torchs_adamw():
    x = torch.arange(12.0).view(4, 3)
    objective = Objective(4, lambda model, rows: model[0](x[rows]).square().mean())
    with seeded(0):
        ours = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Linear(2, 1))  # one is unused
    theirs, step = copy.deepcopy(ours), Stepper(ours, 0.1, math.inf)
    optimiser = torch.optim.AdamW(theirs.parameters(), weight_decay=0.1)
    for rate in (0.1, 0.05, 0.2):
        step.set_rate(rate)
        step(objective, torch.arange(4))
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        objective.loss(theirs, torch.arange(4)).backward()
        optimiser.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_each_step_drops_other_units():
    lists, model, _ = random_case(0)
    features = PairFeatures(lists, "cpu", reused=True)[torch.arange(3)]
    with seeded(0):
        assert len({model(features).sum().item() for _ in range(10)}) == 10


def test_training_does_not_import_torchs_compiler():
    """It takes about a second, which the forecast of one series cannot spare."""
    code = """import sys, torch, whm_core.training as t
objective = t.Objective(1, lambda model, rows: model(torch.ones(1)).sum())
t.train(torch.nn.Linear(1, 1), lambda epoch: [(objective, torch.arange(1))], t.Schedule())
sys.exit("torch._dynamo" in sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_residual_starts_at_a_tenth():
    assert FastReranker(29).alpha.item() == pytest.approx(0.1)


def test_padding_in_a_short_pool_changes_neither_the_loss_nor_the_gradient():
    lists, model, distance = random_case(0, pool=8)
    lists.similarity[:, 5:] = -np.inf
    short = replace(lists, index=lists.index[:, :5], similarity=lists.similarity[:, :5])
    results = []
    for each in (lists, short):
        features = PairFeatures(each, "cpu", reused=False)
        targets = soft_targets(distance[:, : features.pool_size], each.similarity)
        objective = listwise_objective(features, targets, None)
        loss = objective.loss(model.eval(), torch.arange(3))
        results.append((loss, *torch.autograd.grad(loss, model.network[0].weight)))
    torch.testing.assert_close(*results)
    assert (model.score(PairFeatures(lists, "cpu", reused=False))[:, 5:] < -1e6).all()


@pytest.mark.parametrize(
    ("schedule", "batches", "same_rows"),
    [
        (Schedule(), [128, 42], True),
        (Schedule(sample=130), [128, 2], False),
        (Schedule(sample=130, fresh_samples=False), [128, 2], True),
    ],
)
def test_an_epoch_takes_each_row_once_and_keeps_its_short_batch(schedule, batches, same_rows):
    with seeded(0):
        epoch = epochs_of(torch.nn.Linear(1, 1), [Objective(170, None)], schedule)
        first, second = ([rows for _, rows in epoch(number)] for number in (0, 1))
    assert list(map(len, first)) == batches
    first, second = (torch.cat(rows).tolist() for rows in (first, second))
    assert len(set(first)) == len(first)
    assert first != second
    assert (set(first) == set(second)) == same_rows


def one_step_down(slope=1):
    return lambda epoch: [(Objective(1, lambda model, rows: model.bias.sum() * slope), [0])]


def test_the_rate_halves_on_a_plateau():
    model, seen = torch.nn.Linear(1, 1), []
    schedule = Schedule(halve_after=2, weight_decay=0)
    train(
        model,
        one_step_down(),
        schedule,
        validate=lambda: seen.append(model.bias.item()) or 1,
    )
    # Under a constant gradient, each of Adam's steps is as long as the rate.
    assert -np.diff(seen) == pytest.approx([1e-3] * 3 + [5e-4] * 3, rel=1e-3)


def test_training_stops_after_its_patience_and_restores_the_best_epoch():
    model, seen = torch.nn.Linear(1, 1), []
    errors = iter([5, 4, 4.5, 3, 3, 9, 0])

    def validate():
        seen.append(model.bias.item())
        return next(errors)

    curve = train(model, one_step_down(), Schedule(patience=2), validate=validate)
    assert curve == [5, 4, 4.5, 3]
    assert len(set(seen)) == 6
    assert model.bias.item() == seen[3]


def test_divergence_is_an_error():
    model = torch.nn.Linear(1, 1)
    with pytest.raises(WhmError, match="diverged in epoch 1"):
        train(model, one_step_down(np.nan), Schedule())
    with pytest.raises(WhmError, match="no epoch had a finite error"):
        train(torch.nn.Linear(1, 1), one_step_down(), Schedule(), validate=lambda: np.nan)


@given(st.lists(st.integers(2, 9), min_size=1, max_size=4), st.integers(0, 999))
def test_a_roll_keeps_to_the_channel_and_leaves_no_query_its_own_future(sizes, seed):
    channel = np.repeat(np.arange(len(sizes)), sizes)
    for how in ("permute", "roll"):
        order = shuffled_order(channel, how, np.random.default_rng(seed))
        assert sorted(order) == list(range(len(channel)))
        assert (channel[order] == channel).all()
    assert (order != np.arange(len(channel))).all()


@pytest.fixture
def supervision(monkeypatch, task):
    monkeypatch.setattr(reranker, "train_reranker", lambda *arguments, **options: arguments[2])
    return lambda **options: Learned(**options).train(task.history, 0)


def test_the_shuffled_control_learns_from_other_futures_but_is_judged_on_true_ones(supervision):
    true, shuffled = supervision(), supervision(shuffled=True)
    np.testing.assert_array_equal(true.judge, shuffled.judge)
    np.testing.assert_array_equal(true.judge, true.refit[1])
    assert not np.allclose(shuffled.select, true.select)
    assert not np.allclose(shuffled.select, shuffled.refit[0])


def test_deconfounding_subtracts_the_mean_distance_to_the_channels_queries(supervision, task):
    true, deconfounded = supervision(), supervision(deconfounded=True)
    queries, memory = task.history.train.queries, task.history.train.memory
    pool = pattern_pool(queries, memory, task.settings).index[0]
    earlier = [
        phase.future[phase.channel == 0] for phase in (queries, task.history.validation.queries)
    ]
    for taught, futures in (
        (deconfounded.select, earlier[0]),
        (deconfounded.refit[0], np.vstack(earlier)),
    ):
        prior = [np.mean([naive.distance(y, memory.future[i]) for y in futures]) for i in pool]
        assert np.ptp(true.select[0] - prior - taught[0]) < 1e-4  # equal but for a constant


def test_training_learns_and_leaves_the_callers_random_state():
    state, tasks = torch.get_rng_state(), make_tasks(synthetic_series(), [24])
    methods = paper_methods("pattern", "learned", "shuffled", max_epochs=4)
    scores = evaluate(tasks, methods, jobs=1)
    error = scores.groupby("method")["analog_mse"].mean()
    assert error["learned"] < 0.9 * min(error["pattern"], error["shuffled"])
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("name", [*paper_methods(), *guided_methods()])
def test_no_retriever_depends_on_the_batch_that_a_query_is_in(task, name):
    retriever = (paper_methods(max_epochs=2) | guided_methods(max_windows=500))[name]
    whole = retrieve(retriever, task).index
    for rows in (slice(50, 51), slice(3, 19)):
        part = retrieve(retriever, replace(task, queries=task.queries[rows])).index
        np.testing.assert_array_equal(part, whole[rows])


BRIEFLY = Schedule(max_epochs=2)


@pytest.mark.parametrize("sees_futures", [False, True])
def test_a_fitted_reranker_scores_bare_pasts_as_it_does_the_tasks_own(task, sees_futures):
    learned, memory = Learned(schedule=BRIEFLY, sees_futures=sees_futures), task.history.memory
    fitted, pool = (
        learned.fitted(task.history, 0),
        pattern_pool(task.queries, memory, task.settings),
    )
    contexts = fitted.context(task.queries.past), fitted.context(memory.past)
    scores = fitted.score(*contexts, pool, memory.future)
    np.testing.assert_array_equal(pool.best(scores, 4), retrieve(learned, task).index)


def test_the_temperature_the_network_and_the_loss_each_change_what_is_learnt(task):
    def weights(**options):
        return Learned(schedule=BRIEFLY, precision="float32", **options).train(task.history, 0)[
            "refit"
        ]

    usual, sign = weights(), [1]

    def loss(scores, targets):
        return sign[0] * torch.nn.functional.cross_entropy(scores, targets)

    np.testing.assert_array_equal(weights(loss=loss), usual)
    sign[0] = -1  # no key could see this, so nothing may have been stored
    assert not np.allclose(weights(loss=loss), usual)
    assert not np.allclose(weights(temperature=2), usual)
    assert len(weights(network=lambda width: torch.nn.Linear(width, 1))) == 1 + 29 + 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperature": 0}, "above 0"),
        ({"network": torch.nn.Identity()}, "a function that builds one"),
        ({"network": lambda width: torch.nn.Linear(width, 2)}, "one number for each"),
        ({"loss": lambda scores, targets: scores - targets}, "tensor of one number"),
    ],
)
def test_a_part_that_cannot_serve_is_named(task, options, cause):
    with pytest.raises(WhmError, match=cause):
        retrieve(Learned(**options), task)
