"""Follow a URL that came from data, without letting it reach this machine or its network."""

import socket
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.request import getproxies

import httpx2

_MOST_REDIRECTS, _MOST_IDLE_CLIENTS = 5, 64
_NAT64 = ip_network("64:ff9b::/96")


class RefusedError(Exception):
    """The URL is not public http(s)."""


def is_public(number: str) -> bool:
    address = ip_address(number)
    if isinstance(address, IPv6Address):  # several forms carry an IPv4 address inside
        translated = ip_address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        if address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast


class PublicClient:
    """Each request goes to the IP address that was checked: a second look-up could give another.

    httpx2 then sees that address alone. It would send two hosts' requests over a connection that
    verified one's certificate, and never find a name in NO_PROXY. So each host has its own clients.
    Threads may share this one.
    """

    def __init__(self, allowed_hosts: Collection[str], timeout_seconds: float) -> None:
        self._allowed_hosts, self._seconds = allowed_hosts, timeout_seconds
        self._tls = httpx2.create_ssl_context()
        self._idle: list[tuple[str, httpx2.Client]] = []
        self._turn = threading.Lock()

    @contextmanager
    def opened(self, address: str) -> Iterator[httpx2.Response]:
        """The response after any redirects, each of which is checked like the first URL."""
        url = httpx2.URL(address)
        for _ in range(_MOST_REDIRECTS + 1):
            if url.scheme not in ("http", "https") or not url.host:
                raise RefusedError(f"{str(url)[:100]} is not an http(s) URL")
            host, netloc = url.raw_host.decode(), url.netloc.decode()
            is_allowed = url.host in self._allowed_hosts
            pinned = url if is_allowed else url.copy_with(host=_public_number(host))
            headers, tls = {"Host": netloc, "Accept-Encoding": "identity"}, {"sni_hostname": host}
            with (
                self._client_for(netloc) as client,
                client.stream("GET", pinned, headers=headers, extensions=tls) as response,
            ):
                if not response.has_redirect_location:
                    yield response
                    return
                url = url.join(response.headers["Location"])
        raise httpx2.TooManyRedirects("too many redirects")

    def close(self) -> None:
        for _, client in self._idle:
            client.close()

    @contextmanager
    def _client_for(self, netloc: str) -> Iterator[httpx2.Client]:
        with self._turn:
            if found := next((entry for entry in self._idle if entry[0] == netloc), None):
                self._idle.remove(found)
        client = found[1] if found else self._new_client(netloc)
        try:
            yield client
        finally:
            with self._turn:
                self._idle.append((netloc, client))
                if len(self._idle) > _MOST_IDLE_CLIENTS:
                    self._idle.pop(0)[1].close()

    def _new_client(self, netloc: str) -> httpx2.Client:
        """An entry of NO_PROXY covers its subdomains, and may name a port."""
        entries = (entry.lstrip("*. ").strip() for entry in getproxies().get("no", "").split(","))
        endings = tuple(f".{entry.lower()}" for entry in entries if entry)
        is_direct = any(f".{name}".endswith(endings) for name in (netloc, netloc.split(":")[0]))
        return httpx2.Client(verify=self._tls, timeout=self._seconds, trust_env=not is_direct)


def _public_number(host: str) -> str:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise httpx2.ConnectError(f"{host}: {error}") from error
    found.sort(key=lambda entry: entry[0])  # IPv4 first
    numbers = [str(entry[4][0]) for entry in found]
    if not all(map(is_public, numbers)):
        raise RefusedError(f"{host} is not a public host; private_hosts can allow it")
    return numbers[0]
