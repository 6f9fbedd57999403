import threading

from tests.support.org import FORBIDDEN


def assert_streams_through(org, shape):
    """The provider keeps back the end of a forbidden call until the agent has read its start."""
    agent_has_read, released_in_time = threading.Event(), []
    reply = shape.reply(
        FORBIDDEN, cuts=[50], between_chunks=lambda: released_in_time.append(agent_has_read.wait(10))
    )
    response = org.gate.http.send(org.request(org.gate.provider.script(reply), shape), stream=True)
    chunks = response.iter_raw()
    start = next(chunks)
    agent_has_read.set()
    assert (response.status_code, start + b"".join(chunks)) == (200, reply.body)
    assert released_in_time == [True]
