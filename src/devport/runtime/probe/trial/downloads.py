"""Answer a download from what an earlier run fetched.

The answer is kept, and not the file that the program made of it, so that each run starts from the
same files. This works below urllib and requests, at the bytes that `http.client` reads.
"""

import functools
import io
import os

from .. import settings
from ..imports import after_import
from ..type_names import Any

_asked: "set[str]" = set()


def install() -> None:
    after_import("http.client", _watch)


def _watch(client: "Any") -> None:
    connection = client.HTTPConnection
    for name, replacement in (
        ("putrequest", _put_request),
        ("putheader", _put_header),
        ("endheaders", _end_headers),
    ):
        setattr(connection, name, functools.partialmethod(replacement, getattr(connection, name)))
    client.HTTPResponse._close_conn = functools.partialmethod(
        _close, client.HTTPResponse._close_conn
    )


def _put_request(
    connection: "Any", put: "Any", method: str, url: str, *a: "Any", **k: "Any"
) -> None:
    put(connection, method, url, *a, **k)
    address = connection._tunnel_host or connection.host, connection.port, url
    connection._devport_request = repr(address) if method == "GET" else None


def _put_header(connection: "Any", put: "Any", header: "Any", *values: object) -> None:
    put(connection, header, *values)
    if os.fsdecode(header).lower() in ("range", "if-none-match", "if-modified-since", "upgrade"):
        connection._devport_request = None


def _end_headers(connection: "Any", end: "Any", *arguments: object, **keywords: object) -> None:
    """A request that is made again in one process may be a poll, so only the first is replayed."""
    vars(connection).pop("response_class", None)
    request = vars(connection).pop("_devport_request", None)
    if request and request not in _asked:
        import hashlib

        _asked.add(request)
        path = os.path.join(settings.downloads, hashlib.sha256(request.encode()).hexdigest())
        is_known = os.path.exists(path)
        make = _replayed if is_known else _recorded
        connection.response_class = functools.partial(make, connection.response_class, path)
        if is_known:
            if connection.sock:
                connection.sock.close()
            connection.sock = _NoSocket(path)
    end(connection, *arguments, **keywords)


class _NoSocket:
    """This takes a request and sends it nowhere; its answer is a file."""

    def __init__(self, path: str) -> None:
        self._path = path

    def makefile(self, *_: object) -> "Any":
        return open(self._path, "rb")

    def __getattr__(self, name: str) -> object:
        return lambda *arguments, **keywords: None


def _replayed(make: "Any", path: str, *arguments: object, **keywords: object) -> object:
    response = make(*arguments, **keywords)
    response._check_close = lambda: True
    return response


def _recorded(make: "Any", path: str, *arguments: object, **keywords: object) -> object:
    response = make(*arguments, **keywords)
    response._devport_copy = _Copying(response.fp, path)
    response.fp = io.BufferedReader(response._devport_copy)
    return response


class _Copying(io.RawIOBase):
    """This writes to a file all that is read through it."""

    def __init__(self, source: "Any", path: str) -> None:
        self.path = path
        self.copy = open(f"{path}.{os.getpid()}", "wb")  # noqa: SIM115
        self.tail = b""
        self.is_exhausted = False
        self._source = source

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._source.fileno())

    def readinto(self, buffer: "Any") -> int:
        data = self._source.read1(len(buffer))
        buffer[: len(data)] = data
        self.copy.write(data)
        self.tail, self.is_exhausted = (self.tail + data[-8:])[-8:], not data
        return len(data)

    def close(self) -> None:
        self.copy.close()
        self._source.close()
        super().close()


def _close(response: "Any", close: "Any") -> None:
    close(response)
    copying = vars(response).pop("_devport_copy", None)
    if copying:
        if _is_whole_download(response, copying):
            os.replace(copying.copy.name, copying.path)
        else:
            os.unlink(copying.copy.name)


def _is_whole_download(response: "Any", copying: _Copying) -> bool:
    if response.status != 200:
        return False
    if response.chunked:
        return bool(copying.tail.endswith(b"\n0\r\n\r\n"))
    length = response.getheader("Content-Length", "")
    if not length.isdigit():
        return copying.is_exhausted
    with open(copying.copy.name, "rb") as file:
        while file.readline().strip():
            pass
        return os.path.getsize(file.name) - file.tell() >= int(length)
