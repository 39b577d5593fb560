//! A back end's values in a form that code which knows no back end can store and send.

use std::marker::PhantomData;

use lockstep_plan::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// `Kind` is one of the markers below. It keeps one step's value from being given to another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Encoded<Kind>(serde_json::Value, #[serde(skip)] PhantomData<Kind>);

impl<Kind> Encoded<Kind> {
    pub fn new(value: &impl Serialize) -> Result<Self> {
        Ok(Self(serde_json::to_value(value).map_err(Error::bug)?, PhantomData))
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.0).map_err(Error::bug)
    }
}

/// Each but the last is named after one of the types of [`Backend`](crate::Backend).
pub mod kind {
    #[derive(Clone, Debug)]
    pub struct Table;
    #[derive(Clone, Debug)]
    pub struct Receipt;
    #[derive(Clone, Debug)]
    pub struct Task;
    #[derive(Clone, Debug)]
    pub struct TaskOutput;
    #[derive(Clone, Debug)]
    pub struct Staged;
    /// The back end's own part of a ledger entry. It decodes as `None` where there is none.
    #[derive(Clone, Debug, Default)]
    pub struct Detail;
}
