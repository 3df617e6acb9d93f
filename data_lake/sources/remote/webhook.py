"""Tell someone of a failure."""

import logging

import httpx2
from tenacity import wait_fixed

from .retries import retrying

_ATTEMPTS, _SECONDS = 3, 10


def notify(url: str, dataset: str, error: str) -> None:
    """Never raises, so that the failure itself is what a caller sees."""
    body = {"dataset": dataset, "error": error, "text": f"winnowrec could not retrain {dataset}."}
    attempts = retrying(_ATTEMPTS, wait_fixed(1))
    try:
        attempts(lambda: httpx2.post(url, json=body, timeout=_SECONDS).raise_for_status())
    except (httpx2.HTTPError, httpx2.InvalidURL) as failure:
        # Not its message, since a webhook's URL is often its secret.
        logging.getLogger("winnowrec").warning(f"The webhook failed: {type(failure).__name__}")
