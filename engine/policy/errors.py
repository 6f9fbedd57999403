"""The one error that reading, compiling and editing a policy raise."""


class PolicyError(ValueError):
    """The policy cannot be used. The message is for its author."""
