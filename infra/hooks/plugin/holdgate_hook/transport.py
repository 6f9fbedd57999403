"""One HTTP exchange on a socket. Importing `http.client` would take longer than all the rest of a hook.

It follows no redirect and uses no proxy from the environment: either would carry the key elsewhere.
"""

import socket

_MAX_RESPONSE_BYTES = 1024 * 1024


def exchange(url: str, ca_pem: str, method: str, headers: dict[str, str], body: bytes) -> tuple[int, bytes]:
    """The status and the body. Raises OSError for the network, and ValueError for what is not HTTP."""
    scheme, _, rest = url.partition("://")
    authority, _, target = rest.partition("/")
    fields = {"host": authority, "connection": "close", "content-length": len(body), **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    with _connect(authority, scheme == "https", ca_pem) as connection, connection.makefile("rb") as stream:
        connection.sendall(f"{method} /{target} HTTP/1.1\r\n{head}\r\n".encode("ascii") + body)
        return _parse(stream.read(_MAX_RESPONSE_BYTES))


def _connect(authority: str, secure: bool, ca_pem: str) -> socket.socket:
    host, _, port = authority.rpartition(":")
    if not (host and port.isdigit()):
        host, port = authority, "443" if secure else "80"
    host = host.strip("[]")
    # Given as text, the name would load the IDNA codec.
    connection = socket.create_connection((host.encode("ascii"), int(port)))  # type: ignore[arg-type]
    if not secure:
        return connection
    import ssl

    return ssl.create_default_context(cadata=ca_pem or None).wrap_socket(connection, server_hostname=host)


def _parse(response: bytes) -> tuple[int, bytes]:
    head, body = response.split(b"\r\n\r\n", 1)
    status_line, *fields = head.lower().split(b"\r\n")
    version, status, *_ = status_line.split()
    if not version.startswith(b"http/1."):
        raise ValueError("not HTTP")
    chunked = any(field.replace(b" ", b"") == b"transfer-encoding:chunked" for field in fields)
    return int(status), _join_chunks(body) if chunked else body


def _join_chunks(rest: bytes) -> bytes:
    body = b""
    while True:
        size_line, rest = rest.split(b"\r\n", 1)
        size = int(size_line.partition(b";")[0], 16)
        if size <= 0:
            return body
        body, rest = body + rest[:size], rest[size + 2 :]
