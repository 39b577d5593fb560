//! What all commands share: help, completions, colours, pipes, and the schema of plans.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Finished, Sandbox, output_of, python};

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The words and the help of a command, and of all below it.
fn helps(sandbox: &Sandbox, words: &[&str]) -> Vec<(String, String)> {
    let help = sandbox.run(&[words, &["--help"]].concat()).success();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|it| *it != "help");
    let below = names.flat_map(|name| helps(sandbox, &[words, &[name]].concat())).collect_vec();
    [vec![(words.join(" "), help)], below].concat()
}

/// A shell in which `lockstep` is the binary, given `more` after its arguments.
fn shell(sandbox: &Sandbox, more: &str, script: &str) -> Finished {
    let script = format!("lockstep() {{ \"$0\" \"$@\" {more}; }}\n{script}");
    let mut bash = sandbox.program("bash");
    bash.args(["-ec", &script, env!("CARGO_BIN_EXE_lockstep")]).output().unwrap().into()
}

#[test]
fn each_command_has_examples_that_parse_and_a_place_in_the_manual() {
    let sandbox = Sandbox::new();
    let manual = std::fs::read_to_string(format!("{CHECKOUT}/docs/cli.md")).unwrap();
    let all = helps(&sandbox, &[]);
    assert!(all.len() > 20);
    let mut examples = Vec::new();
    for (words, help) in &all {
        let own = help.split_once("\nExamples:\n").unwrap_or_else(|| panic!("{help}")).1;
        examples.extend(own.lines().map(|line| line.split(" > ").next().unwrap()));
        assert!(words.is_empty() || manual.contains(&format!("`{words}")), "{words}");
    }
    // `--help` comes last, so all before it is parsed, and nothing runs.
    shell(&sandbox, "--help", &examples.into_iter().unique().join("\n")).success();
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    let complete = |words: &str| {
        let script = format!(
            "source <(lockstep completions bash); COMP_WORDS=(lockstep {words}); \
             COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _lockstep lockstep \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo \"${{COMPREPLY[*]}}\""
        );
        shell(&sandbox, "", &script).success()
    };
    assert_eq!(complete("expl"), "explain\n");
    assert_eq!(complete("run --dry"), "--dry-run\n");
    for name in ["zsh", "fish"] {
        assert!(sandbox.run(&["completions", name]).success().contains("dry-run"));
    }
}

#[test]
fn a_terminal_gets_colours_unless_no_color_is_set() {
    let script = "import pty, sys; pty.spawn(sys.argv[1:])";
    let sandbox = Sandbox::new();
    let [old, new] = [("old.csv", "k,v\n1,a\n"), ("new.csv", "k,v\n1,b\n")]
        .map(|(name, text)| sandbox.write(name, text).display().to_string());
    for words in [&["--help"][..], &["run", "absent.yaml"], &["diff", &old, &new, "--key", "k"]] {
        let is_coloured = |variables: &[(&str, &str)]| {
            let mut terminal = sandbox.program(python().get_program());
            terminal.args(["-c", script, env!("CARGO_BIN_EXE_lockstep")]).args(words);
            let shown = output_of(terminal.env("TERM", "xterm").envs(variables.iter().copied()));
            let mut codes = shown.split("\x1b[").skip(1);
            codes.any(|code| {
                code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').starts_with('m')
            })
        };
        assert!(is_coloured(&[]) && !is_coloured(&[("NO_COLOR", "1")]), "{words:?}");
    }
}

#[test]
fn every_kind_of_output_may_meet_a_closed_pipe() {
    let sandbox = Sandbox::new();
    sandbox.write("old.csv", "k\n1\n");
    sandbox.write("exports/item.csv", "k\n2\n");
    let commands = [
        "--help",
        "schema",
        "completions zsh",
        "init exports",
        "diff old.csv exports/item.csv --key k",
        "sync exports warehouse --json",
        "ledger warehouse",
        "changes warehouse item",
    ];
    for command in commands {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sandbox.command(&command.split(' ').collect_vec()).stdout(writer).output();
        let Finished { code, stderr, .. } = output.unwrap().into();
        assert!(code == Some(0) && !stderr.contains("pipe"), "{command}: {stderr}");
    }
}

/// The schema's complaints about a plan, by Python's own validator.
fn complaints(sandbox: &Sandbox, plan: &Path) -> String {
    let script = "import json, sys, jsonschema, ruamel.yaml
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
plan = json.loads(json.dumps(ruamel.yaml.YAML(typ='safe', pure=True).load(open(sys.argv[2])), default=str))
for error in jsonschema.Draft7Validator(schema).iter_errors(plan):
    print(error.json_path, error.message)";
    output_of(python().args(["-c", script]).arg(sandbox.path("schema.json")).arg(plan))
}

#[test]
fn the_schema_takes_the_examples_and_refuses_mistakes() {
    let sandbox = Sandbox::new();
    sandbox.write("schema.json", sandbox.run(&["schema"]).success());
    let examples = std::fs::read_dir(format!("{CHECKOUT}/examples")).unwrap();
    let plans = examples.map(|it| it.unwrap().path().join("plan.yaml")).filter(|it| it.exists());
    let plans = plans.collect_vec();
    assert!(plans.len() > 1);
    for plan in plans {
        assert_eq!(complaints(&sandbox, &plan), "", "{plan:?}");
        sandbox.run(&["convert", plan.to_str().unwrap(), "written.yaml"]).success();
        assert_eq!(complaints(&sandbox, &sandbox.path("written.yaml")), "", "{plan:?}");
    }
    let wrong = "warehuose: w\nx-mine: 1\ntables: {t: {deletes: never, format: '${F}'}}\n\
        flows: {f: {nodes: {a: {op: filter}, b: {op: join, kind: sideways}, c: {op: fliter}}}}";
    let found = complaints(&sandbox, &sandbox.write("wrong.yaml", wrong));
    let wanted = ["'warehuose'", "t.deletes", "'where' is a required", "b.kind", "c.op"];
    assert!(wanted.iter().all(|it| found.contains(it)) && found.lines().count() == 5, "{found}");
}

#[test]
fn the_schema_describes_every_setting() {
    fn check(schema: &Value) {
        if let Some(object) = schema.as_object() {
            assert_ne!(object.get("description"), Some(&json!("")));
            object.values().for_each(check);
        }
        schema.as_array().into_iter().flatten().for_each(check);
    }
    check(&Sandbox::new().json(&["schema"]));
}
