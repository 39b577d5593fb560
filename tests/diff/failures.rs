//! A diff that fails says why, and leaves neither an output file nor scratch files.

use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, Int64Array, StringArray};

use super::files::gzip;
use super::workbooks::{book, small_table};
use super::{csv, diff, files_in, sandbox_with, write_parquet};
use crate::support::{Finished, Sandbox};

#[test]
fn damaged_files_are_refused_without_a_panic() {
    let text = csv("k,v", 0..200, |k| format!("{k},{}", k * k));
    let sandbox = sandbox_with(&[("old.csv", &text), ("out.csv", "kept")]);
    let keys: ArrayRef = Arc::new(Int64Array::from_iter_values(0..200));
    let values = Arc::new(StringArray::from_iter_values((0..200).map(|k| format!("v{k}"))));
    let parquet = write_parquet(&sandbox, "new.parquet", vec![("k", keys), ("v", values)]);
    let mut random = fastrand::Rng::with_seed(3);
    for (name, whole) in [
        ("new.csv.gz", gzip(&text)),
        ("new.csv.zst", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        ("new.parquet", std::fs::read(parquet).unwrap()),
        ("new.xlsx", book([small_table()])),
    ] {
        for kept in [6, whole.len() / 2, whole.len() - 3] {
            sandbox.write(name, &whole[..kept]);
            diff(&sandbox, &format!("old.csv {name} -k k --out out.csv")).refused(&[name, "hint:"]);
        }
        for _ in 0..10 {
            let mut bytes = whole.clone();
            (0..4).for_each(|_| bytes[random.usize(..whole.len())] = random.u8(..));
            sandbox.write(name, bytes);
            let Finished { code, stderr, .. } = diff(&sandbox, &format!("old.csv {name} -k k"));
            assert!(code == Some(0) || (code == Some(2) && stderr.contains(name)), "{stderr}");
            assert!(!stderr.contains("panic"), "{stderr}");
        }
    }
    assert_eq!(sandbox.read("out.csv"), "kept");
    assert_eq!(files_in(&sandbox.path("state")), [""; 0]);
}

#[test]
fn running_out_of_room_leaves_nothing() {
    let text = csv("k,v", 0..60_000, |k| format!("{k},{:x}", u64::from(k).pow(3)));
    let sandbox = sandbox_with(&[("old.csv", "k,v\n0,a\n"), ("new.csv", &text)]);
    sandbox.write("new.csv.gz", gzip(&text));
    for arguments in [
        "old.csv new.csv.gz",
        "old.csv new.csv --out out.csv",
        "old.csv new.csv --out out.parquet",
        "new.csv new.csv --algorithm hash --memory 1MiB",
    ] {
        // A limit on file size makes writes fail as a full disk does.
        let script = format!("trap '' XFSZ; ulimit -f 16; exec \"$0\" diff {arguments} -k k");
        let mut shell = sandbox.program("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_lockstep")]);
        Finished::from(shell.output().unwrap()).refused(&["free some space"]);
        assert_eq!(files_in(sandbox.root()), ["new.csv", "new.csv.gz", "old.csv"]);
    }
}

/// A diff that has staged part of its standard input, and waits for the rest.
fn waiting_diff(sandbox: &Sandbox) -> Child {
    let mut command = sandbox.command(&["diff", "old.csv", "-", "-k", "k", "--out", "out.csv"]);
    let child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let rows = csv("k", 0..1000, |k| k.to_string());
    child.stdin.as_ref().unwrap().write_all(rows.as_bytes()).unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while files_in(&sandbox.path("state")).is_empty() {
        assert!(Instant::now() < deadline, "nothing was staged");
        std::thread::sleep(Duration::from_millis(10));
    }
    child
}

#[test]
fn an_interrupted_diff_leaves_nothing() {
    let sandbox = sandbox_with(&[("old.csv", "k\n1\n")]);
    let mut child = waiting_diff(&sandbox);
    let _still_open = child.stdin.take();
    let signal = format!("kill -INT {}", child.id());
    assert!(sandbox.program("sh").args(["-c", &signal]).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(2));
    assert_eq!(files_in(sandbox.root()), ["old.csv"]);
}

#[test]
fn staging_stops_and_leaves_nothing_when_the_other_side_fails() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["diff", "absent.csv", "-", "-k", "k"]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let endless = format!("{{\"k\":\"{}\"}}\n", "x".repeat(1 << 20));
    while child.stdin.as_ref().unwrap().write_all(endless.as_bytes()).is_ok() {}
    assert_eq!(child.wait().unwrap().code(), Some(2));
    assert_eq!(files_in(sandbox.root()), [""; 0]);
}

#[test]
fn the_next_diff_clears_up_after_a_killed_one_but_not_a_live_one() {
    let sandbox = sandbox_with(&[("old.csv", "k\n1\n")]);
    let mut child = waiting_diff(&sandbox);
    diff(&sandbox, "old.csv old.csv -k k").success();
    assert_eq!(files_in(&sandbox.path("state")).len(), 1);
    child.kill().unwrap();
    child.wait().unwrap();
    diff(&sandbox, "old.csv old.csv -k k").success();
    assert_eq!(files_in(sandbox.root()), ["old.csv"]);
}
