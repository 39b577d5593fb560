//! Files on a local disk or in an S3 bucket, behind one blocking interface.
//!
//! Requests to a bucket run on a runtime of their own, so any thread may wait for one.

mod bucket;
pub mod damage;
mod deletion_vector;
mod location;
pub mod parallel;
pub mod parquet_io;
mod pinned;
mod writer;

pub use bucket::{block_on, object_error};
pub use deletion_vector::{DeletionVector, RowSet, TableFile, VectorExtent, VectorFile};
pub use location::Location;
pub use pinned::{OpenFile, PinnedFile};
pub use writer::FileWriter;
