//! Decides when a stored column changes its type, and in which type its values are then compared.

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit;
use lockstep_diff::values::{common_type, type_name};
use lockstep_plan::ColumnType;
use serde::{Deserialize, Serialize};

/// A change of a stored column that is more than a widening.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Retyping {
    pub from: DataType,
    /// This is text, like `from`, if only the spelling of a text column changes.
    pub to: DataType,
    /// Two spellings of one value of this type are no change.
    pub narrow: DataType,
    pub is_declared: bool,
}

impl Retyping {
    pub(super) fn declared(stored: &DataType, declared: &DataType) -> Option<Self> {
        let holds_it = match (stored, declared) {
            (Time32(_) | Time64(_), Time64(_)) => true,
            _ => is_same_family(stored, declared) && common_type(stored, declared) == *declared,
        };
        (!stored.is_null() && stored != declared && !holds_it)
            .then(|| Self::between(stored, declared, true))
    }

    /// `arriving` is the source's type tonight, `Null` if it has none. `last` names the one that it
    /// had. With `stays_text`, the column is declared as text.
    pub(super) fn by_source(
        stored: &DataType,
        arriving: &DataType,
        last: Option<&str>,
        stays_text: bool,
    ) -> Option<Self> {
        if *stored == Utf8 && (stays_text || last != Some("text")) {
            if last == (!arriving.is_null()).then(|| type_name(arriving)).as_deref() {
                return None;
            }
            // The column holds the source's own spelling or Lockstep's, and now gets the other.
            let typed = [Some(arriving.clone()), last.and_then(type_named)].into_iter().flatten();
            let narrow = { typed }.find(|it| is_scalar(it) && *it != Utf8)?;
            return Some(Self { from: Utf8, to: Utf8, narrow, is_declared: false });
        }
        let holds_it =
            is_same_family(stored, arriving) || stored.is_floating() && arriving.is_integer();
        (is_scalar(stored) && is_scalar(arriving) && stored != arriving && !holds_it)
            .then(|| Self::between(stored, arriving, false))
    }

    fn between(from: &DataType, to: &DataType, is_declared: bool) -> Self {
        let narrow = if is_scalar(from) && *from != Utf8 { from } else { to };
        Self { from: from.clone(), to: to.clone(), narrow: narrow.clone(), is_declared }
    }
}

/// Whether some type holds the values of both, without changing how any is spelled.
fn is_same_family(a: &DataType, b: &DataType) -> bool {
    let family = |data_type: &DataType| match data_type {
        Decimal128(..) => Some("exact"),
        Date32 | Timestamp(..) => Some("instant"),
        Time32(_) | Time64(_) => Some("time"),
        other => other.is_integer().then_some("exact"),
    };
    family(a).is_some() && family(a) == family(b)
}

fn is_scalar(data_type: &DataType) -> bool {
    is_same_family(data_type, data_type) || matches!(data_type, Utf8 | Boolean | Float32 | Float64)
}

/// A type that holds the values of the one that [`type_name`] gave this name.
pub(super) fn type_named(name: &str) -> Option<DataType> {
    match name {
        "float32" => Some(Float32),
        "uint64" => Some(Decimal128(20, 0)),
        _ if name.starts_with("int") && !name.starts_with("interval")
            || name.starts_with("uint") =>
        {
            Some(Int64)
        }
        _ => name.parse::<ColumnType>().ok().map(arrow_type),
    }
}

pub fn arrow_type(declared: ColumnType) -> DataType {
    match declared {
        ColumnType::Text => Utf8,
        ColumnType::Boolean => Boolean,
        ColumnType::Integer => Int64,
        ColumnType::Decimal { precision, scale } => Decimal128(precision, scale as i8),
        ColumnType::Float => Float64,
        ColumnType::Date => Date32,
        ColumnType::Time => Time64(TimeUnit::Microsecond),
        ColumnType::Timestamp => Timestamp(TimeUnit::Microsecond, None),
        ColumnType::Timestamptz => Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    }
}
