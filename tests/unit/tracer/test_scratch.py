"""What a killed run leaves is cleared by the next one, and nothing else is."""

import os
import subprocess
import sys
import time

import pytest

from kptiprof.tracer.capture.spool import tidy_abandoned_spools
from kptiprof.tracer.files import output as files
from kptiprof.tracer.files.scratch import scratch_folder


def killed_after(code, folder):
    script = f"import os, pathlib; here = pathlib.Path('.'); {code}; os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script], cwd=folder).returncode == -9


def test_a_killed_writers_draft_is_cleared_and_a_living_ones_is_not(tmp_path):
    with scratch_folder("draft", tmp_path) as living:
        killed_after(
            "from kptiprof.tracer.files.output import whole_file; "
            "writing = whole_file(here / 'a', False); writing.__enter__().write_text('half')",
            tmp_path,
        )
        assert len(list(tmp_path.iterdir())) == 2
        files.write_text(tmp_path / "b", "whole", force=False)
        assert set(tmp_path.iterdir()) == {living, tmp_path / "b"}


@pytest.mark.parametrize(("hours", "cleared"), [(23, False), (25, True)])
def test_another_nodes_folder_is_judged_by_its_last_change(tmp_path, hours, cleared):
    (folder := tmp_path / ".kptiprof-draft-00000000-1-x").mkdir()
    (folder / "file").touch()
    (users := tmp_path / "kptiprof-results").mkdir()
    os.utime(folder / "file", (0, time.time() - 3600 * hours))
    for each in (folder, users):
        os.utime(each, (0, 0))
    with scratch_folder("draft", tmp_path):
        assert (folder.exists(), users.exists()) == (not cleared, True)


def test_a_spool_is_removed_only_if_it_holds_no_run(tmp_path):
    killed_after(
        "from kptiprof.tracer.capture.spool import Spool; Spool.beside(here / 'empty'); "
        "(Spool.beside(here / ('é' * 127)).folder / '0.json').touch()",
        tmp_path,
    )
    (kept,) = tidy_abandoned_spools(tmp_path)
    assert (list(tmp_path.iterdir()), kept.name[1]) == ([kept], "é")


def test_a_file_that_appears_at_the_last_moment_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "check_writable", lambda *_: None)
    (tmp_path / "a").write_text("precious")
    with pytest.raises(files.NameTaken):
        files.write_text(tmp_path / "a", "new", force=False)
    assert (tmp_path / "a").read_text() == "precious"
