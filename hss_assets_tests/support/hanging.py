"""A relay in front of a real server, which can keep its connections open and pass nothing on."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

from hss_assets_tests.support.servers import HOST


class Relay:
    def __init__(self, listener, target):
        self.port = listener.getsockname()[1]
        self.is_hung = False
        self.hangs_at = None
        """Bytes from a client at which its connection hangs, such as those of a statement."""
        self.pause_seconds = 0
        """After each block, for a slow line."""
        self.sent = bytearray()
        self.sockets = []
        self._listener, self._target = listener, target

    def accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection((HOST, self._target))
                self.sockets += [client, server]
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target, is_client):
        with suppress(OSError):
            while block := source.recv(16_384):
                if is_client:
                    self.sent += block
                if self.is_hung or (is_client and self.hangs_at and self.hangs_at in block):
                    return
                target.sendall(block)
                time.sleep(self.pause_seconds)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)


@contextmanager
def relay_to(port):
    with socket.create_server((HOST, 0)) as listener:
        relay = Relay(listener, port)
        threading.Thread(target=relay.accept, daemon=True).start()
        try:
            yield relay
        finally:
            for line in (listener, *relay.sockets):
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)
                line.close()
