//! One operator as a few lines of YAML, for formats that carry it inside their own text.

use std::path::Path;

use lockstep_plan::{Error, Operator, Result, Settings};

use super::document::Document;
use super::reader::Reader;
use super::table::Context;
use super::{node, write};
use crate::Surroundings;

/// `op: NAME`, and then its settings. Paths in `folder` are written relative to it.
pub fn operator_to_text(name: &str, operator: &Operator, folder: &Path) -> String {
    let mut settings = Settings::default().with("op", operator.word());
    settings.0.extend(Document::new(folder).operator(name, operator).0);
    write::block(&settings, 0)
}

/// `place` names the text in errors. A read with no source of its own uses `source`.
pub fn operator_from_text(
    place: &str,
    name: &str,
    text: &str,
    source: Option<&str>,
    around: Surroundings,
) -> Result<Operator> {
    Reader::read(place, text, around, |reader, root| {
        let (common, own) = node::split(reader, root, node::EXAMPLE);
        let op = common.get("op").and_then(|op| reader.text(op)).unwrap_or_else(|| {
            let error = Error::input("there is no `op`");
            reader.refuse(root.place, error.hint("start with a line such as `op: filter`"));
            String::new()
        });
        let context = Context { source: source.map(str::to_owned), ..Context::default() };
        node::operator(reader, &context, (name, root), op, &own)
    })
}
