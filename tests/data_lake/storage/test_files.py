import os

from winnowrec.data_lake.storage.files import write_atomically


def test_a_file_is_flushed_through_a_handle_that_may_write_as_windows_demands(
    tmp_path, monkeypatch
):
    written = []
    monkeypatch.setattr(os, "fsync", lambda handle: written.append(os.write(handle, b"")))
    write_atomically(tmp_path / "record", "whole")
    assert (written, (tmp_path / "record").read_text()) == ([0], "whole")
