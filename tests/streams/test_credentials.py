"""Reading key files. The guard is tested on the text alone, and nothing is sent."""

import json

import pytest

from holdgate.streams.addresses import AddressGuard
from holdgate.streams.remotes.credentials import ApiKey, AwsKeys, CredentialError, read_credential, region_in
from tests.support.clouds import service_account

GUARD = AddressGuard()
ACCOUNT = service_account("https://oauth2.googleapis.com/token")


@pytest.mark.parametrize("text", ["sk-zq7", "sk-zq7\n", "\ufeff  sk-zq7\r\n\r\n"])
def test_a_key_as_people_save_it(text):
    assert read_credential(text, GUARD) == ApiKey("sk-zq7")


@pytest.mark.parametrize(
    "given",
    [
        {"aws_access_key_id": "AKID", "aws_secret_access_key": "zq7", "aws_session_token": "t"},
        {
            "Version": 1,
            "AccessKeyId": "AKID",
            "SecretAccessKey": "zq7",
            "SessionToken": "t",
            "Expiration": None,
        },
        {"Credentials": {"AccessKeyId": "AKID", "SecretAccessKey": "zq7", "SessionToken": "t"}},
        {"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "zq7", "AWS_SESSION_TOKEN": "t"},
    ],
)
def test_aws_keys_as_its_tools_print_them(given):
    keys = read_credential(json.dumps(given, indent=2).replace("\n", "\r\n"), GUARD)
    assert keys == AwsKeys("AKID", "zq7", "t") and "zq7" not in repr(keys)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (" \n", "empty"),
        ("zq7 zq7", "one word"),
        ("[default]\naws_secret_access_key = zq7", "one word"),
        ("OPENAI_API_KEY=zq7", "no NAME="),
        ('"zq7"', "no quotes"),
        ('{"aws_secret_access_key": "zq7"', "not valid JSON"),
        ({"aws_secret_access_key": "zq7"}, "neither AWS's"),
        ({"aws_access_key_id": "a\r\nb", "aws_secret_access_key": "zq7"}, "one word"),
        ({"aws_access_key_id": "a", "aws_secret_access_key": "b", "region": "zq7/"}, "region"),
        *(
            (ACCOUNT | {"type": kind}, "only the type")
            for kind in ("external_account", "authorized_user", [])
        ),
        (ACCOUNT | {"private_key": "zq7"}, "not an RSA key"),
        (ACCOUNT | {"client_email": None}, "no client_email"),
        *(
            (ACCOUNT | {"token_uri": f"http://{host}/token"}, "not a public")
            for host in ("10.0.0.1", "localhost", "[::1]")
        ),
        (ACCOUNT | {"token_uri": "file:///zq7"}, "not an http"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause_and_is_not_quoted(given, cause):
    with pytest.raises(CredentialError, match=cause) as refusal:
        read_credential(given if isinstance(given, str) else json.dumps(given), GUARD)
    assert "zq7" not in str(refusal.value)


def test_the_region_is_taken_only_from_amazons_hosts():
    hosts = (
        "bedrock-runtime.us-gov-west-1.amazonaws.com",
        "bedrock-mantle.eu-west-3.api.aws",
        "a.eu-west-3.example.com",
    )
    assert list(map(region_in, hosts)) == ["us-gov-west-1", "eu-west-3", ""]
