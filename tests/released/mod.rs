//! What released versions stored still opens whole. README.md says how the archives were made.

mod coordinator;
mod warehouse;

use crate::support::{Sandbox, output_of};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/released");

fn unpacked(archive: &str) -> Sandbox {
    let (sandbox, archive) = (Sandbox::new(), format!("{HERE}/0.1.0/{archive}.tar.gz"));
    output_of(sandbox.program("tar").args(["--no-same-owner", "-xzf", &archive]));
    sandbox
}

/// Copies a file from beside the archives.
fn copy(sandbox: &Sandbox, from: &str, to: &str) {
    sandbox.write(to, std::fs::read(format!("{HERE}/{from}")).unwrap());
}

/// As lines of CSV, sorted, with the time of day left out of midnights.
fn rows(sandbox: &Sandbox, warehouse: &str, sql: &str) -> Vec<String> {
    sandbox.run(&["query", warehouse, sql, "--out", "rows.csv"]).success();
    let text = sandbox.read("rows.csv").replace("T00:00:00Z", "");
    let mut rows: Vec<_> = text.lines().skip(1).map(str::to_owned).collect();
    rows.sort();
    rows
}
