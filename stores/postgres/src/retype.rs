//! SQL that gives a stored value in another type.

use lockstep_sources::postgres::catalog::CatalogColumn;

pub const NAIVE: &str = "timestamp without time zone";
pub const ZONED: &str = "timestamp with time zone";
pub const TIME: &str = "time without time zone";

/// A stored value in another type. Text is spelled as the diff spells it when it widens a column.
pub fn converted(value: &str, from: &CatalogColumn, to: &CatalogColumn) -> String {
    let replaced = |text: String, (pattern, with): &(&str, &str)| {
        format!("regexp_replace({text}, '{pattern}', '{with}')")
    };
    let text = format!("{value}::text");
    match (from.base.as_str(), to.base.as_str()) {
        _ if from.base == to.base && from.limited == to.limited => value.to_owned(),
        (NAIVE | ZONED | TIME, "text") => {
            // Three digits after the point or six, and a zone with its minutes.
            let fraction =
                [(r"\.\d+", r"\&00000"), (r"(\.\d{6})\d*", r"\1"), (r"(\.\d{3})000", r"\1")];
            fraction.iter().chain(&[(r"\+00$", "+00:00")]).fold(text, replaced)
        }
        ("real" | "double precision", "text") => {
            let edits = [(r"^-?\d+$", r"\&.0"), (r"e\+?(-?)0?", r"e\1"), ("Infinity", "inf")];
            edits.iter().fold(text, replaced)
        }
        ("text", "bytea") => format!("convert_to({value}, 'UTF8')"),
        ("bytea", "text") => format!("convert_from({value}, 'UTF8')"),
        ("real", "double precision") | ("numeric", "smallint" | "integer" | "bigint") => {
            format!("{value}::{}", to.base)
        }
        // A cast to a limited text type would cut silently; assigning to the column refuses.
        (_, "numeric") => format!("{text}::{}", to.limited),
        _ => format!("{text}::{}", to.base),
    }
}
