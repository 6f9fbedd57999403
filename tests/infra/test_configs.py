import pytest

from holdgate.infra.errors import UserError
from holdgate.infra.server.configs import proxy_config
from holdgate.infra.settings import Settings


@pytest.mark.parametrize("url", ["http://me:secret@127.0.0.1", "http://127.0.0.1/v1?key=secret"])
def test_an_upstream_with_parts_that_would_not_be_sent_is_refused(url):
    with pytest.raises(UserError, match="--openai-upstream takes no user") as error:
        proxy_config(Settings(openai_upstream=url))
    assert "secret" not in str(error.value)


def test_a_key_may_end_in_a_line_break_but_not_hold_one(monkeypatch):
    monkeypatch.setenv("HOLDGATE_OPENAI_KEY", "dummy\r\n")
    assert proxy_config(Settings()).openai.key == "dummy"
    monkeypatch.setenv("HOLDGATE_OPENAI_KEY", "dummy\r\nx-other: header")
    with pytest.raises(UserError, match="HOLDGATE_OPENAI_KEY has a line break"):
        proxy_config(Settings())
