"""Requests that carry an Earthdata Login token."""

import json
import os
import re
from collections.abc import Callable
from typing import Any

from ....warehouse.errors import InputError
from ....warehouse.project.datasets import Dataset
from .client import Client, Halt, Parsed, Refused, WebPage, keep_secret, secret

LOGIN_URL = "https://urs.earthdata.nasa.gov"

_HOW = "Set EARTHDATA_TOKEN to a new token, or set EARTHDATA_USERNAME and EARTHDATA_PASSWORD"
_TERMS = re.compile(r"eula|licen[cs]e agreement|terms of use|approve_app|pre-?authoriz", re.IGNORECASE)
_UNKNOWN_VARIABLE = re.compile(r"data parameter is invalid", re.IGNORECASE)


class UnknownVariable(InputError):
    """Giovanni does not serve this variable. It says so with the status that elsewhere means a bad token."""


class Earthdata:
    """Renews its token once, if the environment has a name and password."""

    def __init__(self, client: Client, section: Dataset) -> None:
        self._client, self._section = client, section
        name, password = os.environ.get("EARTHDATA_USERNAME"), secret("EARTHDATA_PASSWORD")
        self._login = (name, password) if name and password else None
        self._token = secret("EARTHDATA_TOKEN")
        if not self._token and not self._login:
            raise Halt(f"Giovanni needs an Earthdata login. {_HOW}")
        if self._token and not self._token.isascii():
            raise Halt(f"EARTHDATA_TOKEN is not a token. {_HOW}")

    def fetch(self, path: str, parse: Callable[[bytes], Parsed], **request: Any) -> Parsed:
        self._token = self._token or self._new_token()
        try:
            return self._client.fetch(
                path, parse, headers={"Authorization": f"Bearer {self._token}"}, **request
            )
        except Refused as refusal:
            if _UNKNOWN_VARIABLE.search(refusal.said):
                raise UnknownVariable(str(refusal)) from None
            if refusal.status == 403 and _TERMS.search(refusal.said):
                raise Halt(
                    'the Earthdata account must first accept the terms of use: approve "NASA GESDISC DATA '
                    'ARCHIVE" under Applications in its profile'
                ) from None
            if refusal.status == 429:
                raise Halt(
                    "this month's Giovanni quota is spent. A later run resumes where this one stopped"
                ) from None
            if refusal.status not in (401, 403):
                raise
            if not self._login:
                is_page = isinstance(refusal, WebPage)
                cause = (
                    "a login page came in place of data, so log in again"
                    if is_page
                    else "the Earthdata token has expired or is not valid"
                )
                raise Halt(f"{cause}. {_HOW}. The next run resumes where this one stopped") from None
        self._token = None
        return self.fetch(path, parse, **request)

    def _new_token(self) -> str:
        login, self._login = self._login, None
        with Client(self._section.login_url or LOGIN_URL, self._section.retries) as client:
            try:
                return client.fetch("/api/users/find_or_create_token", _token_in, "POST", auth=login)
            except Refused as refusal:
                cause = f"HTTP {refusal.status}; check EARTHDATA_USERNAME and EARTHDATA_PASSWORD"
            except InputError as error:
                cause = str(error)
        raise Halt(f"the Earthdata token is missing or has expired, and no new one was given: {cause}")


def _token_in(content: bytes) -> str:
    try:
        return keep_secret(json.loads(content)["access_token"].strip(), "The new token")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("it holds no token") from None
