//! Tells a flow which of its facts belong to an erased member of a dimension.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use lockstep_plan::{Error, Result};
use lockstep_warehouse::RowFilter;

use crate::errors::to_datafusion;

/// Takes a filter with column names as JSON, whether each row has a match, and those columns.
#[derive(Debug, PartialEq, Eq, Hash)]
struct IsErased(Signature);

pub fn function() -> Arc<ScalarUDF> {
    Arc::new(IsErased(Signature::variadic_any(Volatility::Volatile)).into())
}

/// Holds for the rows without a match whose `key`, under the dimension's names, has been erased.
/// It is `None` if no key has.
pub fn is_erased(
    filter: &RowFilter,
    is_matched: Expr,
    key: Vec<(String, Expr)>,
) -> Result<Option<Expr>> {
    if filter.is_empty() {
        return Ok(None);
    }
    let (names, values): (Vec<_>, Vec<_>) = key.into_iter().unzip();
    let json = serde_json::to_string(&(filter, names)).map_err(Error::bug)?;
    Ok(Some(function().call([lit(json), is_matched].into_iter().chain(values).collect())))
}

impl ScalarUDFImpl for IsErased {
    fn name(&self) -> &str {
        "_is_erased"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion::common::Result<ColumnarValue> {
        let [ColumnarValue::Scalar(json), is_matched, key @ ..] = &call.args[..] else {
            return internal_err!("_is_erased has other arguments than it was planned with");
        };
        let (rows, json) = (call.number_rows, json.try_as_str().flatten().unwrap_or_default());
        // An erased member has no match, so most batches need no hash.
        if is_matched.to_array(rows)?.as_boolean().true_count() == rows {
            return Ok(ColumnarValue::Scalar(false.into()));
        }
        let (filter, names): (RowFilter, Vec<String>) =
            serde_json::from_str(json).map_err(|error| to_datafusion(Error::bug(error)))?;
        let key = key.iter().map(|it| it.to_array(rows)).collect::<Result<Vec<_>, _>>()?;
        let erased = filter.matches(&RecordBatch::try_from_iter(names.into_iter().zip(key))?);
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(erased.map_err(to_datafusion)?, None))))
    }
}
