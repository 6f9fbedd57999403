from tests.infra.hooks.conftest import gate, org

__all__ = ["gate", "org"]
