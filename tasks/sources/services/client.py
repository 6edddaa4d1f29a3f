"""HTTP for every service: retries with back-off, whole replies only, and no secret in any message."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from time import monotonic, sleep
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, urlsplit

import httpx
import tenacity

from ....warehouse.errors import InputError, LandauditError
from ....warehouse.project.providers import is_loopback
from ..base import Delivery
from ..limits import MIB, MOST_PARSED_BYTES
from ..tables.headers import refuse_web_page

LONGEST_REPLY_SECONDS = 1800
LONGEST_WAIT_SECONDS = 300
_FAILURES_IN_A_ROW = 3
_TIMEOUT = httpx.Timeout(300, connect=20)
_BACK_OFF = tenacity.wait_exponential(max=60) + tenacity.wait_random(0, 1)

Parsed = TypeVar("Parsed")

_secrets: set[str] = set()


class Halt(LandauditError):
    """No further request can succeed in this run."""


class Unavailable(InputError):
    """A failure that may pass."""

    retry_after: float = 0


class ServerError(Unavailable):
    """The service was reached, and answered with an error of its own."""


class Unusable(Unavailable):
    """A whole reply came, which cannot be read."""


class Refused(InputError):
    """The service will not answer this request as it stands."""

    def __init__(self, status: int, said: str) -> None:
        super().__init__(f"HTTP {status}" + f" ({said[:200]})" * bool(said))
        self.status, self.said = status, said


class WebPage(Refused):
    """A page for people came in place of data, as when a login is wanted."""

    def __init__(self, said: str) -> None:
        super().__init__(401, said)
        self.args = ("a web page came in place of data",)


def secret(name: str) -> str | None:
    """An environment variable whose value must never be shown."""
    return keep_secret(os.environ.get(name, "").strip(), name) or None


def keep_secret(value: str, name: str) -> str:
    if value:
        _secrets.update((value, quote(value, safe=""), quote_plus(value)))
    if not value.isprintable():
        raise Halt(f"{name} holds a line break or another character that cannot be sent")
    return value


def redacted(text: str) -> str:
    for value in sorted(_secrets, key=len, reverse=True):
        text = text.replace(value, "***")
    return text


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), ()
    return True


# httpx logs each address, and ARM's addresses hold the token.
for _name in ("httpx", "httpcore.http11"):
    logging.getLogger(_name).addFilter(_redact_record)


class Client(httpx.Client):
    def __init__(
        self, base_url: str, retries: int, *, has_quota: bool = False, busy_retries: int | None = None
    ) -> None:
        """With `has_quota`, status 429 means that the allowance is spent, and is not retried.

        `busy_retries` takes the place of `retries` where the service answers with an error of its own.
        """
        super().__init__(
            base_url=base_url,
            timeout=_TIMEOUT,
            follow_redirects=True,  # httpx drops the Authorization header on the way to another host
            event_hooks={"request": [self._keep_key_at_home]},
            max_redirects=10,
            headers={"User-Agent": f"landaudit/{version('landaudit')}", "Accept-Encoding": "gzip"},
            trust_env=not is_loopback(urlsplit(base_url).hostname or ""),
        )
        self.retries, self.has_quota = retries, has_quota
        self.busy_retries = retries if busy_retries is None else busy_retries

    def fetch(
        self,
        path: str,
        parse: Callable[[bytes], Parsed],
        method: str = "GET",
        *,
        once: bool = False,
        **request: Any,
    ) -> Parsed:
        """The parsed reply. One that `parse` refuses is taken to be cut short, and is asked for again."""
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            stop=tenacity.stop_after_attempt(1) if once else self._has_tried_enough,
            wait=_pause,
            sleep=sleep,
            reraise=True,
        )
        return attempts(self._attempt, method, path, parse, request)

    def _keep_key_at_home(self, request: httpx.Request) -> None:
        if (request.url.scheme, request.url.netloc) != (self.base_url.scheme, self.base_url.netloc):
            request.headers.pop("X-Api-Key", None)

    def _has_tried_enough(self, state: tenacity.RetryCallState) -> bool:
        is_busy = isinstance(state.outcome and state.outcome.exception(), ServerError)
        return state.attempt_number > (self.busy_retries if is_busy else self.retries)

    def _attempt(
        self, method: str, path: str, parse: Callable[[bytes], Parsed], request: dict[str, Any]
    ) -> Parsed:
        try:
            with self.stream(method, path, **request) as response:
                content = _whole(response)
        except httpx.TooManyRedirects:
            raise WebPage("") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # The error's own text may quote the request.
            kind = type(error).__name__
            raise Unavailable(f"no whole reply came from {self.base_url.host} ({kind})") from None
        status = response.status_code
        if status >= 500 or status == 408 or (status == 429 and not self.has_quota):
            failure = ServerError(f"{self.base_url.host} answered with HTTP {status}")
            failure.retry_after = _seconds_to_wait(response.headers.get("Retry-After", ""))
            if failure.retry_after > LONGEST_WAIT_SECONDS:
                raise Halt(
                    f"{failure}, and asks for a pause of {failure.retry_after:,.0f} s. Run again later"
                )
            raise failure
        if status != 200:
            raise Refused(status, _gist(content))
        try:
            refuse_web_page(content[:1000].decode("utf-8-sig", "replace"))
        except InputError:
            raise WebPage(_gist(content)) from None
        try:
            return parse(content)
        except InputError as error:
            raise Unusable(redacted(f"the reply cannot be used: {error}")) from None


def one_by_one(jobs: Iterable[tuple[str, Iterator[Delivery]]]) -> Iterator[Delivery]:
    """A job that fails is reported under its label and the others go on, unless the service is down."""
    failures = 0
    for label, pieces in jobs:
        try:
            yield from pieces
            failures = 0
        except InputError as error:
            failures = failures + 1 if isinstance(error, Unavailable | WebPage) else 0
            yield Delivery(problems=[redacted(f"{label}: {error}")])
        if failures == _FAILURES_IN_A_ROW:
            raise Halt("the service seems to be down. The next run resumes where this one stopped")


def _pause(state: tenacity.RetryCallState) -> float:
    failure = state.outcome and state.outcome.exception()
    return max(_BACK_OFF(state), failure.retry_after if isinstance(failure, Unavailable) else 0)


def _seconds_to_wait(retry_after: str) -> float:
    with suppress(ValueError):
        return int(retry_after)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    return 0


def _whole(response: httpx.Response) -> bytes:
    """httpx itself notices a body that is shorter than announced."""
    # httpx unpacks each block whole, which is safe for one layer of gzip but not for several.
    if response.headers.get("Content-Encoding", "").lower() not in ("", "identity", "gzip", "deflate"):
        raise InputError("the reply is packed in a way that was not asked for")
    content, deadline = bytearray(), monotonic() + LONGEST_REPLY_SECONDS
    for block in response.iter_bytes():
        content += block
        if len(content) > MOST_PARSED_BYTES:
            raise InputError(f"the reply is larger than {MOST_PARSED_BYTES // MIB} MiB")
        if monotonic() > deadline:
            raise Unavailable(f"the reply took more than {LONGEST_REPLY_SECONDS // 60} minutes")
    return bytes(content)


def _gist(content: bytes) -> str:
    """What a service said, as one line of plain text."""
    text = re.sub(r"<[^<>]*>", " ", redacted(content[:100_000].decode(errors="replace")))
    return "".join(filter(str.isprintable, " ".join(text.split())))[:5000]
