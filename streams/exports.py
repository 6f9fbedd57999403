"""The audit as files: JSON Lines, CSV and Parquet, written and read back a batch at a time."""

import csv
import io
import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter
from pydantic_core import to_json

from holdgate.engine.audit import ROW_FORMAT, Row
from holdgate.engine.verification import Linked

ExportFormat = Literal["jsonl", "csv", "parquet"]
Record = dict[str, Any]

COLUMNS = (*Row._fields, "latency_ms", "previous", "hash", "checkpoint", "seal", "format")

_NUMBERS = frozenset(("call", "position", "policy_version", "latency_ms", "format"))
_NESTED = ("shadow", "judge")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", " ", "'", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_ROW = TypeAdapter(Row)


def iso_time(ms: int) -> str:
    return (_EPOCH + ms * _MILLISECOND).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_record(linked: Linked, seal: str = "") -> Record:
    row, ended = linked.row, linked.row.position > 0
    return row._asdict() | {
        "time": iso_time(row.time),
        "ended_at": iso_time(row.ended_at) if ended else None,
        "shadow": json.loads(row.shadow) if row.shadow else None,
        "judge": json.loads(row.judge) if row.judge else None,
        "latency_ms": row.ended_at - row.time if ended else None,
        "previous": linked.previous,
        "hash": linked.hash,
        "checkpoint": linked.checkpoint,
        "seal": seal,
        "format": ROW_FORMAT,
    }


def from_record(record: Record) -> Linked:
    """Raises ValueError, KeyError or TypeError unless `to_record` could have made exactly this."""
    flat = _flat(record)
    values = {name: flat[name] for name in Row._fields}
    values |= {
        name: (datetime.fromisoformat(record[name]) - _EPOCH) // _MILLISECOND for name in ("time", "ended_at")
    }
    row = _ROW.validate_python(tuple(values.values()), strict=True)
    linked = Linked(row, record["previous"] + "", record["hash"] + "", record["checkpoint"] + "")
    if to_record(linked, record["seal"] + "") != record:
        raise ValueError("a derived field does not match")
    return linked


def _flat(record: Record) -> Record:
    return record | {name: "" if record[name] is None else to_json(record[name]).decode() for name in _NESTED}


def _nested(record: Record) -> Record:
    return record | {name: json.loads(record[name]) if record[name] else None for name in _NESTED}


def _cell(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula. Reading takes it off again."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


class _Sink(io.BytesIO):
    """Hands its bytes on as they come, while telling Parquet the offsets of a whole file."""

    _taken = 0

    def tell(self) -> int:
        return self._taken + super().tell()

    def take(self) -> bytes:
        data = self.getvalue()
        self._taken += len(data)
        self.seek(0)
        self.truncate()
        return data


class ExportWriter:
    def __init__(self, format: ExportFormat) -> None:
        self._format = format
        self._sink = _Sink()
        if format == "csv":
            self._write_csv([COLUMNS])
        elif format == "parquet":
            import pyarrow
            import pyarrow.parquet

            self._schema = pyarrow.schema(
                [(name, "int64" if name in _NUMBERS else "string") for name in COLUMNS]
            )
            self._table = pyarrow.Table
            self._parquet = pyarrow.parquet.ParquetWriter(self._sink, self._schema, compression="zstd")

    def write(self, records: list[Record]) -> bytes:
        if self._format == "jsonl":
            self._sink.writelines(json.dumps(record).encode() + b"\n" for record in records)
        elif self._format == "csv":
            self._write_csv([[_cell(flat[name]) for name in COLUMNS] for flat in map(_flat, records)])
        elif records:
            self._parquet.write_table(self._table.from_pylist([_flat(r) for r in records], self._schema))
        return self._sink.take()

    def finish(self) -> bytes:
        if self._format == "parquet":
            self._parquet.close()
        return self._sink.take()

    def _write_csv(self, rows: list[Any]) -> None:
        text = io.StringIO()
        # Quoting all text keeps a cell whole in a spreadsheet that splits at semicolons.
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC if rows != [COLUMNS] else csv.QUOTE_MINIMAL).writerows(
            rows
        )
        self._sink.write(text.getvalue().encode())


def _unique(pairs: list[tuple[str, Any]]) -> Record:
    if len(record := dict(pairs)) != len(pairs):
        raise ValueError("a repeated key")
    return record


def read_export(path: Path) -> Iterator[Record]:
    """Raises ValueError, KeyError, TypeError or csv.Error at a row that is not of the file's format."""
    with path.open("rb") as file:
        if file.peek(4).startswith(b"PAR1"):
            import pyarrow.parquet

            for batch in pyarrow.parquet.ParquetFile(file).iter_batches(5000):
                yield from map(_nested, batch.to_pylist())
            return
        is_json = b"{" in file.peek(8)[:8]
        text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        if is_json:
            yield from (json.loads(line, object_pairs_hook=_unique) for line in text if line.strip())
            return
        csv.field_size_limit(1 << 24)
        for cells in csv.DictReader(text):
            yield _nested(
                {k: int(v) if k in _NUMBERS else str(v).removeprefix("'") for k, v in cells.items()}
            )
