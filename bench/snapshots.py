"""Generates pairs of snapshots of an orders table, with rows of about 150 bytes."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

VALUES = {
    "customer_id": "bigint",
    "status": "varchar",
    "amount": "decimal(12,2)",
    "ordered_on": "date",
    "updated_at": "timestamp",
    "name": "varchar",
    "address": "varchar",
    "note": "varchar",
}

# For each kind of key, its columns: name, type, and how it follows from the row's number.
KEYS = {
    "integer": [("id", "bigint", "i::bigint * 7")],
    "text": [("id", "varchar", "'order-' || md5(i::varchar || 'key')")],
    "composite": [("region", "varchar", "'region ' || i % 50"), ("id", "bigint", "i // 50")],
}


@dataclass(frozen=True)
class Shape:
    """Half a percent of the rows are deleted, and as many inserted.

    sorted: both snapshots are in order of key. heap: keys are in no order, rows stay within about
    `distance` places of where they were, and changed rows go to the end, as in a database's heap.
    shuffled: the orders are unrelated. reversed: sorted, in opposite directions.
    """

    rows: int
    format: str = "parquet"
    layout: str = "heap"
    key: str = "integer"
    updated_per_mille: int = 10
    distance: int = 10_000

    @property
    def key_columns(self) -> list[str]:
        return [name for name, _, _ in KEYS[self.key]]

    @property
    def types(self) -> dict[str, str]:
        return {name: kind for name, kind, _ in KEYS[self.key]} | VALUES

    @property
    def label(self) -> str:
        parts = [self.layout]
        if self.key != Shape.key:
            parts.append(f"{self.key}-key")
        if self.updated_per_mille != Shape.updated_per_mille:
            parts.append(f"{self.updated_per_mille / 10:g}pc-updated")
        if self.distance != Shape.distance:
            parts.append(f"distance-{self.distance}")
        return "-".join(parts)

    def files(self, data: Path) -> tuple[Path, Path]:
        """The old and the new snapshot, which are written on first use."""
        folder = data.resolve() / str(self.rows)
        folder.mkdir(parents=True, exist_ok=True)
        old, new = (folder / f"{self.label}.{side}.{self.format}" for side in ("old", "new"))
        for path, query in zip((old, new), self._queries(), strict=True):
            if not path.exists():
                partial = path.with_suffix(".part")
                with duckdb.connect(config={"temp_directory": str(folder / "tmp")}) as db:
                    db.sql("set enable_progress_bar = false")
                    db.execute(f"copy ({query}) to ? (format {self.format})", [str(partial)])
                partial.rename(path)
        return old, new

    def expected(self) -> dict[str, int]:
        """How many rows of each operation a diff must find."""
        updated = self.updated_per_mille
        [(updates, deletes)] = duckdb.execute(f"""
            select count_if(fate < {updated}), count_if(fate between {updated} and {updated + 4})
            from ({self._rows(0, self.rows)})""").fetchall()
        return {"insert": self.rows // 200, "update": int(updates), "delete": int(deletes)}

    def _rows(self, first: int, last: int) -> str:
        key = ", ".join(f"{value} as {name}" for name, _, value in KEYS[self.key])
        return f"""
            select {key},
                (hash(i, 1) % 1000000)::bigint as customer_id,
                ['new', 'paid', 'packed', 'shipped', 'returned'][(hash(i, 2) % 5)::int + 1]
                    as status,
                ((hash(i, 3) % 10000000) / 100)::decimal(12, 2) as amount,
                date '2020-01-01' + (hash(i, 4) % 2000)::int as ordered_on,
                timestamp '2020-01-01' + to_seconds((hash(i, 5) % 170000000)::bigint)
                    as updated_at,
                'Customer ' || left(md5(i::varchar), 12) as name,
                (hash(i, 6) % 9999)::varchar || ' ' || left(md5((i + 1)::varchar), 14)
                    || ' Street, Unit ' || (hash(i, 7) % 99)::varchar as address,
                case when hash(i, 8) % 4 > 0 then left(md5((i + 2)::varchar), 28) end as note,
                i, hash(i, 'fate') % 1000 as fate, hash(i, 'place') as place
            from range({first}, {last}) t(i)"""

    def _queries(self) -> tuple[str, str]:
        updated, old = self.updated_per_mille, self._rows(0, self.rows)
        new = f"""
            select * replace (if(fate < {updated}, amount + 1, amount)::decimal(12, 2) as amount),
                fate < {updated} as moved
            from ({old}) where fate not between {updated} and {updated + 4}
            union all select *, true from ({self._rows(self.rows, self.rows + self.rows // 200)})"""
        key = ", ".join(self.key_columns)
        drifted = f"moved, place // {2**64 // self.rows} + hash(i, 'drift') % {self.distance}, i"
        old_order, new_order = {
            "sorted": (key, key),
            "heap": ("place", drifted),
            "shuffled": ("place", "hash(i, 'again')"),
            "reversed": ("i", "i desc"),
        }[self.layout]
        columns = ", ".join(self.types)
        return (
            f"select {columns} from ({old}) order by {old_order}",
            f"select {columns} from ({new}) order by {new_order}",
        )
