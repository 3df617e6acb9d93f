"""As for sources, no file, log or error may have a password."""

from tests.data_lake.sources.mirrors.conftest import (  # noqa: F401
    _away_from_the_developers_own_servers,
    _no_file_or_log_has_the_secret,
    dead_port,
    refusal,
)
