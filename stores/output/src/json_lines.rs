//! Encodes JSON Lines. Every row names every column, and decimals keep all their digits.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::FieldRef;
use arrow::error::ArrowError;
use arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder, WriterBuilder,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parking_lot::Mutex;

pub fn encode(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let failure = Failure::default();
    let mut writer = WriterBuilder::new()
        .with_explicit_nulls(true)
        .with_encoder_factory(Arc::new(ExactEncoders(failure.clone())))
        .build::<_, LineDelimited>(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    failure.lock().take().map_or(Ok(writer.into_inner()), Err)
}

/// Arrow's encoders cannot fail, so ours leave their error here.
type Failure = Arc<Mutex<Option<ArrowError>>>;

/// Arrow would write `null` for NaN, and an error message for a date past the calendar's end.
#[derive(Debug)]
struct ExactEncoders(Failure);

impl EncoderFactory for ExactEncoders {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let is_float = array.data_type().is_floating();
        if !is_float && !array.data_type().is_temporal() {
            return Ok(None);
        }
        let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
        let values =
            FormattedValues { formatter, is_float, text: String::new(), failure: self.0.clone() };
        Ok(Some(NullableEncoder::new(Box::new(values), array.nulls().cloned())))
    }
}

struct FormattedValues<'a> {
    formatter: ArrayFormatter<'a>,
    is_float: bool,
    text: String,
    failure: Failure,
}

impl Encoder for FormattedValues<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        self.text.clear();
        if let Err(error) = self.formatter.value(row).write(&mut self.text) {
            *self.failure.lock() = Some(error);
        }
        let is_number = self.is_float && self.text.ends_with(|last: char| last.is_ascii_digit());
        let quote = if is_number { "" } else { "\"" };
        [quote, &self.text, quote].iter().for_each(|piece| out.extend_from_slice(piece.as_bytes()));
    }
}
