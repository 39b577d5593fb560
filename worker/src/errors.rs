//! Keeps an error's kind and hint through DataFusion.
//!
//! Between workers, DataFusion's errors travel as text. So ours are JSON behind a marker.

use datafusion::error::DataFusionError;
use lockstep_plan::Error;

const MARKER: &str = "\u{1}lockstep:";

pub fn to_datafusion(error: Error) -> DataFusionError {
    let marked = serde_json::to_string(&error).map(|json| format!("{MARKER}{json}"));
    DataFusionError::External(marked.unwrap_or(error.message).into())
}

/// Converts an error in a user's SQL, where most errors are theirs to fix.
pub fn from_datafusion(error: DataFusionError) -> Error {
    embedded_error(&error).unwrap_or_else(|| match error.find_root() {
        DataFusionError::ResourcesExhausted(_) => {
            Error::input(error.strip_backtrace()).hint("allow more with --memory")
        }
        DataFusionError::IoError(cause) => Error::io("running the query", cause),
        DataFusionError::ObjectStore(cause) => {
            lockstep_storage::object_error("running the query", cause)
        }
        DataFusionError::Internal(_) => Error::bug(error.strip_backtrace()),
        _ => Error::input(error.strip_backtrace()),
    })
}

/// Converts an error in the engine's own queries. Any but ours comes from the disk or a lost peer.
pub(crate) fn from_shuffle(error: DataFusionError) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    embedded_error(&error).unwrap_or_else(|| {
        match causes.filter_map(|cause| cause.downcast_ref()).last() {
            Some(cause) => Error::io("shuffling rows", cause),
            None => Error::retry(format!("shuffling rows: {}", error.strip_backtrace())),
        }
    })
}

pub(crate) fn embedded_error(error: &DataFusionError) -> Option<Error> {
    let text = error.to_string();
    serde_json::Deserializer::from_str(text.split_once(MARKER)?.1).into_iter().next()?.ok()
}
