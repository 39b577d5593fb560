//! The functions `md5` and `sha256`. Both give lower-case hexadecimal text, as DuckDB's do.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::SessionContext;
use md5::Md5;
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Algorithm {
    Md5,
    Sha256,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct DigestUdf(Algorithm, Signature);

pub(crate) fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let udf = |algorithm| {
        let signature =
            Signature::uniform(1, vec![DataType::Utf8, DataType::Binary], Volatility::Immutable);
        Arc::new(DigestUdf(algorithm, signature).into())
    };
    [Algorithm::Md5, Algorithm::Sha256].into_iter().map(udf)
}

pub(crate) fn with_digests(session: SessionContext) -> SessionContext {
    functions().for_each(|udf| session.register_udf(Arc::unwrap_or_clone(udf)));
    session
}

impl ScalarUDFImpl for DigestUdf {
    fn name(&self) -> &str {
        match self.0 {
            Algorithm::Md5 => "md5",
            Algorithm::Sha256 => "sha256",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = cast(&call.args[0].to_array(call.number_rows)?, &DataType::Binary)?;
        let digest = |bytes: &[u8]| match self.0 {
            Algorithm::Md5 => hex::encode(Md5::digest(bytes)),
            Algorithm::Sha256 => hex::encode(Sha256::digest(bytes)),
        };
        let digests: StringArray =
            values.as_binary::<i32>().iter().map(|it| it.map(digest)).collect();
        Ok(ColumnarValue::Array(Arc::new(digests)))
    }
}
