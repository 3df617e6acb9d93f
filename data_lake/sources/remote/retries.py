"""Whether a failed request is worth repeating, and when."""

import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import httpx2
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt
from tenacity.wait import wait_base

LONGEST_PAUSE_SECONDS = 60
"""No run waits longer than this for a server that asks it to."""
_LONGEST_RETRY_AFTER_SECONDS = 7 * 86_400


def may_pass(error: BaseException) -> bool:
    """Whether trying again soon could succeed."""
    if isinstance(error, httpx2.HTTPStatusError):
        status = error.response.status_code
        return status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    is_hopeless = isinstance(error, httpx2.UnsupportedProtocol)
    return isinstance(error, httpx2.TransportError) and not is_hopeless


def retry_after_seconds(error: BaseException | None) -> float:
    """The server's Retry-After, which is seconds or a date: 0 without one, else 1 to a week."""
    if not isinstance(error, httpx2.HTTPStatusError):
        return 0
    text = error.response.headers.get("Retry-After", "")
    try:
        if text.isdecimal():
            seconds = float(text)
        else:
            date = parsedate_to_datetime(text)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    except ValueError, OverflowError:
        return 0
    return min(max(seconds, 1), _LONGEST_RETRY_AFTER_SECONDS)


def retrying(attempts: int, wait: wait_base) -> Retrying:
    """Pauses as `wait` says, or longer if the server asks for it."""

    def pause(state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        return max(wait(state), retry_after_seconds(error))

    def is_worth_waiting(error: BaseException) -> bool:
        return may_pass(error) and retry_after_seconds(error) <= LONGEST_PAUSE_SECONDS

    retry = retry_if_exception(is_worth_waiting)
    return Retrying(retry=retry, stop=stop_after_attempt(attempts), wait=pause, reraise=True)
