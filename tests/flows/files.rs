//! `append_file` when a run is killed.

use crate::support::{Postgres, Sandbox};
use crate::warehouse::faults::crashes;
use crate::warehouse::files_below;

const PLAN: &str = "
name: shop
source: .
nodes:
  item: {op: read}
  log: {op: append_file, input: item, file: log.csv}
tables:
  stock: {input: item, key: id}
";

fn night(sandbox: &Sandbox, warehouse: &str, n: u32) -> std::process::Command {
    sandbox.write("plan.yaml", PLAN);
    sandbox.write("item.csv", format!("id,n\n1,{n}\n"));
    sandbox.command(&["run", "plan.yaml", "--warehouse", warehouse])
}

fn load(sandbox: &Sandbox, warehouse: &str, n: u32) {
    crate::support::Finished::from(night(sandbox, warehouse, n).output().unwrap()).success();
}

fn outbox(sandbox: &Sandbox) -> Vec<String> {
    files_below(sandbox.root()).into_iter().filter(|path| path.contains("outbox")).collect()
}

#[test]
fn after_a_kill_at_any_step_each_committed_run_adds_its_rows_once() {
    for in_postgres in [false, true] {
        for step in 1.. {
            let (sandbox, database) =
                (Sandbox::new(), in_postgres.then(|| Postgres::shared().database()));
            let warehouse = database.as_ref().map_or("out", |database| &database.url);
            load(&sandbox, warehouse, 1);
            if !crashes(night(&sandbox, warehouse, 2), step) {
                assert!(step > 2);
                break;
            }
            let stored = sandbox.json(&["query", warehouse, "select n from stock"]);
            // Other runs clean up meanwhile, and must leave what is owed.
            sandbox.write("other.yaml", "name: other\nsource: .\ntables: {item: {key: id}}");
            sandbox.json(&["run", "other.yaml", "--warehouse", warehouse]);
            load(&sandbox, warehouse, 3);
            let second = if stored["rows"][0]["n"] == 2 { "1,2\n" } else { "" };
            assert_eq!(sandbox.read("log.csv"), format!("id,n\n1,1\n{second}1,3\n"), "step {step}");
            assert_eq!(outbox(&sandbox), [""; 0]);
        }
    }
}

#[test]
fn owed_rows_arrive_once_whatever_has_become_of_the_file() {
    const COMMITTED: usize = 2;
    const DELIVERED: usize = 4;
    let sandbox = Sandbox::new();
    assert!(crashes(night(&sandbox, "out", 1), COMMITTED));
    sandbox.write("log.csv", "id,n\n9,9");
    // Even a run that fails delivers them.
    sandbox.write("item.csv", "id,n\n1,1\n1,2\n");
    sandbox.run(&["run", "plan.yaml", "--warehouse", "out"]).refused(&["duplicate key"]);
    assert_eq!(sandbox.read("log.csv"), "id,n\n9,9\n1,1\n");

    assert!(crashes(night(&sandbox, "out", 2), DELIVERED));
    std::fs::remove_file(sandbox.path("log.csv")).unwrap();
    // Here the kill comes between writing the file and noting that.
    assert!(crashes(night(&sandbox, "out", 3), DELIVERED));
    let marks = outbox(&sandbox).into_iter().filter(|path| path.ends_with(".done"));
    std::fs::remove_file(marks.max().unwrap()).unwrap();
    sandbox.write("log.csv", sandbox.read("log.csv") + "9,9\n");
    load(&sandbox, "out", 4);
    assert_eq!(sandbox.read("log.csv"), "id,n\n1,3\n9,9\n1,4\n");
}
