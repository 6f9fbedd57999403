"""`holdgate backup`, `restore` and `keys rotate-master`."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Literal

from holdgate.infra import data_dir
from holdgate.infra.cli.output import say
from holdgate.infra.cli.parameters import Switch
from holdgate.infra.settings import StorageSettings

_DEFAULTS = StorageSettings()


def _beside_server(settings: StorageSettings) -> StorageSettings:
    local = None if settings.data_dir or settings.kafka else data_dir.find_endpoint(None)
    return replace(settings, data_dir=local.data_dir) if local else settings


def _counted(counts: Counter[str]) -> str:
    return f"{counts['events']:,} event records, {counts['control']:,} control records and {counts['keys']:,} keys"


def backup(
    folder: Path,
    /,
    *,
    without_master_key: Switch = False,
    settings: StorageSettings = _DEFAULTS,
) -> None:
    """Copy the log and the master key into a new folder. Servers may keep running.

    Parameters
    ----------
    without_master_key
        Leave it out, so that the backup alone opens no argument.
    """
    from holdgate.infra.server.loop import run_to_end
    from holdgate.infra.server.maintenance import back_up

    say(
        f"Backed up {_counted(run_to_end(back_up(_beside_server(settings), folder, not without_master_key)))}."
    )
    if not without_master_key:
        say("The folder holds the master key, so whoever reads it can read every argument.")


def restore(folder: Path, /, *, settings: StorageSettings = _DEFAULTS) -> None:
    """Fill a new, empty log of either kind from a backup. Safe to run again if it is interrupted."""
    from holdgate.infra.server import maintenance
    from holdgate.infra.server.loop import run_to_end

    say(f"Restored {_counted(run_to_end(maintenance.restore(settings, folder)))}.")
    say("With a ClickHouse server that has newer rows, run `holdgate audit rebuild` once Holdgate is up.")


def rotate_master(
    *, stage: Literal["add", "switch", "finish"] | None = None, settings: StorageSettings = _DEFAULTS
) -> None:
    """Replace the master key, and wrap every other key under the new one. Servers may keep running.

    Parameters
    ----------
    stage
        Where servers have their own copies of the file: run the three in order, copying it to all after each.
    """
    from holdgate.infra.server import maintenance
    from holdgate.infra.server.loop import run_to_end

    settings = _beside_server(settings)
    if retired := run_to_end(maintenance.rotate_master(settings, stage)):
        say(f"{settings.master_key_path} has the new master key.")
        say(f"The old one is in {retired}. Delete it once no backup without its own key needs it.")
    else:
        following = "switch" if stage == "add" else "finish"
        say(f"Copy {settings.master_key_path} to every server, then run this with --stage {following}.")
