//! `lockstep init`: writes down a plan for a folder or a database. A password never enters it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use lockstep_plan::{Error, Origin, Plan, Result, TableLoad, redact};
use lockstep_sources::databases::is_database;
use lockstep_sources::discover::find_references;
use lockstep_storage::Location;
use serde_json::json;

use super::tables::{Choosing, examine, keyless, plan_name};
use crate::commands::diff::Scratch;
use crate::terminal::{Terminal, printable};
use crate::{blocking, submit};

#[derive(clap::Args)]
pub struct Args {
    /// A folder or bucket of exports, one file, a database URL or a SQLite file
    source: String,
    /// Where the plan is to load: a folder, an s3:// address or a postgres:// URL
    /// [default: the folder `warehouse` beside the plan]
    #[arg(long)]
    warehouse: Option<String>,
    /// Write the plan to this new file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    choosing: Choosing,
}

pub async fn run(args: Args, terminal: &Terminal) -> Result<()> {
    let out = args.out.as_deref().map(submit::local_file).transpose()?;
    let folder = match &out {
        Some(out) if Path::new(out).exists() => return Err(exists(out)),
        Some(out) => Path::new(out).parent().unwrap_or(Path::new("/")).to_owned(),
        None => submit::locate(".")?.into(),
    };
    let source = submit::locate(&args.source)?;
    let beside = || Ok(folder.join("warehouse").to_string_lossy().into_owned());
    let warehouse = args.warehouse.as_deref().map_or_else(beside, submit::locate)?;

    let (scratch, bar) = (Scratch::create()?, terminal.progress("looking for tables and keys"));
    let (staged, from) = (scratch.path().into(), source.clone());
    let mut tables = blocking(move || propose(&args.choosing, &from, &staged)).await?;
    drop(bar);
    for table in &mut tables {
        if let Origin::Named { source, .. } = &mut table.read.origin {
            *source = redact(source);
        }
    }
    let (keyless, count) = (keyless(&tables), tables.len());
    let listed = tables.iter().map(|TableLoad { compare, apply, .. }| {
        (apply.table.clone(), json!({"key": compare.key, "references": apply.references}))
    });
    let listed: serde_json::Map<_, _> = listed.collect();
    let plan = Plan::from_tables(plan_name(&source), Some(redact(&warehouse)), tables);
    let yaml = lockstep_formats::write_yaml(&plan, &folder)?;
    if let Some(out) = &out {
        write_new(out, &yaml)?;
    }
    terminal.show(&json!({"plan": yaml, "tables": listed}), || match &args.out {
        None => yaml.trim_end().to_owned(),
        Some(out) => {
            let tables = if count == 1 { "table" } else { "tables" };
            format!("Wrote a plan for {count} {tables}. Next: lockstep run {}", out.display())
        }
    })?;
    if [&source, &warehouse].iter().any(|url| redact(url) != **url) {
        terminal
            .note("note: the plan holds no password; set PGPASSWORD or MYSQL_PWD when you run it");
    }
    if let Some(keyless) = keyless {
        terminal.note(format!("note: {}; add `key:` to the plan", printable(&keyless)));
    }
    Ok(())
}

fn propose(choosing: &Choosing, source: &str, scratch: &Location) -> Result<Vec<TableLoad>> {
    let mut tables = choosing.tables(source, &[])?;
    if is_database(source) {
        let mut keyless = tables.iter_mut().filter(|table| table.compare.key.is_empty());
        keyless.try_for_each(|table| examine(table, scratch).map(drop))?;
        return Ok(tables);
    }
    let examined =
        tables.iter_mut().map(|table| examine(table, scratch)).collect::<Result<Vec<_>>>()?;
    let keys: Vec<_> = tables.iter().map(|table| table.compare.key.clone()).collect();
    let parents: Vec<_> = examined.iter().zip(keys.iter().map(Vec::as_slice)).collect();
    for (table, child) in tables.iter_mut().zip(&examined) {
        table.apply.references = find_references(child, &parents)?;
    }
    Ok(tables)
}

fn write_new(path: &str, yaml: &str) -> Result<()> {
    let created = std::fs::File::create_new(path);
    created.and_then(|mut file| std::io::Write::write_all(&mut file, yaml.as_bytes())).map_err(
        |error| {
            if error.kind() == ErrorKind::AlreadyExists {
                exists(path)
            } else {
                Error::io(path, &error)
            }
        },
    )
}

fn exists(path: &str) -> Error {
    Error::input(format!("{path} exists already")).hint("remove it, or name another file")
}
