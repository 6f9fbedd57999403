"""What any release stored opens whole in this one."""

import json
import shutil
from copy import deepcopy
from hashlib import sha256
from io import BytesIO
from pathlib import Path

import fastavro
import pytest
from fastavro.utils import generate_many

from holdgate.infra.server import maintenance
from holdgate.infra.server.storage import open_storage
from holdgate.infra.settings import StorageSettings
from holdgate.schemas.commands import COMMANDS, REPLIES
from holdgate.schemas.control import CONTROL, KEYS
from holdgate.schemas.custody import INDEX, RESPONSES
from holdgate.schemas.events import EVENT_TYPES, EVENTS
from holdgate.schemas.generations import GENERATION, frozen
from holdgate.schemas.policy_vocabulary import policy_vocabulary
from holdgate.streams.audit.export_seal import verify_export
from holdgate.streams.clickhouse.schema import migrations
from holdgate.streams.crypto.signing import signature_check
from holdgate.streams.log.chain import Chain
from holdgate.streams.projections.fold import events_in
from tests.support.gate import Gate
from tests.support.provider import Provider

HERE = Path(__file__).parent
RECORDINGS = sorted(HERE.glob("v*"))
CODECS = [COMMANDS, REPLIES, CONTROL, KEYS, EVENTS, INDEX, RESPONSES]
FIRST_GENERATIONS = {"holds": 2, "responses": 2}
GENERATIONS = range(1, GENERATION + 1)


def generations_of(name):
    return range(FIRST_GENERATIONS.get(name.partition(".")[0], 1), GENERATION + 1)


VERSIONS = [(codec, generation) for codec in CODECS for generation in generations_of(codec.name)]


def newest_formats():
    """By file name, with a place for the generation."""
    literals = {place: values for codec in CODECS for place, values in codec.literals.items()}
    schemas = {f"{codec.name}.v{{}}.avsc": codec.schema for codec in CODECS}
    return schemas | {
        "literals.v{}.json": dict(sorted(literals.items())),
        "policy.v{}.json": policy_vocabulary(),
    }


def fingerprints():
    names = [name.format(generation) for name in newest_formats() for generation in generations_of(name)]
    files = {name.rpartition(".")[0]: frozen(name) for name in names}
    files |= {f"migration {number}": statements for number, statements in migrations().items()}
    return {name: sha256(json.dumps(content).encode()).hexdigest()[:16] for name, content in files.items()}


@pytest.mark.parametrize("name", newest_formats())
def test_a_change_to_a_shape_a_literal_or_a_policy_key_is_frozen(name):
    """Run `python -m tests.formats.freeze`, after reading docs/formats.md."""
    assert newest_formats()[name] == frozen(name.format(GENERATION))


@pytest.mark.parametrize("generation", GENERATIONS)
def test_no_stored_value_of_a_literal_is_withdrawn(generation):
    now = newest_formats()["literals.v{}.json"]
    for place, values in frozen(f"literals.v{generation}.json").items():
        assert set(values) <= set(now[place]), place


def test_a_released_schema_or_migration_is_never_edited():
    """Add a new version, and its fingerprint, instead."""
    assert fingerprints() == json.loads((HERE / "fingerprints.json").read_text())


def resolves(old, new):
    """Whether every kind of item written under `old` can be read under `new`."""
    written = fastavro.parse_schema(old)
    try:
        for datum in generate_many(written, 5):
            payload = BytesIO()
            fastavro.schemaless_writer(payload, written, datum)
            fastavro.schemaless_reader(BytesIO(payload.getvalue()), written, new)
    except fastavro.read.SchemaResolutionError:
        return False
    return True


@pytest.mark.parametrize(("codec", "version"), VERSIONS, ids=lambda each: getattr(each, "name", each))
def test_the_current_schema_reads_every_earlier_one_and_a_field_with_no_default_would_not(codec, version):
    assert resolves(codec.frozen_schema(version), codec.schema)
    breaking = deepcopy(codec.schema)
    for item in breaking["fields"][1]["type"]["items"]:
        item["fields"].append({"name": "added", "type": "long"})
    assert not resolves(codec.frozen_schema(version), breaking)


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda folder: folder.name)
def test_a_stored_log_gives_what_it_gave(recording):
    shown = json.loads((recording / "shown.json").read_text())
    exported = [json.loads(line) for line in (recording / "export.jsonl").read_text().splitlines()]
    assert (
        verify_export(recording / "export.jsonl", signature_check((recording / "audit.pub").read_text())).rows
        == len(exported)
        >= 7
    )
    with Provider() as provider:
        gate = Gate(provider, argument_retention="36000d")
        shutil.copytree(recording, gate.data_dir)
        with gate:
            for resource in ("approvals", "grants"):
                items = gate.api("GET", f"/{resource}").json()["items"]
                assert [
                    {name: item[name] for name in old}
                    for item, old in zip(items, shown[resource], strict=True)
                ] == shown[resource]
            assert [
                json.loads(line) for line in gate.api("GET", "/audit/export").text.splitlines()
            ] == exported
            verified = json.loads(gate.cli("replay", "--verify", "--json").stdout)
            calls = {"v1": 6, "v2": 7}[recording.name]
            assert (verified["calls"], verified["mismatches"], verified["unreadable"]) == (calls, 0, 0)


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda folder: folder.name)
async def test_a_backup_restores(recording, tmp_path):
    settings = StorageSettings(data_dir=tmp_path)
    await maintenance.restore(settings, recording)
    async with open_storage(settings) as storage:
        chain = Chain("events", 0)
        kinds = {type(event) async for link in chain.read(storage.log) for event in events_in(chain, link)}
    assert kinds >= set(EVENT_TYPES[:8]), "those of the first release"
