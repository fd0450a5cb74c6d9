import http.client
import itertools
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from hss_assets_tests.ngsi.samples import body, entity, headers, route
from hss_assets_tests.support.servers import HOST, accepts, free_port
from hss_assets_tests.support.waiting import until

SENDERS = 16


def test_every_acknowledged_notification_outlives_kill_9_exactly_once(site):
    numbers, acknowledged = itertools.count(), []

    def send(port):
        with (
            suppress(OSError, http.client.HTTPException),
            closing(http.client.HTTPConnection(HOST, port)) as link,
        ):
            for number in numbers:
                link.request("POST", "/notify", body(entity(flow=number)), headers())
                answer = link.getresponse()
                answer.read()
                if answer.status == 200:
                    acknowledged.append(number)

    def await_more(count):
        goal = len(acknowledged) + count
        until(lambda: len(acknowledged) >= goal, "acknowledgements")

    def serve_until_killed(port):
        command = site.command("serve", "--port", port)
        with (
            subprocess.Popen(command, env=site.environment) as server,
            ThreadPoolExecutor(SENDERS) as senders,
        ):
            try:
                until(lambda: accepts(port), "the server")
                for _ in range(SENDERS):
                    senders.submit(send, port)
                await_more(300)
                route(site)
                await_more(300)
            finally:
                server.kill()

    for _ in range(2):
        serve_until_killed(free_port())
    assert site.sync("ngsi") == {("ngsi", "plant"): None}
    stored = [int(value) for (value,) in site.sql("SELECT attr_value FROM ngsi_history")]
    assert len(stored) == len(set(stored))
    assert set(acknowledged) <= set(stored)
    assert len(stored) <= len(acknowledged) + 2 * SENDERS
