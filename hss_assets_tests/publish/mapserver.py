"""The real `mapserv` program as a CGI behind a web server on loopback."""

import subprocess
import sys
from contextlib import contextmanager

from hss_assets_tests.support import needs

# In a process of its own, because GDAL holds the interpreter's lock while it waits for an answer.
_WEB_SERVER = """
import subprocess, sys
from http.server import BaseHTTPRequestHandler, HTTPServer

class Cgi(BaseHTTPRequestHandler):
    def do_GET(self):
        query = self.path.partition("?")[2]
        variables = {"MAPSERVER_CONFIG_FILE": sys.argv[2], "REQUEST_METHOD": "GET", "QUERY_STRING": query}
        output = subprocess.run([sys.argv[1]], env=variables, capture_output=True).stdout
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n" + output)

server = HTTPServer(("127.0.0.1", 0), Cgi)
print(server.server_port, flush=True)
server.serve_forever()
"""


@contextmanager
def mapserver(root):
    """Serves the mapfiles below `root`; yields the CGI's address."""
    config = root.parent / "mapserver.conf"
    config.write_text(f'CONFIG ENV MS_MAP_PATTERN "^{root}/" END END')
    command = [sys.executable, "-c", _WEB_SERVER, needs.program("mapserv"), config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mapserv"
        finally:
            process.terminate()
