import io
import sys

import pytest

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
