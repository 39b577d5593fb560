//! The public API, through the command line, grpcurl and the Python example.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::harness::Node;
use crate::support::{Finished, Sandbox, counts, output_of, python, tool};

fn checkout(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn one_table() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/city.csv", "id,name\n1,Oulu\n2,Pune\n");
    sandbox
        .write("plan.yaml", "name: cities\nsource: in\nwarehouse: out\ntables: {city: {key: id}}");
    sandbox
}

/// Runs `examples/client/submit.py` as its own instructions say.
pub fn python_client(sandbox: &Sandbox, address: &str) -> Finished {
    let interpreter = python().get_program().to_owned();
    let protos = ["objective", "plan", "run", "schedule", "service"]
        .map(|name| format!("lockstep/v1/{name}.proto"));
    let mut generate = sandbox.program(&interpreter);
    generate.args(["-m", "grpc_tools.protoc", "--python_out=.", "--grpc_python_out=.", "-I"]);
    output_of(generate.arg(checkout("proto")).args(protos));
    let mut client = sandbox.program(&interpreter);
    client.env("PYTHONPATH", ".").arg(checkout("examples/client/submit.py"));
    client.args([address, "plan.yaml"]).output().unwrap().into()
}

#[test]
fn the_protocols_pass_buf_lint() {
    let sandbox = Sandbox::new();
    let lint = sandbox.program(tool("buf")).arg("lint").current_dir(checkout("proto")).output();
    let lint = Finished::from(lint.unwrap());
    assert_eq!((lint.code, lint.stdout.as_str()), (Some(0), ""), "{}", lint.stderr);
}

#[test]
fn the_command_line_has_every_call() {
    let mut sandbox = one_table();
    let coordinator = Node::server(&sandbox, "coordinator", &["--max-queue", "1", "--json"]);
    sandbox.set("LOCKSTEP_COORDINATOR", &coordinator.url);
    let call = |args: &[&str]| sandbox.run(&[&["cluster"], args].concat());
    let json = |args: &[&str]| call(&[args, &["--json"]].concat()).json();

    let submit = ["submit", "plan.yaml", "--request-id", "night 1"];
    let first = call(&submit).success().trim().to_owned();
    assert_eq!(json(&submit)["run"], first);
    call(&[&submit[..], &["--dry-run"]].concat()).refused(&[&first, "request id"]);
    call(&["submit", "plan.yaml"]).refused(&["limit of 1 runs"]);
    call(&["retry", &first]).refused(&["neither failed"]);
    call(&["get", "nothing"]).refused(&["no run `nothing`"]);
    assert_eq!(json(&["get", &first])["waiting_for"], "a worker");
    assert_eq!(json(&["cancel", &first])["state"], "cancelled");

    let worker = Node::worker(&sandbox, &coordinator.url, &[]);
    sandbox.write("in/city.csv", "id,name\n1,Oulu\n1,Pune\n");
    let second = call(&["retry", &first]).success().trim().to_owned();
    call(&["watch", &second]).refused(&["table city", "hint:"]);
    assert!(call(&["get", &second]).success().contains("load city"));
    sandbox.write("in/city.csv", "id,name\n1,Oulu\n2,Pune\n");
    let third = call(&["retry", &second]).success().trim().to_owned();
    assert_eq!(counts(&json(&["watch", &third])["tables"]["city"]), [2, 0, 0]);
    assert_eq!(json(&["cancel", &third])["state"], "succeeded");
    assert_eq!(counts(&sandbox.json(&["undo", "plan.yaml"])["tables"]["city"]), [0, 0, 2]);

    let runs = json(&["list"])["runs"].take();
    let states: Vec<_> = runs.as_array().unwrap().iter().map(|run| &run["state"]).collect();
    assert_eq!(states, ["succeeded", "succeeded", "failed", "cancelled"]);
    assert_eq!(json(&["list", "--plan", "other"]), json!({"runs": []}));
    assert_eq!(json(&["workers"])["workers"][0]["url"], worker.url);

    let metrics = coordinator.http("GET /metrics");
    for line in [
        "lockstep_leader 1",
        "lockstep_workers 1",
        "lockstep_waiting_stages 0",
        "lockstep_runs_total{state=\"failed\"} 1",
        "lockstep_rows_total{change=\"inserted\"} 2",
        "lockstep_stage_seconds_count{kind=\"commit\"} 1",
        "lockstep_stage_retries_total 0",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    assert!(worker.http("GET /readyz").starts_with("HTTP/1.1 200"));
    let logged: Value = serde_json::from_str(&coordinator.lines("stage done|commit")[0]).unwrap();
    assert_eq!([&logged["run"], &logged["stage"]], [&third, "commit"]);
}

#[test]
fn grpcurl_needs_only_reflection() {
    let sandbox = one_table();
    let coordinator = Node::server(&sandbox, "coordinator", &[]);
    let _worker = Node::worker(&sandbox, &coordinator.url, &[]);
    let grpcurl = |method: &str, request: Value| -> Finished {
        let mut command = sandbox.program(tool("grpcurl"));
        command.args(["-plaintext", "-d", &request.to_string(), coordinator.address(), method]);
        command.output().unwrap().into()
    };
    let call =
        |name: &str, request| grpcurl(&format!("lockstep.v1.LockstepService/{name}"), request);
    assert_eq!(grpcurl("grpc.health.v1.Health/Check", json!({})).json()["status"], "SERVING");

    let table = json!({
        "read": {"location": sandbox.path("in"), "name": "city"},
        "diff": {"key": ["id"], "algorithm": "merge"},
        "apply": {"table": "city"},
    });
    let mut plan = json!({"name": "typed", "warehouse": sandbox.path("out"), "tables": [table]});
    let explained = call("ExplainPlan", json!({"plan": {"typed": plan}})).json();
    assert_eq!(explained["stages"][1]["diff"]["algorithm"], "merge");
    let run =
        json!({"runId": call("SubmitRun", json!({"plan": {"typed": plan}})).json()["run"]["id"]});
    assert!(call("WatchRun", run.clone()).success().contains("RUN_STATE_SUCCEEDED"));
    assert_eq!(call("GetRun", run).json()["run"]["tables"][0]["inserted"], "2");

    let first = call("ListRuns", json!({"pageSize": 1})).json();
    let last = call("ListRuns", json!({"pageSize": 1, "pageToken": first["nextPageToken"]})).json();
    let actions = [&first, &last].map(|page| &page["runs"][0]["action"]);
    assert_eq!(actions, ["RUN_ACTION_LOAD", "RUN_ACTION_EXPLAIN"]);
    assert_eq!(last["nextPageToken"], Value::Null);

    plan["edges"] = json!([{"fromNode": "city.apply", "toNode": "city.read"}]);
    let cycle = "city.read -> city.diff -> city.apply -> city.read";
    let text = json!({"text": {"text": "source: /${HOME}\ntables: {city: {}}"}});
    let refusals = [
        (call("SubmitRun", json!({"plan": {"typed": plan}})), ["InvalidArgument", cycle]),
        (call("SubmitRun", json!({"plan": text})), ["line 1", "expands no variables"]),
        (call("SubmitRun", json!({})), ["InvalidArgument", "ERROR_KIND_INPUT"]),
        (call("ListRuns", json!({"pageToken": "x"})), ["InvalidArgument", "page token"]),
        (call("CancelRun", json!({"runId": "x"})), ["NotFound", "ErrorInfo"]),
    ];
    for (refusal, words) in refusals {
        assert!(words.iter().all(|word| refusal.stderr.contains(word)), "{}", refusal.stderr);
    }
}

#[test]
fn a_client_gives_up_on_a_coordinator_that_is_gone() {
    let sandbox = one_table();
    let url = Node::server(&sandbox, "coordinator", &[]).url.clone();
    let run = sandbox.run(&["run", "plan.yaml", "--coordinator", &url, "--connect-timeout", "1s"]);
    run.refused(&["no coordinator answers", &url]);
}
