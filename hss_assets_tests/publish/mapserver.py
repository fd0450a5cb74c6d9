"""The real `mapserv` program as a CGI behind a web server on loopback."""

import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hss_assets_tests.support import needs
from hss_assets_tests.support.servers import HOST


@contextmanager
def mapserver(root):
    """Serves the mapfiles below `root`; yields the CGI's address."""
    program, config = needs.program("mapserv"), root.parent / "mapserver.conf"
    config.write_text(f'CONFIG ENV MS_MAP_PATTERN "^{root}/" END END')

    class Cgi(BaseHTTPRequestHandler):
        def do_GET(self):
            variables = {
                "MAPSERVER_CONFIG_FILE": str(config),
                "REQUEST_METHOD": "GET",
                "QUERY_STRING": self.path.partition("?")[2],
            }
            output = subprocess.run([program], env=variables, capture_output=True, check=False).stdout
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + output)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((HOST, 0), Cgi) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/mapserv"
        finally:
            server.shutdown()
