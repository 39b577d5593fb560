//! Addresses and their secrets, wherever a location is taken, and who may read the state.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::cluster::harness::Node;
use crate::support::{Postgres, Sandbox, counts, free_port};

const SECRET: &str = "Sw0rdfish";

fn items() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/item.csv", "id\n1\n");
    sandbox.write("plan.yaml", "source: in\nwarehouse: out\ntables: {item: {key: id}}\n");
    sandbox
}

fn all_below(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| [all_below(&path), vec![path]].concat()).collect()
}

#[track_caller]
fn assert_no_secret_in(folder: &Path) {
    for path in all_below(folder) {
        let content = std::fs::read(&path).unwrap_or_default();
        let text = format!("{} {}", path.display(), String::from_utf8_lossy(&content));
        assert!(!text.contains(SECRET), "{} holds the password", path.display());
    }
}

#[test]
fn no_place_takes_a_strange_address_for_a_folder_or_shows_its_password() {
    let (sandbox, server) = (items(), format!("127.0.0.1:{}", free_port()));
    sandbox.run(&["run", "plan.yaml"]).success();
    let plans = [
        ("source", "source: '${A}'\nwarehouse: out\ntables: {item: {key: id}}"),
        ("own", "sources: {a: in}\nwarehouse: out\ntables: {item: {key: id, source: '${A}'}}"),
        ("from", "source: in\nwarehouse: out\ntables: {item: {key: id, from: '${A}'}}"),
        (
            "file",
            "warehouse: out\nnodes:\n  a: {op: read, from: in/item.csv}\n  \
             b: {op: append_file, input: a, file: '${A}'}",
        ),
        ("connections", "erp: '${A}'"),
    ];
    plans.iter().for_each(|(name, text)| drop(sandbox.write(&format!("{name}.yaml"), text)));
    let before = std::fs::read_dir(sandbox.root()).unwrap().count();
    for (address, is_valid) in [
        (format!("hdfs://me:{SECRET}@{server}/lake/a.csv"), false),
        (format!("jdbc:postgresql://{server}/db?password={SECRET}"), false),
        (format!("host=127.0.0.1 user=me password={SECRET}"), false),
        (format!("Server=127.0.0.1;Uid=me;Pwd={SECRET};"), false),
        (format!("s3://key:{SECRET}@bucket/a.csv"), false),
        (format!("Postgresql+psycopg://me:k?{SECRET}=#/@@{server}/a.csv"), true),
    ] {
        let refused = |words: &[&str], variable: &str| {
            let output = sandbox.command(words).env(variable, &address).output().unwrap();
            let finished = crate::support::Finished::from(output);
            assert_eq!(finished.code, Some(2), "{words:?} with {address}: {finished:?}");
            assert!(!format!("{finished:?}").contains(SECRET), "{words:?}: {finished:?}");
        };
        let a = address.as_str();
        for words in [
            &["sync", "in", a][..],
            &["sync", a, "out"],
            &["sync", "in", "out", a],
            &["init", a],
            &["init", "in", "--out", a],
            &["run", a],
            &["run", "plan.yaml", "--report", &format!("{a}.html")],
            &["explain", "plan.yaml", "--warehouse", a],
            &["convert", "plan.yaml", a],
            &["levels", a],
            &["ledger", a],
            &["query", "out", "select 1", "--out", a],
            &["diff", a, "in/item.csv", "-k", "id"],
            &["diff", "in/item.csv", "in/item.csv", "-k", "id", "--out", a],
            &["run", "source.yaml"],
            &["run", "own.yaml"],
            &["run", "from.yaml"],
            &["run", "file.yaml"],
        ] {
            refused(words, "A");
        }
        refused(&["run", "plan.yaml"], "LOCKSTEP_STATE");
        refused(&["run", "plan.yaml"], "LOCKSTEP_SCRATCH");
        if !is_valid {
            let words = ["worker", "--connections", "connections.yaml", "--coordinator"];
            refused(&[&words[..], &[&format!("http://{server}")]].concat(), "A");
        }
    }
    assert_eq!(std::fs::read_dir(sandbox.root()).unwrap().count(), before);
    assert_no_secret_in(sandbox.root());
    sandbox.run(&["sync", "in", "hdfs://127.0.0.1/lake"]).refused(&["`hdfs:`", "s3://"]);
}

#[test]
fn other_spellings_of_a_url_reach_the_server_with_the_whole_password() {
    let access =
        "host all postgres 127.0.0.1/32 trust\nhost all loader 127.0.0.1/32 scram-sha-256\n";
    let (server, sandbox) = (Postgres::start_with(&[("pg_hba.conf", access)], ""), items());
    let password = format!("k@x?a=/#{SECRET}");
    server.admin().execute(&format!("alter role loader password '{password}'"));
    server.admin().execute("create database shop owner loader");
    let place = format!("127.0.0.1:{}/shop", server.port);
    for (night, url) in [
        format!("Postgres://loader:{password}@{place}"),
        format!("postgresql+psycopg://loader:{password}@{place}"),
        format!("postgres://loader@{place}?password={password}"),
    ]
    .iter()
    .enumerate()
    {
        let rows: String = (0..=night).map(|id| format!("{id}\n")).collect();
        sandbox.write("in/item.csv", format!("id\n{rows}"));
        let run = sandbox.json(&["sync", "in", url]);
        assert_eq!(counts(&run["tables"]["item"]), [1, 0, 0]);
        let diff = sandbox.json(&["diff", &format!("{url}#item"), "in/item.csv"]);
        assert_eq!(diff["unchanged"], night + 1);
        let plan = sandbox.json(&["init", url, "--only", "item"]);
        assert!(plan["plan"].as_str().unwrap().contains("name: shop"), "{plan}");
        assert!(!format!("{run}{diff}{plan}").contains(SECRET));
    }
    assert_no_secret_in(sandbox.root());
}

#[test]
fn convert_keeps_variables_and_leaves_passwords_out() {
    let sandbox = items();
    for (warehouse, kept) in [
        (format!("postgres://me:{SECRET}@db:${{PORT:-5}}/erp"), "postgres://me@db:${PORT:-5}/erp"),
        (format!("postgres://me:${{PW:-{SECRET}}}@db/erp"), "postgres://me:${PW}@db/erp"),
        (format!("${{URL:-postgres://me:{SECRET}@db/erp}}"), "${URL:-postgres://me@db/erp}"),
    ] {
        let tables = "tables: {item: {key: id}}";
        sandbox.write("plan.yaml", format!("source: in\nwarehouse: '{warehouse}'\n{tables}"));
        for format in ["yaml", "xlm", "bpmn", "xpdl", "kjb", "svg"] {
            let folder = sandbox.write("made/.keep", "").with_file_name("");
            let finished = sandbox.run(&["convert", "plan.yaml", &format!("made/plan.{format}")]);
            assert!(finished.stderr.contains("passwords were left out"), "{finished:?}");
            assert_no_secret_in(&folder);
        }
        assert!(sandbox.read("made/plan.yaml").contains(kept), "{kept}");
    }
}

fn set_mode(path: &Path, mode: u32) {
    std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}

fn is_open(path: &Path) -> bool {
    path.metadata().unwrap().permissions().mode() & 0o077 != 0
}

#[test]
fn only_its_owner_can_read_the_state_even_where_it_was_open() {
    let sandbox = items();
    let state = sandbox.path("state");
    let open = || {
        let entries = state.read_dir().unwrap().map(|entry| entry.unwrap().path());
        entries.chain([state.clone()]).filter(|path| is_open(path)).collect::<Vec<_>>()
    };
    sandbox.run(&["run", "plan.yaml"]).success();
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    coordinator.wait_for("INFO leading");
    assert!(state.join("embedded.db").exists() && state.join("coordinator.db-wal").exists());
    assert_eq!(open(), [] as [PathBuf; 0]);
    drop(coordinator);

    let reopen = || all_below(&state).iter().chain([&state]).for_each(|path| set_mode(path, 0o755));
    sandbox.write("state/scratch/rows", "1");
    reopen();
    sandbox.run(&["run", "plan.yaml"]).success();
    assert_eq!(open(), [] as [PathBuf; 0]);

    // A folder with other things in it is left as it is, but for what is Lockstep's.
    let other = sandbox.write("state/notes.txt", "");
    reopen();
    sandbox.run(&["sync", "in", "out"]).success();
    assert_eq!(open(), [other, state.clone()]);
}
