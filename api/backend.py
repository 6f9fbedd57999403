"""What the API's routes work with."""

from dataclasses import dataclass, field

from holdgate.api.audit.store import AuditStore
from holdgate.api.auth.sessions import SignInConfig
from holdgate.api.checks.leases import Leases
from holdgate.api.policies.replay_jobs import ReplayJobs
from holdgate.api.policies.threads import PolicyThreads
from holdgate.engine.directory import Directory
from holdgate.streams.judge.client import JudgeConfig
from holdgate.streams.notify.config import NotifyConfig
from holdgate.streams.projections.approvals import LiveApprovals
from holdgate.streams.services import Services


@dataclass(frozen=True, slots=True)
class ApiConfig:
    platform_sees_arguments: bool
    max_policy_bytes: int
    max_arguments: int
    max_body: int
    opaque: bool
    proxy_port: int
    judge: JudgeConfig
    notify: NotifyConfig
    sign_in: SignInConfig


@dataclass(frozen=True, slots=True)
class Backend:
    config: ApiConfig
    services: Services
    approvals: LiveApprovals
    replays: ReplayJobs
    audit: AuditStore
    leases: Leases = field(default_factory=Leases)
    policy_threads: PolicyThreads = field(default_factory=PolicyThreads)

    @property
    def requires_policy(self) -> bool:
        return self.services.gatekeeper.config.require_policy

    @property
    def directory(self) -> Directory:
        return self.services.control.directory
