"""`holdgate doctor`."""

from holdgate.infra.cli.output import print_json, print_table
from holdgate.infra.cli.parameters import Switch
from holdgate.infra.settings import Settings

_DEFAULTS = Settings()


def doctor(*, settings: Settings = _DEFAULTS, json: Switch = False) -> int:
    """Check all that a server with these flags depends on. Repairs nothing, and exits with 1 on a failure.

    Parameters
    ----------
    json
        Print the findings as JSON.
    """
    from holdgate.infra.doctor.examination import examine
    from holdgate.infra.server.loop import run_to_end

    findings = run_to_end(examine(settings), log_level="critical")
    healthy = all(finding.status != "failure" for finding in findings)
    if json:
        print_json({"ok": healthy, "checks": [finding._asdict() for finding in findings]})
    else:
        print_table(("CHECK", "STATUS", "DETAIL", "FIX"), findings)
    return 0 if healthy else 1
