import logging
import os
import socket
from traceback import format_exception

import pytest

from tests.servers import SECRET
from winnowrec.pipelines import api


@pytest.fixture(autouse=True)
def _away_from_the_developers_own_servers(monkeypatch, tmp_path_factory):
    for name in [name for name in os.environ if name.startswith(("PG", "AWS_", "NETRC"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(autouse=True)
def _no_file_or_log_has_the_secret(tmp_path, caplog, capfd):
    caplog.set_level(logging.INFO)
    yield
    said = [*capfd.readouterr(), *(record.getMessage() for record in caplog.get_records("call"))]
    assert [text for text in said if SECRET in text] == []
    for path in tmp_path.rglob("*"):
        assert SECRET not in path.name
        assert not path.is_file() or SECRET.encode() not in path.read_bytes(), path


@pytest.fixture
def dead_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def refusal():
    """Gives the message of a call that fails. No error in its chain may have the secret."""

    def refused(function, *arguments, **options):
        with pytest.raises(api.InputError) as caught:
            function(*arguments, **options)
        error, seen = caught.value, []
        while error and error not in seen:
            seen.append(error)
            assert SECRET not in "".join(format_exception(error, limit=0))
            error = error.__cause__ or error.__context__
        return str(caught.value)

    return refused
