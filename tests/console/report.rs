//! What `--report` writes, and when it writes nothing.

use super::shop;

#[test]
fn a_diff_report_holds_more_rows_than_the_terminal_and_changes_nothing_else() {
    let sandbox = shop();
    let rows = |text: &str| (1..=150).map(|id| format!("{id},{text}{id}\n")).collect::<String>();
    sandbox.write("old.csv", format!("id,name\n{}", rows("old")));
    sandbox.write("new.csv", format!("id,name\n{}151,\"\"\n", rows("new")));
    let diff = ["diff", "old.csv", "new.csv", "--key", "id"];
    let reported = sandbox.run(&[&diff[..], &["--report", "diff.html"]].concat()).success();
    assert_eq!(reported, sandbox.run(&diff).success());
    let page = sandbox.read("diff.html");
    for text in ["100 of 150 rows", ">old100<", ">new100<", ">&quot;&quot;<"] {
        assert!(page.contains(text), "no {text} in {page}");
    }
}

#[test]
fn a_duplicate_key_is_reported_with_both_rows() {
    let sandbox = shop();
    sandbox.write("in/city.csv", "id,name\n1,Oulu\n2,Kuopio\n1,Lahti\n");
    sandbox.run(&["run", "plan.yaml", "--report", "run.html"]).refused(&["duplicate key"]);
    let page = sandbox.read("run.html");
    assert!(page.contains("Oulu") && page.contains("Lahti") && !page.contains("Kuopio"), "{page}");
}

#[test]
fn a_report_that_cannot_be_written_is_refused_before_the_run() {
    let sandbox = shop();
    sandbox.run(&["run", "plan.yaml", "--report", "plan.yaml"]).refused(&["ends in .html"]);
    sandbox.run(&["run", "plan.yaml", "--report", "plan.yaml/run.html"]).refused(&["run.html"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_failed_diff_leaves_an_earlier_report_alone() {
    let sandbox = shop();
    sandbox.write("diff.html", "earlier");
    let diff = ["diff", "in/city.csv", "in/city.csv", "--key", "nope", "--report", "diff.html"];
    sandbox.run(&diff).refused(&["nope"]);
    assert_eq!(sandbox.read("diff.html"), "earlier");
}
