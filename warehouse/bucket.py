"""A warehouse on S3, or on a server that speaks its protocol.

Credentials are read from the environment when they are needed, so a pickled bucket holds none.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
from obstore.exceptions import BaseError
from obstore.store import S3Store
from pyarrow.fs import S3FileSystem

from .errors import LandauditError
from .lease import Lease
from .root import Root, cached_fragment
from .schema import Table
from .views import name_of

_ANSWER_SECONDS = 10
_ROLE_VARIABLES = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
_NO_CREDENTIALS = "there are no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


class _Access(NamedTuple):
    """The environment's settings. Each of the three libraries that we use would read it differently."""

    endpoint: str | None
    region: str
    key: str | None
    secret: str | None
    token: str | None

    @classmethod
    def from_environment(cls) -> "_Access":
        def first(*names: str) -> str | None:
            return next(filter(None, map(os.environ.get, names)), None)

        return cls(
            first("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
            first("AWS_REGION", "AWS_DEFAULT_REGION") or "us-east-1",
            *map(first, ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")),
        )

    @property
    def place(self) -> dict[str, str]:
        return {"region": self.region} | ({"endpoint": self.endpoint.rstrip("/")} if self.endpoint else {})

    @property
    def is_plain_http(self) -> bool:
        return (self.endpoint or "").startswith("http://")


class _Dataset(ds.FileSystemDataset):
    """Reads little ahead. DuckDB has no way to ask for that, and the default takes three times the memory."""

    def scanner(self, *args: Any, **options: Any) -> ds.Scanner:
        return super().scanner(*args, **{"batch_readahead": 2, "fragment_readahead": 2} | options)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Dataset, super().__reduce__()[1]


class Bucket(Root):
    """`s3://bucket/prefix`."""

    def put(self, name: str, data: bytes | memoryview) -> None:
        with self._store() as store:
            store.put(name, memoryview(data).cast("B"))

    def get(self, name: str) -> bytes:
        with self._store() as store:
            return store.get(name).bytes().to_bytes()

    def open(self, name: str) -> pa.NativeFile:
        return _filesystem(_Access.from_environment()).open_input_file(self._path(name))

    def fragment(self, table: Table, file: str) -> ds.ParquetFileFragment:
        path = self._path(name_of(table, file))
        return cached_fragment(_filesystem, _Access.from_environment(), table, path)

    def has_log(self, table: Table) -> bool:
        """As the first request of any command, it gives up soon on a server that does not answer."""
        with self._store(is_impatient=True) as store:
            return any(store.list(f"{table.name}/_delta_log", chunk_size=1))

    def sizes(self, folder: str) -> dict[str, int]:
        with self._store() as store:
            return {found["path"]: found["size"] for found in store.list(folder).collect()}

    def delete(self, names: Iterable[str]) -> None:
        if listed := list(names):
            self.confirm_lock()  # it was ours while they were listed, so none is a later writer's
            with self._store() as store:
                store.delete(listed)

    def delete_folder(self, name: str) -> None:
        with self._store() as store:
            self.delete(found["path"] for found in store.list(name).collect())

    @property
    def storage_options(self) -> dict[str, str]:
        access = _Access.from_environment()
        options = {f"aws_{name}": value for name, value in access.place.items()}
        return options | {"allow_http": str(access.is_plain_http).lower(), "conditional_put": "etag"}

    def source(self, table: Table, files: list[str]) -> ds.Dataset:
        """DuckDB would have to download an extension to read S3, and PyArrow need not."""
        access = _Access.from_environment()
        fragments = [self.fragment(table, file) for file in sorted(files)]
        schema = table.conform().to_arrow(compat_level=pl.CompatLevel.oldest()).schema
        plain = pa.schema((f.name, pa.string() if f.type == pa.large_string() else f.type) for f in schema)
        return _Dataset(fragments, plain, ds.ParquetFileFormat(), _filesystem(access))

    @contextmanager
    def lock(self, wait_seconds: float) -> Iterator[bool]:
        """Hold the writer's lock, which lapses if the process dies."""
        lease = Lease(self.location, self._store)
        with lease.held(wait_seconds) as is_taken_over:
            self.confirm_lock = lease.confirm
            yield is_taken_over

    def _path(self, name: str) -> str:
        return (self / name).removeprefix("s3://")

    @contextmanager
    def _store(self, is_impatient: bool = False) -> Iterator[S3Store]:
        """The client, with its errors put in a user's terms."""
        access = _Access.from_environment()
        has_credentials = (access.key and access.secret) or any(map(os.environ.get, _ROLE_VARIABLES))
        if not has_credentials and os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
            raise LandauditError(f"{self}: {_NO_CREDENTIALS}.")
        try:
            yield _client(self.location, access, is_impatient)
        except BaseError as error:
            raise LandauditError(f"{self}: {_cause(str(error), access, bool(has_credentials))}.") from None


def _cause(message: str, access: _Access, has_credentials: bool) -> str:
    """The server's own reply is left out, since it may repeat a key or a token."""
    server = access.endpoint or f"S3 in {access.region}"
    code = "".join(re.findall(r"<Code>(\w+)</Code>", message)[:1])
    status = "".join(re.findall(r"status code: (\d+)", message)[:1])
    if not has_credentials and "/latest/" in message:  # an instance's credentials were asked for
        return _NO_CREDENTIALS
    if code == "NoSuchBucket":
        return f"{server} has no such bucket. Make it first"
    if (
        code in ("PermanentRedirect", "AuthorizationHeaderMalformed")
        or "incorrectly configured region" in message
    ):
        return f"the bucket is not in {access.region}. Set AWS_REGION"
    if status in ("401", "403") or code in ("ExpiredToken", "InvalidToken"):
        return f"{server} refused the credentials ({code or status}). Check the AWS_* variables"
    if status:
        return f"{server} answered {status} {code}".strip()
    if "Error performing" in message or "HTTP error" in message:
        return f"{server} cannot be reached. Check AWS_ENDPOINT_URL and the network"
    return f"{server} does not answer as S3 does ({message.splitlines()[0]})"


@cache
def _client(location: str, access: _Access, is_impatient: bool) -> S3Store:
    bucket, _, prefix = location.removeprefix("s3://").partition("/")
    patience = timedelta(seconds=_ANSWER_SECONDS if is_impatient else 300)
    return S3Store(
        bucket,
        prefix=prefix or None,
        config=access.place | {"conditional_put": "etag"},  # type: ignore[arg-type]
        client_options={"allow_http": access.is_plain_http, "timeout": patience},
        retry_config={"max_retries": 2 if is_impatient else 10, "retry_timeout": patience / 2},
    )


@cache
def _filesystem(access: _Access) -> S3FileSystem:
    return S3FileSystem(
        access_key=access.key,
        secret_key=access.secret,
        session_token=access.token,
        region=access.region,
        endpoint_override=access.place.get("endpoint"),
        connect_timeout=_ANSWER_SECONDS,
        request_timeout=60,
    )
