//! The one definition of each operator, beside `read`, `compare`, `apply` and `placeholder`.
//!
//! The checks of a node, the JSON Schema and the process diagrams follow from an entry. The worker
//! and the Kettle export match on [`Op`], so neither compiles until it handles a new one.

use crate::ValueKind::{self, *};
use crate::{OperatorSetting, OperatorSpec, Outlets, Shape};

/// Defines [`Op`]. An entry's doc comment describes the operator to users, and its braces override
/// fields of [`OperatorSpec::DEFAULT`].
macro_rules! operators {
    ($(
        $(#[doc = $about:literal])+
        $variant:ident = $name:literal { $($field:ident: $value:expr),* $(,)? }
    )+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Op {
            $($(#[doc = $about])+ $variant),+
        }

        // An entry may give every field.
        #[allow(clippy::needless_update)]
        const SPECS: &[OperatorSpec] = &[$(OperatorSpec {
            name: $name,
            about: concat!($($about),+).trim_ascii_start(),
            $($field: $value,)*
            ..OperatorSpec::DEFAULT
        }),+];

        impl Op {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }
    };
}

impl Op {
    pub fn spec(self) -> &'static OperatorSpec {
        &SPECS[self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|op| op.spec().name == name)
    }
}

const fn required(name: &'static str, kind: ValueKind, about: &'static str) -> OperatorSetting {
    OperatorSetting { name, kind, required: true, about }
}

const fn optional(name: &'static str, kind: ValueKind, about: &'static str) -> OperatorSetting {
    OperatorSetting { name, kind, required: false, about }
}

const TYPED_COLUMNS: OperatorSetting = required("columns", Map, "each column's name and type");
const UNITS: &[&str] = &["days", "seconds", "minutes", "hours", "weeks", "months", "years"];
const JOIN_KINDS: &[&str] = &["inner", "left", "right", "full", "cross", "semi", "anti"];
const NULLS_EQUAL: OperatorSetting = optional("nulls_equal", Flag, "NULL matches NULL");
const MISSING: OperatorSetting =
    optional("missing", Word(&["fail", "null", "reject"]), "what becomes of a row without a match");
const BY: OperatorSetting = optional("by", List, "the columns whose values make a group");
const SET: OperatorSetting =
    optional("set", Map, "each new column's name and aggregate, such as sum(amount)");
const AGGREGATES: &[&str] = &["only", "sum", "min", "max", "avg", "count", "first", "last"];
const TABLE: OperatorSetting = required("table", Table, "a table that has a `surrogate_key`");
const ON: OperatorSetting =
    required("on", ListOrMap, "the columns of its key, or each row's column and the table's");
const AS: OperatorSetting =
    optional("as", Text, "the new column; by default named as in the table");
const AT: OperatorSetting =
    optional("at", Text, "the column of the time; without it, the current version");

operators! {
    /// A table of the warehouse, as it will be after this run
    Warehouse = "warehouse" {
        inputs: 0..=0,
        shape: Shape::Source,
        settings: &[
            required("table", Table, "the table"),
            optional(
                "versions",
                Word(&["current", "all"]),
                "`all` adds closed versions and soft-deleted rows",
            ),
        ],
    }
    /// Every event that has been pushed to a stream
    Events = "events" {
        inputs: 0..=0,
        shape: Shape::Source,
        settings: &[required("stream", Text, "the stream's name"), TYPED_COLUMNS],
    }
    /// Rows that are written in the plan
    Values = "values" {
        inputs: 0..=0,
        shape: Shape::Source,
        settings: &[
            TYPED_COLUMNS,
            optional("rows", Grid, "each row's values, in the order of the columns"),
        ],
    }
    /// The numbers from 1 up
    Series = "series" {
        inputs: 0..=0,
        shape: Shape::Source,
        settings: &[
            required("column", Text, "the name of the one column"),
            required("count", Count, "how many rows"),
        ],
    }
    /// Gives every row to each node that reads it
    Splitter = "splitter" {}
    /// Keeps the rows that meet a condition
    Filter = "filter" {
        shape: Shape::Filter,
        outlets: Outlets::Rejected,
        settings: &[required("where", Text, "the condition, in SQL")],
    }
    /// Sends each row to the first route whose condition it meets, or else on
    Router = "router" {
        shape: Shape::Filter,
        outlets: Outlets::KeysOf("routes"),
        settings: &[required("routes", Map, "each outlet's name and condition")],
    }
    /// Rejects the rows that break a rule, with the reason
    Validate = "validate" {
        shape: Shape::Filter,
        outlets: Outlets::Rejected,
        settings: &[required("rules", Map, "each reason, and the condition that good rows meet")],
    }
    /// The part of a cube where some dimensions have one value
    Slice = "slice" {
        settings: &[
            optional("at", Map, "each column and its value"),
            optional("columns", List, "the columns to keep; all by default"),
        ],
    }
    /// Orders the rows; ties keep their order
    Sort = "sort" {
        shape: Shape::Blocking,
        settings: &[
            required(
                "by",
                List,
                "expressions, each perhaps with `desc` and `nulls first` or `nulls last`",
            ),
        ],
    }
    /// Keeps the first of the rows that are alike
    Distinct = "distinct" {
        shape: Shape::Blocking,
        settings: &[optional("by", List, "the columns to compare; all by default")],
    }
    /// The rows of each input in turn, with columns matched by name
    Union = "union" { inputs: 1..=usize::MAX }
    /// Chooses, renames and orders columns
    Project = "project" {
        settings: &[
            optional(
                "columns",
                ListOrMap,
                "the columns to keep, or each one's name and expression",
            ),
            optional("drop", List, "the columns to leave out"),
        ],
    }
    /// Adds or replaces columns
    Function = "function" {
        adds_columns: true,
        settings: &[
            required(
                "set",
                Map,
                "each column's name and expression, which may use those before it",
            ),
        ],
    }
    /// Numbers the rows from 1, in their order
    Number = "number" {
        shape: Shape::Blocking,
        settings: &[required("column", Text, "the new column")],
    }
    /// The whole units of time from one date or timestamp to another
    DateDiff = "date_diff" {
        adds_columns: true,
        settings: &[
            required("from", Text, "the column of the start"),
            required("to", Text, "the column of the end"),
            optional("unit", Word(UNITS), "what to count"),
            required("as", Text, "the new column"),
        ],
    }
    /// Pairs the rows of two inputs whose keys are equal
    Join = "join" {
        inputs: 2..=2,
        shape: Shape::Join,
        settings: &[
            optional("kind", Word(JOIN_KINDS), "which rows to give"),
            optional(
                "on",
                ListOrMap,
                "columns of both inputs, or each left column and its right one",
            ),
            NULLS_EQUAL,
            optional(
                "suffix",
                Text,
                "ends a right column's name that the left has too; _1 by default",
            ),
        ],
    }
    /// The inserts, updates and deletes that turn the first input into the second
    Diff = "diff" {
        inputs: 2..=2,
        shape: Shape::Blocking,
        settings: &[
            required("key", List, "the columns that identify a row"),
            optional("ignore", List, "columns whose changes make no update"),
            optional("column", Text, "the column that tells the change; _op by default"),
            optional("unchanged", Flag, "keeps unchanged rows too"),
        ],
    }
    /// Adds columns from the one row of the second input that has the same key
    Lookup = "lookup" {
        inputs: 2..=2,
        outlets: Outlets::Rejected,
        shape: Shape::Join,
        adds_columns: true,
        settings: &[
            required(
                "on",
                ListOrMap,
                "columns of both inputs, or each row's column and the second input's",
            ),
            optional(
                "take",
                ListOrMap,
                "the columns to add, or each one's new name and old; all others by default",
            ),
            MISSING,
            optional(
                "default",
                Map,
                "for taken columns, the expression that a row without a match gets",
            ),
            optional(
                "duplicates",
                Word(&["fail", "first", "last"]),
                "which row counts if the second input repeats a key",
            ),
            NULLS_EQUAL,
        ],
    }
    /// Converts an amount at the rate that the second input gives for its currency
    Currency = "currency" {
        inputs: 2..=2,
        outlets: Outlets::Rejected,
        shape: Shape::Join,
        adds_columns: true,
        settings: &[
            required("amount", Text, "the column of the amount"),
            required("currency", Text, "the column of the currency's code, in both inputs"),
            required("to", Text, "the code of the currency that needs no rate"),
            optional("on", ListOrMap, "more columns that must match, such as the day"),
            optional("rate", Text, "the column of what one unit is worth; rate by default"),
            optional("as", Text, "the new column; by default the amount is replaced"),
            MISSING,
        ],
    }
    /// One row for each group of rows
    Aggregate = "aggregate" {
        shape: Shape::Blocking,
        settings: &[BY, SET],
    }
    /// Rolls a cube up to fewer dimensions
    Rollup = "rollup" {
        shape: Shape::Blocking,
        settings: &[
            BY,
            SET,
            optional("subtotals", Flag, "adds a row for each start of `by`, with NULL in the rest"),
        ],
    }
    /// Turns rows into columns
    Pivot = "pivot" {
        shape: Shape::Blocking,
        settings: &[
            BY,
            required("column", Text, "the column that says where a value goes"),
            required("value", Text, "the column of the values"),
            required(
                "into",
                ListOrMap,
                "each new column's name, and the value of `column` that it stands for",
            ),
            optional(
                "aggregate",
                Word(AGGREGATES),
                "what to make of several values for one cell; `only` refuses them",
            ),
        ],
    }
    /// Turns columns into rows
    Unpivot = "unpivot" {
        settings: &[
            required("columns", ListOrMap, "the columns, or each one and its label"),
            optional("name", Text, "the new column of labels; name by default"),
            optional("value", Text, "the new column of values; value by default"),
        ],
    }
    /// Adds the surrogate key of a dimension's row
    SurrogateKey = "surrogate_key" {
        outlets: Outlets::Rejected,
        shape: Shape::Join,
        adds_columns: true,
        settings: &[TABLE, ON, AS, AT, MISSING],
    }
    /// Resolves aliases, adds unknown members to a dimension, and adds the surrogate key of the
    /// version that was valid at the time
    IdResolve = "id_resolve" {
        inputs: 1..=2,
        outlets: Outlets::Rejected,
        shape: Shape::Join,
        adds_columns: true,
        settings: &[
            TABLE,
            ON,
            AS,
            optional(
                "alias",
                Map,
                "`from` and `to`: the second input's columns of an alias and of its identity",
            ),
            AT,
            MISSING,
        ],
    }
    /// One SELECT over its inputs
    Sql = "sql" {
        inputs: 0..=usize::MAX,
        shape: Shape::Blocking,
        settings: &[
            required(
                "query",
                Text,
                "it names each input as its node, or as input, input2 and so on",
            ),
        ],
    }
    /// Passes its rows on, and adds them to a file if the run commits
    AppendFile = "append_file" {
        settings: &[
            required("file", Text, "a .jsonl, .tsv or .parquet file; any other is CSV"),
            optional("replace", Flag, "replaces what the file holds"),
            optional("delimiter", Text, "the character between a CSV file's fields"),
            optional(
                "raw_text",
                Flag,
                "puts no apostrophe before text that a spreadsheet would run",
            ),
        ],
    }
}
