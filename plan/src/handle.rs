//! How one stage passes large results to another.

use serde::{Deserialize, Serialize};

/// The name of a file in the run's scratch folder that one stage attempt wrote for later stages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handle(pub String);
