"""Follow an address that came from data, without letting it reach this machine or its network."""

import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from ipaddress import IPv6Address, ip_address, ip_network

import httpx2

_MOST_REDIRECTS = 5
_NAT64 = ip_network("64:ff9b::/96")


class RefusedError(Exception):
    """The address is not public http(s)."""


def is_public(number: str) -> bool:
    address = ip_address(number)
    if isinstance(address, IPv6Address):  # several forms carry an IPv4 address inside
        translated = ip_address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        if address.is_site_local or address.is_reserved:
            return False
    return address.is_global and not address.is_multicast


@contextmanager
def opened(
    client: httpx2.Client, address: str, allowed_hosts: Collection[str]
) -> Iterator[httpx2.Response]:
    """The response after any redirects, each of which is checked like the first address."""
    url = httpx2.URL(address)
    for _ in range(_MOST_REDIRECTS + 1):
        if url.scheme not in ("http", "https") or not url.host:
            raise RefusedError(f"{str(url)[:100]} is not an http(s) address")
        host = url.raw_host.decode()
        # The request goes to the number that was checked; a second look-up could give another.
        pinned = url if url.host in allowed_hosts else url.copy_with(host=_public_number(host))
        headers = {"Host": url.netloc.decode(), "Accept-Encoding": "identity"}
        with client.stream(
            "GET", pinned, headers=headers, extensions={"sni_hostname": host}
        ) as response:
            if not response.has_redirect_location:
                yield response
                return
            url = url.join(response.headers["Location"])
    raise httpx2.TooManyRedirects("too many redirects")


def _public_number(host: str) -> str:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise httpx2.ConnectError(f"{host}: {error}") from error
    numbers = [
        str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0])
    ]  # IPv4 first
    if not all(map(is_public, numbers)):
        raise RefusedError(f"{host} is not a public host; private_hosts can allow it")
    return numbers[0]
