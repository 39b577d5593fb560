//! Where snapshots come from: folders, globs, pipes, compressed files and other encodings.

use std::io::Write;
use std::process::Stdio;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use flate2::write::GzEncoder;
use lockstep_sources::inputs;

use super::{SAME, changes, diff, files_in, sandbox_with, write_parquet};
use crate::support::{Finished, Sandbox, counts};

const PLAIN: &str = "k,town\n1,Malmö\n2,Nîmes\n";

pub(super) fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn numbers(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

#[test]
fn a_folder_is_its_parts_without_markers_and_hidden_files() {
    let sandbox = sandbox_with(&[
        ("old.csv", PLAIN),
        ("parts/part-0.csv", "k,town\n1,Malmö\n"),
        ("parts/_SUCCESS", ""),
        ("parts/.part-0.csv.crc", "junk"),
        ("parts/_temporary/0/part-9.csv", "k,town\n9,Unfinished\n"),
    ]);
    sandbox.write("parts/part-1.csv.gz", gzip("town,k\nNîmes,2\n"));
    for new in ["parts", "parts/", "./parts/part-*", "p*s", "**/part-[01].csv*"] {
        assert_eq!(changes(&sandbox, &format!("old.csv {new} -k k")), SAME, "{new}");
    }
    assert_eq!(changes(&sandbox, "old.csv parts/*.csv -k k"), [0, 0, 1]);
    diff(&sandbox, "old.csv parts/*.tsv -k k").refused(&["parts/*.tsv", "no file matches"]);
    sandbox.write("parts/part-2.jsonl", "{\"k\": 3}");
    diff(&sandbox, "old.csv parts -k k").refused(&["mixes formats", "part-2.jsonl"]);
}

#[test]
fn partition_folders_give_columns() {
    let sandbox = sandbox_with(&[("old.csv", "k,year,area\n1,2029,a/b\n2,2030,\n")]);
    let folders = ["year=2029/area=a%2Fb", "year=2030/area=__HIVE_DEFAULT_PARTITION__"];
    for (k, folder) in (1..).zip(folders) {
        write_parquet(&sandbox, &format!("typed/{folder}/0.parquet"), vec![("k", numbers(&[k]))]);
        sandbox.write(&format!("text/{folder}/0.csv"), format!("k\n{k}\n"));
        sandbox.write(&format!("json/{folder}/0.jsonl"), format!("{{\"k\":{k}}}"));
    }
    for new in ["typed", "text", "json", "typed/year=*"] {
        assert_eq!(changes(&sandbox, &format!("{new} old.csv -k k,year")), SAME, "{new}");
    }
}

#[test]
fn equal_bytes_in_another_partition_are_a_change() {
    let row = "k,v\n1,a\n";
    let sandbox = sandbox_with(&[("old/day=1/0.csv", row), ("new/day=2/0.csv", row)]);
    for algorithm in lockstep_plan::Algorithm::ALL {
        assert_eq!(changes(&sandbox, &format!("old new -k k --algorithm {algorithm}")), [0, 1, 0]);
    }
    assert_eq!(changes(&sandbox, "old/day=1 new/day=2 -k k"), SAME);
}

#[test]
fn compressed_files_read_to_their_last_member() {
    let sandbox = sandbox_with(&[("old.csv", PLAIN)]);
    let (first, second) = PLAIN.split_at(9);
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    sandbox.write("new.csv.gz", [gzip(first), gzip(second)].concat());
    sandbox.write("new.csv.zst", [zstd(first), zstd(second)].concat());
    sandbox.write("unnamed", gzip(PLAIN));
    for new in ["new.csv.gz", "new.csv.zst", "unnamed"] {
        assert_eq!(changes(&sandbox, &format!("old.csv {new} -k k")), SAME, "{new}");
    }
    sandbox.write("short.csv.gz", gzip("k,town\n1,a\n2\n"));
    diff(&sandbox, "old.csv short.csv.gz -k k").refused(&["short.csv.gz", "line 3"]);
    assert_eq!(files_in(&sandbox.path("state")), [""; 0]);
}

#[test]
fn text_is_what_its_mark_or_the_flag_says() {
    let sandbox = sandbox_with(&[("old.csv", PLAIN)]);
    let marked = format!("\u{feff}{}", PLAIN.replace(',', "\t"));
    let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
    let files: [(_, Vec<u8>); 2] =
        [("le.txt", utf16(u16::to_le_bytes)), ("be.txt", utf16(u16::to_be_bytes))];
    for (name, bytes) in files {
        sandbox.write(name, bytes);
        assert_eq!(changes(&sandbox, &format!("old.csv {name} -k k")), SAME);
    }
    sandbox.write("latin.csv", b"k,town\n1,Malm\xf6\n2,N\xeemes\n");
    diff(&sandbox, "old.csv latin.csv -k k").refused(&["latin.csv", "--encoding"]);
    diff(&sandbox, "old.csv latin.csv -k k --encoding utf-8").refused(&["latin.csv"]);
    diff(&sandbox, "old.csv latin.csv -k k --encoding morse").refused(&["`morse`"]);
    assert_eq!(changes(&sandbox, "old.csv latin.csv -k k --encoding new=windows-1252"), SAME);
    assert_eq!(changes(&sandbox, "le.txt latin.csv -k k --encoding windows-1252"), SAME);
}

#[test]
fn standard_input_and_pipes_are_recognised_by_content() {
    let sandbox = sandbox_with(&[("old.csv", "k\n1\n2\n")]);
    let parquet = write_parquet(&sandbox, "new.parquet", vec![("k", numbers(&[1, 3]))]);
    let inputs = [
        b"k\n1\n3\n".to_vec(),
        gzip("{\"k\":1}\n{\"k\":3}\n"),
        b"<all><row k='1'/><row k='3'/></all>".to_vec(),
        std::fs::read(parquet).unwrap(),
    ];
    for (bytes, name) in inputs.iter().zip(["-", "/dev/stdin", "-", "/dev/stdin"]) {
        let mut command = sandbox.command(&["diff", "old.csv", name, "-k", "k", "--json"]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.spawn().unwrap();
        child.stdin.as_ref().unwrap().write_all(bytes).unwrap();
        assert_eq!(counts(&Finished::from(child.wait_with_output().unwrap()).json()), [1, 0, 1]);
    }
    diff(&sandbox, "old.csv - -k k").refused(&["standard input is empty"]);
    diff(&sandbox, "- - -k k").refused(&["only one"]);
}

#[test]
fn plain_files_are_read_where_they_lie() {
    let sandbox = sandbox_with(&[("a.csv", "\u{feff}k\n1\n")]);
    write_parquet(&sandbox, "b.parquet", vec![("k", numbers(&[1]))]);
    for name in ["a.csv", "b.parquet"] {
        let (path, scratch) = (sandbox.path(name), sandbox.path("scratch").into());
        let source =
            inputs::open(path.to_str().unwrap(), Default::default(), &Default::default(), &scratch);
        assert_eq!(source.unwrap().column_names(), ["k"]);
    }
    assert!(!sandbox.path("scratch").exists());
}

#[test]
fn a_folder_lists_and_finds_its_tables() {
    let sandbox = Sandbox::new();
    let names = "City.CSV item.tsv.gz item.yaml sale/day=1/0.parquet log/_delta_log/0.json ~$a.xlsx \
                 notes.txt twice.csv twice.xml warehouse/city/0.parquet";
    names.split(' ').for_each(|name| drop(sandbox.write(name, "")));
    let folder = sandbox.root().to_str().unwrap();
    let tables = inputs::list(folder).unwrap().tables.into_iter().map(|(name, _)| name);
    assert_eq!(tables.collect::<Vec<_>>(), ["City", "item", "log", "sale", "twice"]);
    for (table, file) in
        [("city", "City.CSV"), ("item", "item.tsv.gz"), ("SALE", "sale"), ("notes", "notes.txt")]
    {
        assert_eq!(inputs::find(folder, table).unwrap(), format!("{folder}/{file}"));
    }
    assert!(inputs::find(folder, "twice").unwrap_err().message.contains("twice.csv or twice.xml"));
    assert_eq!(inputs::find(folder, "itme").unwrap_err().hint.unwrap(), "did you mean `item`?");
}
