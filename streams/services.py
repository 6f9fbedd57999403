"""What a role that serves requests needs of the log."""

from dataclasses import dataclass

from holdgate.streams.control import Control
from holdgate.streams.log.interface import Log
from holdgate.streams.sealing import Keyring
from holdgate.streams.sender import Sender


@dataclass(frozen=True, slots=True)
class Services:
    log: Log
    control: Control
    keyring: Keyring
    sender: Sender
