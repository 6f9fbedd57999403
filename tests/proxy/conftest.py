import uvloop


def pytest_asyncio_loop_factories():
    """The loop that servers run on, whose transports differ from asyncio's own."""
    return {"uvloop": uvloop.new_event_loop}
