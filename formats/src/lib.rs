//! Plans and graphs as files. A plan file's extension picks its format.

mod edge_list;
mod locations;
mod text;
mod yaml;

use std::path::Path;

use bytesize::ByteSize;
use lockstep_plan::{Error, Plan, Result};

pub use edge_list::read_edge_list;
pub use locations::locate;
pub use yaml::{Connection, write_yaml};

pub const MAX_PLAN_BYTES: ByteSize = ByteSize::mib(4);

/// Looks up a `${VARIABLE}`.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What the text of a plan may draw on. A coordinator offers nothing, so that a plan cannot read
/// its environment.
#[derive(Clone, Copy, Default)]
pub struct Surroundings<'a> {
    /// The absolute folder from which relative paths start.
    pub folder: Option<&'a Path>,
    pub variables: Option<Variables<'a>>,
    /// Stands in for the plan's own warehouse, whose variables then need no values.
    pub warehouse: Option<&'a str>,
}

/// Reads a plan with this process's variables. `warehouse` replaces the plan's.
pub fn read_plan(path: &Path, warehouse: Option<&str>) -> Result<Plan> {
    let text = text::read_text(path, MAX_PLAN_BYTES)?;
    let absolute = std::path::absolute(path).map_err(|error| Error::io(path.display(), &error))?;
    let around = Surroundings { folder: absolute.parent(), variables: Some(&variable), warehouse };
    parse_plan(&path.to_string_lossy(), &text, around)
}

/// `file` names the text in errors, and picks its format.
pub fn parse_plan(file: &str, text: &str, around: Surroundings) -> Result<Plan> {
    if text.len() as u64 > MAX_PLAN_BYTES.as_u64() {
        return Err(Error::input(format!("{file} is larger than the limit of {MAX_PLAN_BYTES}"))
            .hint("split the plan"));
    }
    let extension = Path::new(file).extension().map(|it| it.to_string_lossy().to_lowercase());
    match extension.as_deref() {
        Some("yaml" | "yml" | "json") | None => yaml::parse_plan(file, text, around),
        Some(other) => Err(Error::input(format!("{file}: `.{other}` is not a format of plans"))
            .hint("a plan ends in .yaml; `lockstep init SOURCE` writes one")),
    }
}

/// Reads an operator's named connections, with this process's variables.
pub fn read_connections(path: &Path) -> Result<Vec<Connection>> {
    let text = text::read_text(path, MAX_PLAN_BYTES)?;
    let around = Surroundings { variables: Some(&variable), ..Surroundings::default() };
    yaml::parse_connections(&path.to_string_lossy(), &text, around)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}
