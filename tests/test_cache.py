import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from commands import full_disk

from whm_core import cache, fingerprint
from whm_core.batch.shipped import PACKAGE
from whm_core.fingerprint import digest
from whm_core.retrieval.learned import Learned
from whm_core.studies.experiment import evaluate
from whm_core.studies.methods import paper_methods
from whm_core.training import Schedule
from whm_core.workers import run_units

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
        ("retrieval/saraf.py", "_SEGMENTS = 5", False),
    ],
)
def test_only_an_edit_to_a_stages_own_code_discards_it(
    tmp_path, monkeypatch, module, addition, discards
):
    before = fingerprint.source_digest("whm_core.retrieval.reranker")
    shutil.copytree(PACKAGE, tmp_path / "whm_core")
    with (tmp_path / "whm_core" / module).open("a") as file:
        file.write(addition)
    monkeypatch.setattr(fingerprint, "_ROOT", tmp_path)
    monkeypatch.setattr(fingerprint, "_read_module", fingerprint._read_module.__wrapped__)
    assert (fingerprint.source_digest("whm_core.retrieval.reranker") != before) == discards


def test_results_do_not_depend_on_the_number_of_jobs(task, tmp_path, monkeypatch):
    run_units([int, int], jobs=2)  # workers that started with another cache
    results = []
    for jobs in (1, 2):
        monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path / str(jobs)))
        results.append(evaluate([task], paper_methods(max_epochs=3), seeds=[0, 1], jobs=jobs))
        assert len(list(tmp_path.glob(f"{jobs}/train_reranker/*"))) == 4
    pd.testing.assert_frame_equal(*results, check_exact=True)
