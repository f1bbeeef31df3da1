import io
import sys
import time

import pytest
import torch

from whm_core.training import Schedule, train
from whm_core.workers import run_units


class KernelStream(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture(autouse=True)
def _not_under_whm(monkeypatch):
    monkeypatch.delenv("WHM_PROGRESS", raising=False)


def test_a_short_job_leaves_nothing_in_a_log(capsys):
    assert run_units([int] * 50, jobs=1, label="Counting") == [0] * 50
    assert capsys.readouterr() == ("", "")


def test_a_notebooks_bar_is_not_on_stderr(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := KernelStream())
    run_units([int] * 2, jobs=1, label="Counting")
    assert "Counting: 2/2" in capsys.readouterr().out
    assert not stream.getvalue()


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_bar_shows_the_epoch_of_a_unit_that_is_still_training(jobs, tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def write(self, text):
            if "0/1" in text and "epoch 2 of at most 3" in text:
                (tmp_path / "seen").touch()

    def unit():
        def batches(epoch):
            deadline = time.monotonic() + 30
            while epoch == 1 and not (tmp_path / "seen").exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            return []

        train(torch.nn.Linear(1, 1), batches, Schedule(max_epochs=3), validate=lambda: 1)
        return (tmp_path / "seen").exists()

    monkeypatch.setenv("WHM_PROGRESS", "terminal")
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert run_units([unit], jobs=jobs, label="Training") == [True]
