//! `lockstep diff`, from the outside.

mod delta;
mod failures;
mod files;
mod json_lines;
mod output;
mod report;
mod shapes;
mod values;
mod workbooks;
mod xml;

use std::fs::File;
use std::path::{Path, PathBuf};

use arrow::array::{ArrayRef, RecordBatch};
use parquet::arrow::ArrowWriter;

use crate::support::{Finished, Sandbox, counts};

const SAME: [u64; 3] = [0, 0, 0];

/// Runs `lockstep diff` with arguments that hold no spaces.
fn diff(sandbox: &Sandbox, arguments: &str) -> Finished {
    let arguments: Vec<_> = ["diff"].into_iter().chain(arguments.split(' ')).collect();
    sandbox.run(&arguments)
}

/// Inserted, updated and deleted.
#[track_caller]
fn changes(sandbox: &Sandbox, arguments: &str) -> [u64; 3] {
    counts(&diff(sandbox, &format!("{arguments} --json")).json())
}

fn sandbox_with(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, content) in files {
        sandbox.write(name, content);
    }
    sandbox
}

fn write_parquet(sandbox: &Sandbox, name: &str, columns: Vec<(&str, ArrayRef)>) -> PathBuf {
    let (batch, path) = (RecordBatch::try_from_iter(columns).unwrap(), sandbox.write(name, ""));
    let file = File::create(&path).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    path
}

/// A header and a line for each number.
fn csv(header: &str, rows: impl Iterator<Item = u32>, line: impl Fn(u32) -> String) -> String {
    rows.fold(format!("{header}\n"), |text, row| text + &line(row) + "\n")
}

/// The names of all files below a folder, hidden ones included, in order.
fn files_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.path().is_dir() {
            names.extend(files_in(&entry.path()));
        } else {
            names.push(entry.file_name().into_string().unwrap());
        }
    }
    names.sort();
    names
}
