//! `lockstep levels`: the order in which tables can load.

use std::path::PathBuf;

use lockstep_plan::Result;
use serde_json::json;

use crate::blocking;
use crate::terminal::{Terminal, table};

#[derive(clap::Args)]
pub struct Args {
    /// A plan, a database URL, or a file with a table's name on each line
    #[arg(value_name = "PLAN | DATABASE | NODES")]
    tables: String,
    /// With NODES: a file with a parent and a child on each line
    edges: PathBuf,
}

pub async fn run(args: Args, terminal: &Terminal) -> Result<()> {
    let graph =
        blocking(move || lockstep_formats::read_edge_list(args.tables.as_ref(), &args.edges))
            .await?;
    let levels = graph.levels();
    let named = |groups: &[Vec<usize>]| -> Vec<Vec<&str>> {
        groups.iter().map(|group| group.iter().map(|&at| &*graph.tables[at]).collect()).collect()
    };
    let (by_level, cycles) = (named(&levels.by_level()), named(&levels.cycles));
    terminal.show(&json!({"levels": by_level, "cycles": cycles}), || {
        let rows = by_level.iter().enumerate();
        let mut text = table(
            &["level", "tables"],
            rows.map(|(level, names)| vec![level.to_string(), names.join(", ")]),
        );
        for cycle in &cycles {
            let names = crate::terminal::printable(&cycle.join(", "));
            text += &format!("\nThese refer to each other, and load as one group: {names}");
        }
        text
    })
}
