"""A remote's credential: read from a key file, and sealed in control. No error here quotes one."""

import json
import re
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import Any, ClassVar

from holdgate.schemas.control import CredentialKind, Remote
from holdgate.streams.addresses import AddressGuard, AddressRefusedError
from holdgate.streams.crypto.sealing import Sealer

MAX_CHARACTERS = 16 * 1024

_FORMAT = 1
_TOKEN = re.compile(r"[!-~]+")
_REGION = re.compile(r"[a-z]{2,4}(?:-[a-z]+)+-\d+")
_GOOGLES_TOKEN_URI = "https://oauth2.googleapis.com/token"


class CredentialError(Exception):
    pass


@dataclass(frozen=True, repr=False)
class ApiKey:
    kind: ClassVar[CredentialKind] = "key"
    key: str


@dataclass(frozen=True, repr=False)
class AwsKeys:
    kind: ClassVar[CredentialKind] = "aws"
    access_key_id: str
    secret_access_key: str
    session_token: str = ""
    region: str = ""


@dataclass(frozen=True, repr=False)
class GoogleAccount:
    """No other field of Google's file is kept, since some would have its library call further addresses."""

    kind: ClassVar[CredentialKind] = "google"
    client_email: str
    private_key: str
    private_key_id: str
    token_uri: str


Credential = ApiKey | AwsKeys | GoogleAccount


def read_credential(text: str, guard: AddressGuard) -> Credential:
    """`guard` is for the address at which Google's account gets its tokens. Loading its key can take a moment."""
    text = text.removeprefix("\ufeff").strip()
    if not text.startswith("{"):
        return _api_key(text)
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        raise CredentialError("it starts as JSON, and is not valid JSON") from None
    return _google_account(fields, guard) if "type" in fields else _aws_keys(fields)


def require_library(kind: CredentialKind) -> None:
    library, module = {"aws": ("botocore", "botocore"), "google": ("google-auth", "google.auth")}.get(
        kind, ("", "")
    )
    if module and find_spec(module) is None:
        raise CredentialError(f"this server lacks {library}: install holdgate[{kind}]")


def seal_credential(sealer: Sealer, org: str, name: str, url: str, credential: Credential) -> bytes:
    return sealer.seal_secret(org, _sealed_as(name, url), json.dumps([_FORMAT, asdict(credential)]).encode())


def open_credential(sealer: Sealer, remote: Remote) -> Credential | None:
    if remote.credential_kind == "none":
        return None
    plain = sealer.unseal(remote.org, _sealed_as(remote.name, remote.url), remote.credential)
    if plain is None:
        raise CredentialError("its credential cannot be unsealed: add it again")
    version, fields = json.loads(plain)
    if version > _FORMAT:
        raise CredentialError("its credential is in a newer format than this release reads: upgrade")
    require_library(remote.credential_kind)
    kinds: dict[str, type[Credential]] = {"key": ApiKey, "aws": AwsKeys, "google": GoogleAccount}
    return kinds[remote.credential_kind](**fields)


def region_in(host: str) -> str:
    """Of one of Amazon's hosts, such as bedrock-runtime.us-east-1.amazonaws.com. Otherwise empty."""
    is_amazons = host.endswith((".amazonaws.com", ".amazonaws.com.cn", ".aws"))
    return next(filter(_REGION.fullmatch, host.split(".")[1:]), "") if is_amazons else ""


def _sealed_as(name: str, url: str) -> str:
    """So that not even a forged record could send it to another address."""
    return f"remote {name} {url}"


def _api_key(text: str) -> ApiKey:
    if not text:
        raise CredentialError("it is empty")
    if not _TOKEN.fullmatch(text):
        raise CredentialError(
            "it is neither JSON nor a key: a key is one word of ASCII, with nothing else beside it"
        )
    if re.match(r"[A-Z_]+_(?:KEY|TOKEN\w*)=.*[^=]|[\"']", text):
        raise CredentialError("give the key alone, with no NAME= before it and no quotes around it")
    return ApiKey(text)


def _aws_keys(given: dict[str, Any]) -> AwsKeys:
    """As the credentials file names them, or as `aws sts`, `aws iam` or `aws configure export-credentials` do."""
    for wrapper in ("Credentials", "AccessKey"):
        if isinstance(given.get(wrapper), dict):
            given = given | given[wrapper]
    fields = {
        name.replace("_", "").lower().removeprefix("aws"): value for name, value in given.items() if value
    }
    id, secret, token = (fields.get(name, "") for name in ("accesskeyid", "secretaccesskey", "sessiontoken"))
    region = fields.get("region") or fields.get("regionname") or fields.get("defaultregion") or ""
    if not (id and secret):
        raise CredentialError(
            "its JSON has neither AWS's aws_access_key_id and aws_secret_access_key, nor Google's `type`"
        )
    if not all(isinstance(each, str) and _TOKEN.fullmatch(each) for each in (id, secret, token or "-")):
        raise CredentialError("each of AWS's keys must be one word of ASCII")
    if region and not (isinstance(region, str) and _REGION.fullmatch(region)):
        raise CredentialError("its region is not one such as us-east-1")
    require_library("aws")
    return AwsKeys(id, secret, token, region)


def _google_account(fields: dict[str, Any], guard: AddressGuard) -> GoogleAccount:
    if fields["type"] != "service_account":
        raise CredentialError(
            "of Google's JSON, only the type service_account is accepted: "
            "the others would have the server read files, run programs or use its own identity"
        )
    fields = {"private_key_id": "", "token_uri": _GOOGLES_TOKEN_URI} | fields
    names = ("client_email", "private_key", "private_key_id", "token_uri")
    if missing := [name for name in names if not isinstance(fields.get(name), str)]:
        raise CredentialError(f"the service account has no {missing[0]}")
    account = GoogleAccount(*(fields[name] for name in names))
    try:
        guard.checked_url(account.token_uri)
    except AddressRefusedError as error:
        raise CredentialError(f"token_uri: {error}") from None
    require_library("google")
    from holdgate.streams.remotes.google import library_credentials

    try:
        library_credentials(account).signer.sign(b"")
    except Exception:  # google-auth and cryptography raise many kinds
        raise CredentialError("the service account's private_key is not an RSA key in PEM form") from None
    return account
