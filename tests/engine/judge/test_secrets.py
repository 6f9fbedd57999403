import random
import string

import pytest

from holdgate.engine.judge.secrets import has_credentials, redact_secrets

# Too regular to be caught as a random string, so each shape is caught as itself.
BODY = "qqqqwwwwqqqqwwwwqqqqwwww"
PREFIXES = [
    "sk-",
    "sk-proj-",
    "sk-ant-api03-",
    "hg_",
    "ghp_",
    "github_pat_",
    "glpat-",
    "AIza",
    "ya29.",
    "xoxb-",
]
PREFIXES += ["sk_live_", "whsec_", "npm_", "pypi-Ag", "hf_", "eyJ", f"eyJ{BODY}.{BODY}."]


@pytest.mark.parametrize("token", [*(prefix + BODY for prefix in PREFIXES), "AKIA" + BODY[:16].upper()])
def test_a_token_is_replaced_whole(token):
    assert has_credentials(f"echo {token} done")
    assert redact_secrets(f"echo {token} done") == "echo [redacted] done"


@pytest.mark.parametrize(
    "text",
    [
        "psql postgres://app:hunter2@db/app",
        "git clone https://me:a/hunter2@example.test/x",
        "git clone https://me:p@hunter2@example.test/x",
        "curl -H 'Authorization: Basic hunter2' x",
        "curl -H 'Cookie: a=\"b\"; session=hunter2' x",
        "curl -H 'X-Api-Key: hunter2' x",
        "curl -su me:hunter2 x",
        "curl --user 'me:a hunter2' x",
        "curl 'x?a=1&access_token=hunter2'",
        'curl -d "{\\"password\\": \\"a hunter2\\"}" x',
        '{"clientSecret": "a \\" hunter2"}',
        '{"password": ["a", "hunter2"]}',
        "PGPASSWORD=hunter2 psql",
        "export DB_PASSWORD_PROD='a hunter2'",
        "OPTIONS=--token=hunter2",
        "STRIPE_KEY=hunter2",
        "KEY=hunter2hunter2",
        "password = hunter2",
        "db.password: hunter2",
        "tool --password hunter2",
        "mysql -uroot -phunter2 app",
        "sshpass -p hunter2 ssh x",
        "redis-cli -a hunter2 ping",
        "aws configure set aws_secret_access_key hunter2",
        "create user x identified by 'hunter2'",
        "machine x login me password hunter2",
        "<password>hunter2</password>",
        "https://hooks.slack.com/services/T0/B0/hunter2",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\nhunter2",
        "echo wJalrXUtnFEMI/hunter2/bPxRfiC9Y4zQ7LkT0vB",
    ],
)
def test_a_secret_is_found_by_its_surroundings(text):
    assert has_credentials(text)
    assert "hunter2" not in redact_secrets(text)


@pytest.mark.parametrize(
    "text",
    [
        "grep -rn password src/",
        'grep -rn "password=" src/ | grep -v "test"',
        "rg 'Authorization: Bearer' src",
        "rg 'api_key = ' src",
        "rg 'token == other' Token::new src/token.py:12",
        "git show 3f786850e387550fdab836ed7e6dc881de23001b",
        "git diff -u HEAD:a HEAD:b",
        "git log --author=me --grep=secret",
        "git ls-remote ssh://git@example.test/x",
        "cat /tmp/123e4567-e89b-12d3-a456-426614174000/out.log",
        "cat src/main/java/com/example/OAuth2AuthorizationRequestRedirectFilter.java",
        "cat packages/v2/S3Client/i18n/e2e/getUserByIdAndOrgIdOrNull.test.ts",
        "ls node_modules/@scope/task-runner-with-a-long-name",
        "sort -u --key=2 names; date -u +%H:%M; ls -pla",
        "tool --max-tokens 5 --token-file ./t --password-stdin x",
        "TOKEN=$GITHUB_TOKEN tool",
    ],
)
def test_routine_text_is_left_alone(text):
    assert not has_credentials(text)
    assert redact_secrets(text) == text


def test_long_hexadecimal_is_hidden_but_is_no_credential():
    text = "grep " + "0123456789abcdef" * 4
    assert (redact_secrets(text), has_credentials(text)) == ("grep [redacted]", False)


def test_nearly_all_unlabelled_random_keys_are_found():
    draw = random.Random(1)
    keys = ["".join(draw.choices(string.ascii_letters + string.digits + "+/", k=40)) for _ in range(1000)]
    assert sum(map(has_credentials, keys)) >= 970


@pytest.mark.parametrize(
    "unit", ["a", "a=", "key=", "eyJ-", "://a:", " -u ", "-a", "mysql ", "\\", " ", "set a "]
)
def test_repetition_cannot_stall_the_scan(unit):
    """A quadratic scan of this much would run into the suite's timeout."""
    assert redact_secrets(unit * (200_000 // len(unit)) + f" \nghp_{BODY}").endswith("[redacted]")
