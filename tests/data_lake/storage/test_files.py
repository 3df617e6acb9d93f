import os
import time

from winnowrec.data_lake.storage import known_digests
from winnowrec.data_lake.storage.files import write_atomically
from winnowrec.data_lake.storage.store import Lake


def test_a_file_is_flushed_through_a_handle_that_may_write_as_windows_demands(
    tmp_path, monkeypatch
):
    written = []
    monkeypatch.setattr(os, "fsync", lambda handle: written.append(os.write(handle, b"")))
    write_atomically(tmp_path / "record", "whole")
    assert (written, (tmp_path / "record").read_text()) == ([0], "whole")


def test_a_large_file_is_read_again_only_once_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(known_digests, "LARGE_BYTES", 0)
    monkeypatch.setattr(known_digests, "SETTLED_SECONDS", 0.02)
    path, lake = tmp_path / "rows.csv", Lake.of(tmp_path)
    path.write_text("one")
    time.sleep(0.05)
    first, status = known_digests.known_digest(lake, path), path.stat()
    with monkeypatch.context() as patch:
        patch.setattr(known_digests, "file_digest", None)
        assert known_digests.known_digest(lake, path) == first
    path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert known_digests.known_digest(lake, path) != first
