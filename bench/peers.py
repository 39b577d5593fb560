"""The quickest diff that we could write in each peer, as a process of its own.

    peers.py duckdb|polars OLD NEW OUT KEY TYPES

They are told the CSV's column types, and do not look for duplicate keys.
"""

import json
import sys


def changes_sql(old: str, new: str, key: list[str], columns: list[str]) -> str:
    """`_op` and the changed rows of two relations whose keys hold no NULL."""
    last = key[-1]
    picked = ", ".join(f"if(n.{last} is null, o.{c}, n.{c}) as {c}" for c in columns)
    differs = " or ".join(f"o.{c} is distinct from n.{c}" for c in columns if c not in key)
    return f"""
        select case when o.{last} is null then 'insert' when n.{last} is null then 'delete'
            else 'update' end as _op, {picked}
        from {old} o full join {new} n on {" and ".join(f"o.{c} = n.{c}" for c in key)}
        where o.{last} is null or n.{last} is null or {differs}"""


def with_duckdb(old: str, new: str, out: str, key: list[str], types: dict[str, str]) -> None:
    import duckdb

    def scan(path: str) -> str:
        as_csv = f"read_csv('{path}', header = true, columns = {types})"
        return as_csv if path.endswith(".csv") else f"'{path}'"

    duckdb.sql("set preserve_insertion_order = false")
    duckdb.sql(f"copy ({changes_sql(scan(old), scan(new), key, list(types))}) to '{out}'")


def with_polars(old: str, new: str, out: str, key: list[str], types: dict[str, str]) -> None:
    import polars as pl

    def scan(path: str) -> pl.LazyFrame:
        if not path.endswith(".csv"):
            return pl.scan_parquet(path)
        typed = {"amount": pl.Decimal(12, 2), "ordered_on": pl.Date(), "updated_at": pl.Datetime()}
        return pl.scan_csv(path, schema_overrides=typed)

    inserted, deleted = pl.col(f"{key[-1]}_old").is_null(), pl.col(key[-1]).is_null()
    differs = pl.any_horizontal(pl.col(c).ne_missing(pl.col(f"{c}_old")) for c in types)
    operation = pl.when(inserted).then(pl.lit("insert")).when(deleted).then(pl.lit("delete"))
    changed = scan(new).join(scan(old), on=key, how="full", suffix="_old").filter(differs)
    changed.select(
        operation.otherwise(pl.lit("update")).alias("_op"),
        *(pl.when(deleted).then(f"{c}_old").otherwise(c).alias(c) for c in types),
    ).sink_parquet(out, maintain_order=False)


PEERS = {"duckdb": with_duckdb, "polars": with_polars}

if __name__ == "__main__":
    peer, old_file, new_file, out_file, key_names, type_names = sys.argv[1:]
    PEERS[peer](old_file, new_file, out_file, key_names.split(","), json.loads(type_names))
