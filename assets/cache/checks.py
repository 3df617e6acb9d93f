"""Checks that a stage makes before it stores a result, so that no way to it can pass them by."""

from collections.abc import Mapping

from winnowrec.data_lake.errors import InputError


class FailedCheckError(InputError):
    def __init__(self, asset: str, faults: Mapping[str, int]) -> None:
        failed = ", ".join(f"{name} in {count:,} rows" for name, count in faults.items() if count)
        super().__init__(f"{asset} fails its check {failed}. Look at the files and encoders.")
        self.asset, self.faults = asset, faults


def require_no_faults(asset: str, **faults: int) -> None:
    """`faults` has the number of bad rows by the name of the check."""
    if any(faults.values()):
        raise FailedCheckError(asset, faults)
