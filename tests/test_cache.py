import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor

from whm_core import cache, fingerprint
from whm_core.batch.shipped import PACKAGE
from whm_core.fingerprint import digest
from whm_core.retrieval.learned import Learned
from whm_core.studies.experiment import evaluate
from whm_core.studies.methods import paper_methods
from whm_core.training import Schedule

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


def test_a_failed_write_leaves_no_entry(task, models, monkeypatch):
    QUICK.train(task.history, 0)
    before = models()

    def full_disk(path, **arrays):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(cache.np, "savez", full_disk)
    with pytest.raises(OSError, match="No space"):
        QUICK.train(task.history, 1)
    assert models() == before


@pytest.mark.parametrize(
    ("module", "addition", "discards"),
    [
        ("retrieval/reranker.py", "_TEMPERATURE = 1", True),
        ("retrieval/network.py", "_DROPOUT = 0.2", True),
        ("protocol/windows.py", "EPSILON = 1", True),  # imported at one remove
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
    results = []
    for jobs in (1, 2):
        get_reusable_executor().shutdown()  # workers keep the environment that they started with
        monkeypatch.setenv("WHM_CACHE_DIR", str(tmp_path / str(jobs)))
        results.append(evaluate([task], paper_methods(max_epochs=3), seeds=[0, 1], jobs=jobs))
        assert len(list(tmp_path.glob(f"{jobs}/train_reranker/*"))) == 4
    get_reusable_executor().shutdown()
    pd.testing.assert_frame_equal(*results, check_exact=True)
