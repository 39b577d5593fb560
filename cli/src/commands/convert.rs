//! `lockstep convert`: a plan in another format, or a picture of it.

use std::io::Write;
use std::path::{Path, PathBuf};

use lockstep_plan::{Activity, Error, Node, Operator, Result};
use serde::Serialize;
use serde_json::json;

use crate::blocking;
use crate::terminal::{Terminal, printable, table};

#[derive(clap::Args)]
pub struct Args {
    /// A plan (.yaml, .xlm), a diagram (.bpmn, .xpdl), requirements (.yaml), or a file of Kettle
    /// (.ktr, .kjb) or Hop (.hpl, .hwf)
    input: PathBuf,
    /// Its extension picks the format: .yaml, .xlm, .bpmn, .xpdl, .ktr, .kjb, .svg, .dot or .mmd
    output: PathBuf,
}

#[derive(Serialize)]
struct Placeholder<'a> {
    node: &'a str,
    line: u32,
    reason: &'a str,
}

pub async fn run(Args { input, output }: Args, terminal: &Terminal) -> Result<()> {
    let (plan, names) = blocking(move || {
        let absolute =
            std::path::absolute(&output).map_err(|it| Error::io(output.display(), &it))?;
        let (plan, files) = lockstep_formats::convert(&input, &absolute)?;
        let mut names = Vec::new();
        for (path, text) in files {
            let name = output.with_file_name(path.file_name().unwrap_or_default());
            replace(&path, &text).map_err(|error| Error::io(name.display(), &error))?;
            names.push(name.display().to_string());
        }
        Ok((plan, names))
    })
    .await?;
    let left: Vec<_> = plan.nodes.iter().filter_map(placeholder).collect();
    terminal.show(&json!({"files": names, "nodes": plan.nodes.len(), "placeholders": left}), || {
        let mut text = format!("Wrote {}.", printable(&names.join(", ")));
        if !left.is_empty() {
            let rows =
                left.iter().map(|it| vec![it.node.into(), it.line.to_string(), it.reason.into()]);
            text += " It runs once these placeholders are filled in:\n";
            text += &table(&["node", "line", "why"], rows);
        }
        text
    })
}

fn placeholder(node: &Node) -> Option<Placeholder<'_>> {
    match &node.operator {
        Operator::Activity(Activity { op, settings }) if op == Activity::PLACEHOLDER => {
            let reason = settings.text("reason").unwrap_or_default();
            Some(Placeholder { node: &node.name, line: node.spot.line, reason })
        }
        _ => None,
    }
}

/// A failure leaves the old file whole.
fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new().make_in(folder, |it| std::fs::File::create_new(it))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
