//! The operator that writes rows to a file outside the warehouse.

use lockstep_output::RowFileOptions;
use lockstep_plan::Settings;
use lockstep_storage::Location;

use super::prelude::*;
use crate::flows::catalogue::Destination;

pub fn destination(settings: &Settings) -> Result<Destination> {
    let location = Location::parse(settings.text("file").unwrap_or_default())?;
    let mut file = match settings.text("delimiter").map(str::as_bytes) {
        None => RowFileOptions::new(location.clone())
            .unwrap_or(RowFileOptions::separated(location, b',')),
        Some(&[delimiter]) if !b"\"\r\n".contains(&delimiter) => {
            RowFileOptions::separated(location, delimiter)
        }
        Some(_) => {
            return Err(Error::input("this `delimiter` cannot split fields")
                .hint("give one ASCII character other than a quote or line end"));
        }
    };
    file.raw_text = settings.text("raw_text") == Some("true");
    let replaces = settings.text("replace") == Some("true");
    if !file.is_text() && !replaces {
        return Err(Error::input("nothing can be added to a Parquet file")
            .hint("set `replace: true`, or write a .csv or .jsonl file"));
    }
    Ok(Destination { file, replaces })
}
