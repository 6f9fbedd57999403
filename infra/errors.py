"""The one error that the command line prints without a traceback."""


class UserError(Exception):
    """Something that the person running Holdgate can put right. The message names the cause."""
