"""Send text through Apprise. An address is a secret: it is never shown, logged or stored."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Literal

from pydantic import SecretStr

from ...warehouse.errors import UsageError

Outcome = Literal["accepted", "failed", "unanswered"]
"""`unanswered`: the service was reached and then kept silent, so the message may have arrived or not."""

ANSWER_SECONDS = 60

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_LONGEST_TITLE, _LONGEST_BODY = 200, 8000
_CUT = " [...]\n"


class Recipient:
    def __init__(self, name: str, address: str) -> None:
        import apprise  # only projects that send alerts wait for it

        self.name = name
        # Slow and short, so that the stored digest cannot give a password away.
        self.digest = hashlib.pbkdf2_hmac("sha256", address.encode(), b"landaudit", 100_000, 4).hex()
        asset = apprise.AppriseAsset(interpret_emojis=False, service_timeout=0)
        with _unlogged():
            service = apprise.Apprise.instantiate(address, asset)
        if service is None:
            raise UsageError(f"{name} is not an address that Apprise knows.")
        # Apprise's own defaults are to wait 4 s for an answer, and to send a text that is too long as it is.
        if not re.search(r"[?&]rto=", address, re.IGNORECASE):
            service.socket_read_timeout = ANSWER_SECONDS
        self._is_cut = not re.search(r"[?&]overflow=", address, re.IGNORECASE)
        if self._is_cut:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self._service = service

    def send(self, title: str, body: str, is_good_news: bool) -> Outcome:
        import apprise

        service, title = self._service, _inert(title).replace("\n", " ")[:_LONGEST_TITLE]
        room = service.body_maxlen - len(title) - 20 if self._is_cut else _LONGEST_BODY
        connecting, answering = service.request_timeout
        began = monotonic()
        with _unlogged():
            result = apprise.Apprise(service).notify(
                title=title,
                body=_shortened(_inert(body), min(room, _LONGEST_BODY)),
                notify_type=apprise.NotifyType.SUCCESS if is_good_news else apprise.NotifyType.WARNING,
                body_format=apprise.NotifyFormat.TEXT,
                timeout=connecting + 2 * answering,
            )
        if result:
            return "accepted"
        # Apprise does not say why it failed, but the time that it took tells which limit was reached.
        waited = monotonic() - began
        return "unanswered" if waited >= answering and not answering <= connecting <= waited else "failed"


def recipients_of(entries: Iterable[SecretStr]) -> tuple[list[Recipient], list[str]]:
    """Each address of `[alerts] notify` once (an entry may hold several), and what is wrong with any."""
    recipients: dict[str, Recipient] = {}
    problems = []
    for number, entry in enumerate(entries, 1):
        from apprise.utils.parse import parse_urls

        name, text = f"address {number} of [alerts] notify", entry.get_secret_value()
        if unset := [variable for variable in _VARIABLE.findall(text) if not os.environ.get(variable)]:
            problems.append(f"{name} needs the environment variable {unset[0]}, which is not set.")
            continue
        text = _VARIABLE.sub(lambda match: os.environ[match[1]].strip(), text)
        addresses = parse_urls(text, store_unparseable=False) or [text]
        for part, address in enumerate(addresses, 1):
            try:
                recipient = Recipient(f"part {part} of " * (len(addresses) > 1) + name, address)
            except UsageError as error:
                problems.append(str(error))
            else:
                recipients.setdefault(recipient.digest, recipient)
    return list(recipients.values()), problems


def _shortened(body: str, room: int) -> str:
    """Cut to `room` bytes, sparing the last line, which says what to do. Apprise cuts any excess."""
    details, _, advice = body.rpartition("\n")
    room_for_details = room - len((_CUT + advice).encode())
    if len(body.encode()) <= room or room_for_details < 100:
        return body[:_LONGEST_BODY]
    return details.encode()[:room_for_details].decode(errors="ignore") + _CUT + advice


def _inert(text: str) -> str:
    """Apprise escapes markup, but would let a file named `@everyone` call a whole chat."""
    return _CONTROL.sub(" ", text).replace("@", "@\u200b")


@contextmanager
def _unlogged() -> Iterator[None]:
    """Apprise and urllib3 log addresses, and Prefect can be set to forward any logger to its server."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(before)
