"""Send text through Apprise. An address is a secret: it is never shown, logged or stored."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import apprise
from pydantic import SecretStr

from ...warehouse.errors import UsageError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_LONGEST_TITLE, _LONGEST_BODY = 200, 8000
_TIMEOUT_SECONDS = 60


class Recipient:
    def __init__(self, number: int, address: SecretStr) -> None:
        self.name = f"address {number} of [alerts] notify"
        text = address.get_secret_value()
        if unset := [name for name in _VARIABLE.findall(text) if not os.environ.get(name)]:
            raise UsageError(f"{self.name} needs the environment variable {unset[0]}, which is not set.")
        text = _VARIABLE.sub(lambda match: os.environ[match[1]].strip(), text)
        # Slow and short, so that the stored digest cannot give a password away.
        self.digest = hashlib.pbkdf2_hmac("sha256", text.encode(), b"landaudit", 100_000, 4).hex()
        self._service = apprise.Apprise(asset=apprise.AppriseAsset(interpret_emojis=False))
        with _unlogged():
            if not self._service.add(text):
                raise UsageError(f"{self.name} is not an address that Apprise knows.")

    def send(self, title: str, body: str, is_good_news: bool) -> bool:
        kind = apprise.NotifyType.SUCCESS if is_good_news else apprise.NotifyType.WARNING
        with _unlogged():
            result = self._service.notify(
                title=_inert(title).replace("\n", " ")[:_LONGEST_TITLE],
                body=_inert(body)[:_LONGEST_BODY],
                notify_type=kind,
                body_format=apprise.NotifyFormat.TEXT,
                timeout=_TIMEOUT_SECONDS,
            )
        return bool(result)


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
