"""What a decision may look up besides its partition's state."""

from collections.abc import Callable
from dataclasses import dataclass

from holdgate.engine.policybook import PolicyBook


@dataclass(frozen=True, slots=True)
class Context:
    policies: PolicyBook
    unseal: Callable[[str, str, bytes], bytes | None]
    """From org, id and ciphertext to the plain bytes, or None where the key is gone."""
    sign: Callable[[bytes], bytes] | None = None
    """Deterministic, as Ed25519 is. Replay has none, and makes no checkpoint."""
    judge_patience_ms: int = 7000
