"""Taking a port."""

import socket

from hss_assets.errors import OutageError


def bind(host: str, port: int, mend: str) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as cause:
        raise OutageError(f"hss cannot listen on {host} port {port}: {cause.strerror}. {mend}") from cause
