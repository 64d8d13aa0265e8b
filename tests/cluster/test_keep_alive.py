"""The subject here is idle time itself, so this is the one place that sleeps."""

import json
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection

from tests.support import builders as b
from tests.support.sandbox import store

# Around uvicorn's own default, and around the API server's limit for idle connections.
GAPS = [4.9, 5.0, 5.1, 89.9, 90.0, 90.1, 93]


def test_calls_spaced_around_the_keep_alive_limits(plane, ns):
    store.create(plane, b.local_queue("main", ns, default="true"))
    review = json.dumps(b.admission_review(b.ray(namespace=ns)))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE

    def over_one_connection(gap):
        connection = HTTPSConnection("127.0.0.1", plane.webhook.port, context=context)
        connection.connect()
        # Like the API server, it must not quietly try again on a new connection.
        connection.auto_open = 0
        for pause in (0, gap):
            time.sleep(pause)
            connection.request("POST", "/mutate", review)
            response = json.load(connection.getresponse())["response"]
        connection.close()
        return "patch" in response

    with ThreadPoolExecutor(len(GAPS)) as threads:
        direct = threads.map(over_one_connection, GAPS)
        for pause in (0, 5, 90):
            time.sleep(pause)
            assert b.queue_label(store.create(plane, b.generated(b.ray(namespace=ns)))) == "main"
        assert all(direct)
