import importlib
import itertools
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from commands import contents, full_disk

import whm_core
from whm_core import cache, fingerprint, progress, training
from whm_core.data.catalog import Benchmark
from whm_core.data.load import read_benchmark
from whm_core.fingerprint import digest
from whm_core.guidance import Guided
from whm_core.protocol.task import make_task
from whm_core.retrieval import network, reranker, rules
from whm_core.retrieval.reranker import Learned
from whm_core.studies.experiment import evaluate, make_tasks
from whm_core.studies.methods import Effort, paper_methods
from whm_core.training import Schedule
from whm_core.workers import run_units
from whm_tools.batch.cli import main
from whm_tools.batch.shipped import ROOT

QUICK = Learned(schedule=Schedule(max_epochs=1), precision="float32")


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path))
    return lambda: {path: path.stat().st_mtime_ns for path in tmp_path.glob("train_reranker/*")}


def test_a_digest_covers_content_shape_type_and_nesting():
    zeros = np.zeros(4, np.float32)
    different = [
        zeros,
        zeros + 1,
        zeros.reshape(2, 2),
        zeros.view(np.int32),
        1,
        1.0,
        "1",
        True,
        None,
        [[1], 2],
        [[1, 2]],
        {"a": 1},
        {"b": 1},
        Schedule(),
        Schedule(patience=1),
    ]
    assert len(set(map(digest, different))) == len(different)
    assert digest(np.arange(6)[::2]) == digest(np.array([0, 2, 4]))
    with pytest.raises(TypeError, match="cache key"):
        digest(object())


def test_only_the_same_data_settings_seed_and_precision_hit(task, task_with, models):
    first = QUICK.train(task.history, 0)
    stored = models()
    np.testing.assert_array_equal(QUICK.train(task.history, 0)["refit"], first["refit"])
    assert models() == stored

    edited = task_with()
    edited.history.train.queries.future[0, 0] += 0.01
    QUICK.train(edited.history, 0)
    QUICK.train(task_with(k=3).history, 0)
    QUICK.train(task.history, 1)
    for change in (
        {"precision": "bfloat16"},
        {"shuffled": True},
        {"schedule": Schedule(max_epochs=2)},
    ):
        replace(QUICK, **change).train(task.history, 0)
    assert len(models()) == 7


@pytest.mark.parametrize("kept", [0, 3, 5000])
def test_a_truncated_entry_is_made_again(task, models, kept):
    first = QUICK.train(task.history, 0)
    (path,) = models()
    path.write_bytes(path.read_bytes()[:kept])
    np.testing.assert_array_equal(QUICK.train(task.history, 0)["refit"], first["refit"])


def test_damage_to_any_byte_of_an_entry_is_never_served(tmp_path, monkeypatch):
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path))
    expected = {"first": [1, 2], "second": [3.5]}

    def stage():
        return expected

    stage.__module__ = "whm_core.threads"
    stage = cache.cached(stage)
    stage()
    (path,) = cache.stored_files()
    whole = path.read_bytes()
    for place, byte in enumerate(whole):
        path.write_bytes(whole[:place] + bytes([byte ^ 0xFF]) + whole[place + 1 :])
        assert {name: array.tolist() for name, array in stage().items()} == expected


def test_a_full_disk_loses_no_result_and_leaves_no_entry(task, models):
    with cache.empty_cache():
        expected = QUICK.train(task.history, 1)
    with pytest.warns(UserWarning, match="cannot be written"), full_disk(1000):
        found = QUICK.train(task.history, 1)
    np.testing.assert_array_equal(found["refit"], expected["refit"])
    assert not [path for path in cache.cache_dir().rglob("*") if path.is_file()]


def test_a_killed_writers_draft_is_removed_but_not_a_live_ones(task, models, tmp_path):
    (folder := tmp_path / "train_reranker").mkdir()
    old, new = (folder / f".whm-{letter * 32}.writing" for letter in "ab")
    old.touch(), new.touch()
    os.utime(old, (0, 0))
    QUICK.train(task.history, 0)
    assert (old.exists(), new.exists()) == (False, True)


@pytest.mark.parametrize(
    ("module", "addition", "discards"),
    [
        ("retrieval/reranker.py", "_TEMPERATURE = 1", True),
        ("retrieval/network.py", "_DROPOUT = 0.2", True),
        ("protocol/windows.py", "EPSILON = 1", True),  # imported at one remove
        ("threads.py", "_THREADS = 2", True),
        ("workers.py", "_BATCH = 2", False),
        ("retrieval/network.py", "# a comment", False),
        ("retrieval/rules.py", "_SEGMENTS = 5", False),
    ],
)
def test_only_an_edit_to_a_stages_own_code_discards_it(
    tmp_path, monkeypatch, module, addition, discards
):
    before = fingerprint.source_code("whm_core.retrieval.reranker")
    shutil.copytree(ROOT / "whm_core", tmp_path / "whm_core")
    with (tmp_path / "whm_core" / module).open("a") as file:
        file.write(addition)
    monkeypatch.setattr(fingerprint, "_ROOT", tmp_path)
    for memo in ("_text", "_read_module"):
        monkeypatch.setattr(fingerprint, memo, getattr(fingerprint, memo).__wrapped__)
    assert (fingerprint.source_code("whm_core.retrieval.reranker") != before) == discards


@pytest.mark.parametrize(
    "stage",
    [
        "whm_tools.studies.pfrp.recipes",
        "whm_core.studies.pfrp.encoder",
        "whm_tools.studies.pfrp.rivals",
        "whm_tools.studies.finance.forecasters",
    ],
)
def test_training_does_not_hang_on_addresses_or_published_figures(stage):
    modules = fingerprint.source_code(stage)
    assert "whm_core.training" in modules
    assert not {"whm_core.data.catalog", "whm_tools.studies.tables"} & modules.keys()


_RELOADING = """
import importlib, pathlib, warnings
from whm_core.data.load import synthetic_series
from whm_core.protocol.settings import Settings
from whm_core.protocol.task import make_task
from whm_core.retrieval import pattern

task = make_task(synthetic_series(rows=900), Settings(horizon=8, lookback=24, pool_size=20))
best = lambda: pattern.pattern_pool(task.queries, task.history.memory, task.settings).score.max()
before, file = best(), pathlib.Path(pattern.__file__)
file.write_text(file.read_text("utf-8").replace("return rows /", "return 2 * rows /"), "utf-8")
with warnings.catch_warnings(action="error"):
    assert best() == before
importlib.reload(pattern)
print(round(best() / before))
"""


def test_code_that_is_edited_and_reloaded_neither_reads_nor_fills_the_cache(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "whm_core", tmp_path / "whm_core")
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path / "cache"))
    command = [sys.executable, "-c", _RELOADING]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "4\n"
    assert "pattern.unit_length was changed" in done.stderr
    assert len(cache.stored_files()) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setattr(network, "_DROPOUT", 0.5),
        lambda patch: patch.setitem(training._ADAMW_DEFAULTS, "beta1", 0.5),
        lambda patch: patch.setattr(reranker, "standardise", lambda values, real: values),
        lambda patch: patch.setattr(network.FastReranker, "_drop", lambda self, hidden: hidden),
        lambda patch: patch.setattr(network.Reranker, "alpha", property(lambda self: self.scale)),
        lambda patch: patch.setattr(reranker.standardise, "__code__", (lambda v, r: v).__code__),
    ],
    ids=["constant", "entry", "function", "method", "property", "autoreload"],
)
def test_a_change_in_a_live_session_neither_reads_nor_fills_the_cache(task, models, change):
    usual = QUICK.train(task.history, 0)["refit"]
    stored = models()
    with pytest.MonkeyPatch.context() as patch:
        change(patch)
        changed, _ = run_units([partial(QUICK.train, task.history, n) for n in (0, 1)], jobs=2)
    assert not np.allclose(changed["refit"], usual)
    assert models() == stored
    QUICK.train(task.history, 1)
    assert len(models()) == 2


def test_a_change_to_an_uncached_rule_is_not_lost_on_the_way_to_workers(monkeypatch):
    monkeypatch.setattr(rules, "_SEGMENTS", 3)
    assert run_units([lambda: rules._SEGMENTS] * 2, jobs=2) == [3, 3]


def test_no_module_of_the_core_seems_changed_by_being_used(task):
    for module in pkgutil.walk_packages(whm_core.__path__, "whm_core."):
        importlib.import_module(module.name)
    evaluate([task], Effort(max_epochs=1, max_windows=500).methods(), jobs=1)
    assert not fingerprint.changed_in_memory(fingerprint.loaded_core())


def test_afresh_writes_but_does_not_read_and_off_wins(task, models):
    QUICK.train(task.history, 0)
    (path,) = models()
    os.utime(path, (0, 0))
    with cache.no_cache(), cache.afresh():
        QUICK.train(task.history, 0)
    assert cache.use_cache(False)
    run_units([partial(QUICK.train, task.history, 1)], jobs=2)
    assert not cache.use_cache(True)
    assert models() == {path: 0}
    with cache.afresh():
        QUICK.train(task.history, 0)
    assert models()[path] > 0


@pytest.mark.parametrize("asked", [{}, {"cache": True}])
def test_nothing_from_a_users_frame_is_cached_unless_asked(series, models, tmp_path, asked):
    frame = pd.DataFrame({"unique_id": "a", "ds": series.times, "y": series.values[:, 0]})
    (task,) = make_tasks(frame, [8], lookback=24, pool_size=20, **asked)
    evaluate([task], {"learned": QUICK, "guided": Guided(max_windows=300)}, jobs=1)
    QUICK.fitted(task.history, 1)
    assert bool(contents(tmp_path)) == bool(asked)


def test_results_do_not_depend_on_the_number_of_jobs(task, tmp_path, monkeypatch):
    run_units([int, int], jobs=2)  # workers that started with another cache
    results = []
    for jobs in (1, 2):
        monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path / str(jobs)))
        results.append(evaluate([task], paper_methods(max_epochs=3), seeds=[0, 1], jobs=jobs))
        assert len(list(tmp_path.glob(f"{jobs}/train_reranker/*"))) == 4
    pd.testing.assert_frame_equal(*results, check_exact=True)


def test_processes_that_share_a_cache_can_write_one_entry_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path / "cache"))

    def race(name):
        def stage(turn):
            (tmp_path / f"{turn} {name}").touch()
            deadline = time.monotonic() + 60
            while len(list(tmp_path.glob(f"{turn} *"))) < 2:  # both have missed the entry
                assert time.monotonic() < deadline
            return {"values": np.full(200_000, turn)}

        stage.__module__ = "whm_core.threads"
        stage = cache.cached(stage)
        return [stage(turn)["values"].mean() for turn in range(20) for _ in range(2)]

    found = run_units([partial(race, name) for name in "ab"], jobs=2)
    assert found == 2 * [np.repeat(range(20), 2).tolist()]
    assert len(contents(tmp_path / "cache")) == 20


def test_the_cache_is_listed_and_cleared_and_other_files_stay(task, models, tmp_path, capsys):
    QUICK.train(task.history, 0)
    (tmp_path / "empty").mkdir()
    for name in ("notes.txt", "train_reranker/mine.npz", f"train_reranker/{'a' * 64}.npz"):
        (tmp_path / name).write_text("mine")
    (tmp_path / f"train_reranker/.whm-{'a' * 32}.writing").touch()
    before = contents(tmp_path)
    assert main(["cache"]) == 0
    assert re.search(r"train_reranker +2 entries +0\.1 MB", capsys.readouterr().out)
    assert contents(tmp_path) == before
    assert main(["cache", "clear"]) == 0
    assert contents(tmp_path) == {name: text for name, text in before.items() if text == b"mine"}
    assert {path.name for path in tmp_path.iterdir()} == {"empty", "notes.txt", "train_reranker"}


def test_a_changed_data_file_misses_though_its_name_size_and_time_are_the_same(
    series, settings, models, tmp_path
):
    path = tmp_path / "toy.csv"
    toy = Benchmark(name="Toy", paths=(path.name,), shape=series.values.shape, credit="")
    table = pd.DataFrame(series.values, pd.date_range("2020", periods=900, name="date"))
    for change in (0, 0, 0.001):
        table.iloc[100, 0] += change
        table.to_csv(path, float_format="%+.4e")
        os.utime(path, (0, 0))
        QUICK.train(make_task(read_benchmark(toy, path), settings).history, 0)
        assert len(models()) == (2 if change else 1)


@pytest.mark.parametrize("jobs", [1, 2])
def test_no_cache_keeps_workers_off_the_disk_too(task, tmp_path, models, jobs):
    with cache.no_cache():
        (first,) = run_units([partial(QUICK.train, task.history, 0)], jobs=jobs, label=None)
    assert not contents(tmp_path)
    np.testing.assert_array_equal(QUICK.train(task.history, 0)["refit"], first["refit"])
    assert len(models()) == 1


@pytest.fixture
def stopped(monkeypatch, tmp_path):
    """Run some work with a checkpoint after each epoch, and stop it after so many epochs."""

    def run(work, after):
        begun = []

        def begin(*_):  # each epoch starts with a report
            if len(begun) == after:
                raise KeyboardInterrupt
            begun.append(1)

        file = SimpleNamespace(parent=tmp_path, write_text=begin, unlink=lambda: None)
        with monkeypatch.context() as patch, progress.reporting(file):
            patch.setattr(time, "monotonic", partial(next, itertools.count(0, 10)))
            try:
                return work(), len(begun)
            except KeyboardInterrupt:
                return None, len(begun)

    return run


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_stopped_training_resumes_and_ends_with_the_same_weights(task, models, stopped, precision):
    schedule = Schedule(max_epochs=4, patience=2, sample=64, learning_rate=0.01)
    work = partial(Learned(schedule=schedule, precision=precision).train, task.history, 0)
    with cache.no_cache():
        whole, epochs = stopped(work, None)
    assert epochs >= 4
    for _ in range(epochs - 1):  # one epoch at a time, through both phases
        assert stopped(work, 1) == (None, 1)
    resumed, left = stopped(work, None)
    assert (digest(resumed), left) == (digest(whole), 1)
    assert len(models()) == 1


def test_a_damaged_checkpoint_is_ignored_and_private_data_leaves_none(task, models, stopped):
    work = partial(
        replace(QUICK, schedule=Schedule(max_epochs=2, sample=64)).train, task.history, 0
    )
    with cache.no_cache():
        whole, epochs = stopped(work, None)
        stopped(work, 1)
    assert not models()
    stopped(work, 1)
    (checkpoint,) = models()
    checkpoint.write_bytes(checkpoint.read_bytes()[:-99])
    again, repeated = stopped(work, None)
    assert (digest(again), repeated) == (digest(whole), epochs)
