"""What it takes to make the server match a folder of policies and judge settings. Nothing here writes."""

from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial

from pydantic import Field, ValidationError

from holdgate.api.admin.judge import JudgeChange, check_right_to_change
from holdgate.api.auth.callers import Caller
from holdgate.api.backend import Backend
from holdgate.api.http.errors import ApiError
from holdgate.api.http.fields import Body, Name
from holdgate.api.http.name_warnings import about_scope
from holdgate.api.policies.policy_store import changes_nothing, storable_file
from holdgate.engine.directory import Directory, LockedError
from holdgate.engine.policy import PolicyError
from holdgate.engine.policy.generations import check_generation
from holdgate.engine.policy.scopes import PolicyVersion, scope_chain
from holdgate.engine.policy.syntax import Entries, parse_tree
from holdgate.schemas.control import Authorship, JudgeSettings, PolicyWritten, Scope
from holdgate.schemas.generations import UpgradeNeededError

MOST_FILES = 2000
_MOST_FAULTS = 20
_LARGEST_SETTINGS = 16 * 1024
_RECORD_OVERHEAD = 2048


class ScopedPolicy(Body):
    org: Name = ""
    group: Name = ""
    agent: Name = ""
    text: str | None
    """JSON or YAML. Null is no policy."""
    lock: bool = False
    baseline: bool = False

    def scope(self) -> Scope:
        if (self.group and self.agent) or ((self.group or self.agent) and not self.org):
            raise ApiError(400, "a scope is the platform, an org, or one group or one agent of an org")
        return Scope(org=self.org, group=self.group, agent=self.agent)


class PolicyFile(ScopedPolicy):
    file: str = Field(max_length=1024)
    """Names it in errors."""
    text: str


class JudgeFile(Body):
    file: str = Field(max_length=1024)
    org: Name = Field(min_length=1)
    text: str


class Folder(Body):
    orgs: list[Name] = Field([], max_length=MOST_FILES)
    """Those that it covers, beyond the ones that its files are for."""
    policies: list[PolicyFile] = Field([], max_length=MOST_FILES)
    judge: list[JudgeFile] = Field([], max_length=MOST_FILES)
    dry_run: bool = False
    prune: bool = False
    """Within those orgs, remove what has no file."""
    unlock: bool = False
    """A lock may be dropped."""

    def covered(self) -> set[str]:
        return {*self.orgs, *(each.org for each in self.policies), *(each.org for each in self.judge)} - {""}


@dataclass(frozen=True, slots=True)
class PolicyStep:
    before: PolicyVersion | None
    after: PolicyWritten

    def drops_lock(self) -> bool:
        return self.before is not None and self.before.lock and not self.after.lock

    def turn(self) -> tuple[bool, bool, int]:
        """A lock goes before what it would block, and a policy comes before the removal that leans on it."""
        waits, depth = not self.drops_lock(), len(scope_chain(**dict(self.after.scope)))
        return waits, waits and self.after.document is None, depth


@dataclass(frozen=True, slots=True)
class JudgeStep:
    org: str
    before: JudgeSettings
    after: JudgeSettings


@dataclass(slots=True)
class Steps:
    policies: list[PolicyStep] = field(default_factory=list)
    judge: list[JudgeStep] = field(default_factory=list)
    unchanged: int = 0
    kept: list[str] = field(default_factory=list)
    """What a covered org has and the folder lacks."""
    warnings: list[str] = field(default_factory=list)


async def steps_for(backend: Backend, caller: Caller, folder: Folder) -> Steps:
    """Raises unless every step would be taken."""
    if foreign := sorted(folder.covered() - {caller.org}) if caller.org else []:
        raise ApiError(403, f"your org is {caller.org!r}, and the folder also covers {foreign[0]!r}")
    policies, settings = await _read(backend, caller, folder)
    await backend.services.control.sync()
    directory, steps, covered = backend.directory, Steps(), folder.covered()
    for scope in directory.policies:
        if scope.org in covered and scope not in policies:
            if folder.prune:
                policies[scope] = PolicyWritten(scope=scope, document=None)
            else:
                steps.kept.append(f"the policy for {scope}")
    for org in sorted(covered - settings.keys()):
        if directory.judge_settings(org) != JudgeSettings():
            if folder.prune:
                settings[org] = JudgeSettings()
            else:
                steps.kept.append(f"the judge's settings for {org}")
    for scope, written in policies.items():
        if not changes_nothing(directory, written):
            steps.policies.append(PolicyStep(directory.policies.get(scope), written))
            steps.warnings += about_scope(directory, caller, scope) if written.document else []
    steps.policies.sort(key=PolicyStep.turn)
    for org, after in settings.items():
        if (before := directory.judge_settings(org)) != after:
            steps.judge.append(JudgeStep(org, before, after))
    steps.unchanged = len(policies) + len(settings) - len(steps.policies) - len(steps.judge)
    _check_rights(caller, folder, steps)
    _check_locks(directory, folder, steps, policies)
    _check_storable(backend, steps)
    return steps


async def _read(
    backend: Backend, caller: Caller, folder: Folder
) -> tuple[dict[Scope, PolicyWritten], dict[str, JudgeSettings]]:
    policies: dict[Scope, PolicyWritten] = {}
    settings: dict[str, JudgeSettings] = {}
    faults: list[str] = []
    first: dict[Scope | str, str] = {}
    files: list[PolicyFile | JudgeFile] = [*folder.policies, *folder.judge]
    for each in files:
        place = each.scope() if isinstance(each, PolicyFile) else each.org
        try:
            if place in first:
                raise PolicyError(f"it is for the same scope as {first[place]}: keep one")
            first[place], content = each.file, each.text.encode(errors="surrogatepass")
            if isinstance(each, PolicyFile):
                text = await storable_file(backend, caller, content)
                flags = each.model_dump(include={"lock", "baseline"})
                policies[each.scope()] = PolicyWritten(scope=each.scope(), document=text, **flags)
            else:
                settings[each.org] = await backend.policy_threads.run(caller.org, partial(_settings, content))
        except PolicyError as error:
            faults.append(f"{each.file}: {error}")
            if len(faults) == _MOST_FAULTS:
                break
    _refuse(400, faults)
    return policies, settings


def _settings(content: bytes) -> JudgeSettings:
    """A key that is left out has its default, so that the file says all."""
    if len(content) > _LARGEST_SETTINGS:
        raise PolicyError(f"the settings are over the limit of {_LARGEST_SETTINGS} bytes")
    tree = parse_tree(
        content, _LARGEST_SETTINGS, if_empty="it is empty: to switch the judge off, write mode: off"
    )
    if not isinstance(tree.value, Entries):
        raise PolicyError("it must be an object of keys and values, such as mode: shadow")
    given: dict[str, str] = {}
    for key, value in tree.value.pairs:
        name = key.value.strip().lower() if isinstance(key.value, str) else ""
        if name not in JudgeChange.model_fields:
            nearest = get_close_matches(name[:60], JudgeChange.model_fields, 1, 0)[0]
            raise PolicyError(
                f"line {key.line}: unknown key {name[:60]!r}; the nearest valid name is {nearest!r}"
            )
        if name in given or not isinstance(value.value, str):
            raise PolicyError(f"line {key.line}: {name} takes one value, given once")
        given[name] = value.value.strip().lower()
        try:
            JudgeChange.model_validate({name: given[name]})
        except ValidationError as error:
            raise PolicyError(f"line {key.line}, {name}: {error.errors()[0]['msg']}") from None
    return JudgeSettings(**JudgeChange.model_validate(given).model_dump(exclude_none=True))


def _check_rights(caller: Caller, folder: Folder, steps: Steps) -> None:
    if caller.org and any(not step.after.scope.org for step in steps.policies):
        raise ApiError(
            403, "only the platform admin writes platform policy, and the folder's differs from it"
        )
    if not folder.dry_run:
        for step in steps.judge:
            check_right_to_change(caller, step.before, step.after)


def _check_locks(
    directory: Directory, folder: Folder, steps: Steps, wanted: dict[Scope, PolicyWritten]
) -> None:
    """Against the locks that there will be at the end."""
    dropped = [
        f"this would drop the lock of {step.after.scope}" for step in steps.policies if step.drops_lock()
    ]
    faults = [f"{each}: mark its file as a lock, or give --unlock" for each in dropped if not folder.unlock]
    changed = {
        step.after.scope: PolicyVersion(0, step.after, Authorship(at=0, by="")) for step in steps.policies
    }
    supposed = replace(directory, policies=directory.policies | changed)
    for scope, written in wanted.items():
        try:
            if written.document is not None:
                supposed.check_unlocked(scope)
        except LockedError as error:
            (faults if scope in changed else steps.warnings).append(str(error))
    _refuse(409, faults)


def _check_storable(backend: Backend, steps: Steps) -> None:
    limit = backend.services.log.max_record_bytes
    for step in steps.policies:
        if text := step.after.document:
            if len(text.encode()) + _RECORD_OVERHEAD > limit:
                _refuse(
                    413,
                    [f"the policy for {step.after.scope} is over the log's record limit of {limit} bytes"],
                )
            try:
                check_generation(text, backend.directory.generation)
            except UpgradeNeededError as error:
                _refuse(409, [f"the policy for {step.after.scope}: {error}"])


def _refuse(status: int, faults: list[str]) -> None:
    if faults:
        raise ApiError(status, "\n  ".join(["nothing was written:", *faults[:_MOST_FAULTS]]))
