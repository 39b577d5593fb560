//! `lockstep run` and `lockstep explain`, embedded, as a person meets them.

use std::process::Stdio;

use serde_json::json;

use crate::support::{Finished, Sandbox, counts};

fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("shop/in/city.csv", "id,name\n1,Oulu\n2,Pune\n");
    sandbox.write("shop/in/store.csv", "id,city_id\n7,1\n");
    sandbox.write(
        "shop/plan.yaml",
        "name: shop\nsource: in\nwarehouse: ${OUT:-out}\ntables:
  store: {key: [id], references: {city_id: city}, algorithm: window}\n  city: {key: [id]}\n",
    );
    sandbox
}

#[test]
fn a_run_prints_its_tables_by_level() {
    let sandbox = shop();
    let text = sandbox.run(&["run", "shop/plan.yaml"]).success();
    insta::assert_snapshot!(text.rsplit_once(" as run").unwrap().0, @r"
    level  table  inserted  updated  deleted  unchanged
        0  city          2        0        0          0
        1  store         1        0        0          0

    Committed 3 changes
    ");
    assert!(sandbox.path("shop/out/city").exists(), "paths start from the plan's folder");
    assert!(sandbox.run(&["run", "shop/plan.yaml"]).success().contains("Already in step"));
}

#[test]
fn explain_shows_the_stages_and_loads_nothing() {
    let sandbox = shop();
    insta::assert_snapshot!(sandbox.run(&["explain", "shop/plan.yaml"]).success(), @r"
    level  stage        ~rows  ~seconds  memory     partitions  algorithm  because
           inspect                 0.03  256.0 MiB
        0  load city        2      0.02  64.0 MiB            1  hash       one snapshot is empty
        1  load store       1      0.02  64.0 MiB            1  window     asked for
        1  check store             0.02  64.0 MiB
           commit                  0.03  256.0 MiB

    About 0.10 s, by a rough model; a run measures the real costs.
    ");
    let levels = json!([["city"], ["store"]]);
    assert_eq!(sandbox.json(&["explain", "shop/plan.yaml"])["levels"], levels);
    assert_eq!(sandbox.json(&["levels", "shop/plan.yaml"])["levels"], levels);
    assert!(!sandbox.path("shop/out/city").exists());
}

#[test]
fn flags_and_variables_reach_the_run() {
    let mut sandbox = shop();
    sandbox.set("OUT", "by-variable");
    let report = sandbox.json(&["run", "shop/plan.yaml", "--as-of", "2031-01-02 03:04:00+01:00"]);
    assert_eq!(report["as_of"], "2031-01-02T02:04:00Z");
    assert!(sandbox.path("shop/by-variable/city").exists());
    let report =
        sandbox.json(&["run", "shop/plan.yaml", "--warehouse", "w", "--as-of", "2031-01-02"]);
    assert_eq!(counts(&report["tables"]["city"]), [2, 0, 0]);
    assert!(sandbox.path("w/city").exists(), "a flag's path starts from the current folder");
    sandbox.run(&["run", "shop/plan.yaml", "--as-of", "31-01-02"]).refused(&["--as-of"]);
    sandbox.run(&["run", "shop/plan.yaml", "--memory", "512"]).refused(&["512MiB"]);
}

#[test]
fn a_plan_that_cannot_run_is_refused_with_the_way_out() {
    let sandbox = shop();
    sandbox.write("typos.yaml", "sorce: in\ntables:\n  city: {kye: [id]}\n");
    sandbox.write("homeless.yaml", "source: in\ntables: {city: {}}\n");
    sandbox.run(&["run", "typos.yaml"]).refused(&[
        "line 1, column 1",
        "line 3, column 10",
        "`key`",
    ]);
    sandbox.run(&["run", "homeless.yaml"]).refused(&["no warehouse", "--warehouse"]);
    sandbox.run(&["run", "absent.yaml"]).refused(&["absent.yaml"]);
    sandbox.run(&["run", "shop/in/city.csv"]).refused(&["`.csv` is not a format of plans"]);
}

#[test]
fn several_runs_share_a_state_folder() {
    let sandbox = shop();
    let start = |warehouse| {
        let mut command =
            sandbox.command(&["run", "shop/plan.yaml", "--json", "--warehouse", warehouse]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    for run in ["a", "b", "c"].map(start) {
        let report = Finished::from(run.wait_with_output().unwrap()).json();
        assert_eq!(counts(&report["tables"]["city"]), [2, 0, 0]);
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = shop();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = sandbox.command(&["run", "shop/plan.yaml"]).stdout(writer).output().unwrap();
    let finished = Finished::from(output);
    assert_eq!((finished.code, finished.stderr.as_str()), (Some(0), ""));
}
