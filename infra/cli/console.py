"""`holdgate console`."""

from holdgate.infra.cli.client import LOCAL, Client
from holdgate.infra.cli.output import say


def console(*, client: Client = LOCAL) -> None:
    """Print a link that signs a browser in to the console as your key. It lasts five minutes."""
    link = client.call("POST", "/sign-in-links")
    if not client.printed(link):
        say(link["url"])
