import os
import stat

import pytest

from whm_core.files import written_whole


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (target := tmp_path / "kept.csv").write_text("old")
    with pytest.raises(OSError, match="full"), written_whole(target) as draft:
        draft.write_text("half")
        raise OSError("full")
    assert [(path, path.read_text()) for path in tmp_path.iterdir()] == [(target, "old")]


def test_a_written_file_has_the_umasks_permissions_and_keeps_its_link(tmp_path):
    (link := tmp_path / "link.csv").symlink_to(target := tmp_path / "real.csv")
    usual = os.umask(0o027)
    try:
        with written_whole(link) as draft:
            assert draft.suffix == ".csv"
            draft.write_text("new")
    finally:
        os.umask(usual)
    assert link.is_symlink() and target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
