//! Kettle's jobs and transformations, both ways, and Apache Hop's workflows and pipelines, read.
//!
//! Neither direction guesses. A step with no exact counterpart is read as a placeholder, and a
//! node with none is an error when written.

mod field_type;
mod read;
mod write;

pub use read::parse_plan;
pub use write::{declare_columns, write_files};

/// Why a step or a node has no counterpart.
struct Unsupported(String);

type Outcome<T> = Result<T, Unsupported>;

macro_rules! unsupported {
    ($($reason:tt)+) => {
        return Err($crate::kettle::Unsupported(format!($($reason)+)))
    };
}
use unsupported;

impl From<lockstep_plan::Error> for Unsupported {
    fn from(error: lockstep_plan::Error) -> Self {
        Self(error.message)
    }
}

/// Refuses by name any table setting that is given and not `carried`, so that none is dropped.
fn refuse_other_settings(
    settings: &impl lockstep_plan::TableSettings,
    carried: &[&str],
) -> Outcome<()> {
    match settings.given().find(|(name, _)| !carried.contains(name)) {
        Some((name, _)) => unsupported!("it has nothing for `{name}`"),
        None => Ok(()),
    }
}

/// Returns `wanted`, or else the first of `wanted_1`, `wanted_2` and so on that is free, as in Kettle.
fn free_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (1..).map(|number| format!("{wanted}_{number}"));
    let mut names = std::iter::once(wanted.to_owned()).chain(numbered);
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

/// Hands out names that differ whatever their case: `Sort`, `Sort 2`.
#[derive(Default)]
struct StepNames(std::collections::HashMap<String, usize>);

impl StepNames {
    fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.trim().to_owned();
        while self.0.contains_key(&lockstep_plan::fold_name(&name)) {
            let count = self.0.entry(lockstep_plan::fold_name(wanted)).or_default();
            *count += 1;
            name = format!("{} {count}", wanted.trim());
        }
        self.0.insert(lockstep_plan::fold_name(&name), 1);
        name
    }
}
