//! Runs the commands of the README and the tutorial, and checks what the manual points at.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::support::{Finished, Sandbox, output_of};

fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn page(name: &str) -> String {
    std::fs::read_to_string(checkout().join(name)).unwrap()
}

/// The text of each fenced block in that language.
fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// With the examples as a fresh clone has them, and `lockstep` installed.
fn fresh_clone() -> Sandbox {
    let mut sandbox = Sandbox::new();
    let mut copy = sandbox.program("sh");
    let script = r#"tar -cf - -C "$0" --exclude warehouse examples | tar -xf -"#;
    output_of(copy.args(["-c", script]).arg(checkout()));
    let binaries = Path::new(env!("CARGO_BIN_EXE_lockstep")).parent().unwrap();
    sandbox.set("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    sandbox
}

fn shell(sandbox: &Sandbox, script: &str) -> Finished {
    sandbox.program("sh").args(["-ec", script]).output().unwrap().into()
}

/// Leaves out how long a run took.
fn timeless(text: &str) -> String {
    let lines = text.trim().lines().map(|line| match line.rsplit_once(" in ") {
        Some((before, _)) if line.ends_with(" s.") => before,
        _ => line.trim_end(),
    });
    lines.collect_vec().join("\n")
}

#[test]
fn the_readmes_commands_work_in_order() {
    let (readme, sandbox) = (page("README.md"), fresh_clone());
    let lines = blocks(&readme, "sh").into_iter().flat_map(str::lines);
    let lines = lines.map(|line| line.replace("cargo run --", "lockstep"));
    let commands = lines.filter(|line| line.contains("lockstep ")).collect_vec();
    assert!(commands.len() > 2, "{commands:?}");
    shell(&sandbox, &commands.join("\n")).success();
}

#[test]
fn the_tutorials_commands_print_what_it_shows() {
    let (tutorial, sandbox) = (page("docs/tutorial.md"), fresh_clone());
    let folder = shell(&sandbox, &(blocks(&tutorial, "sh").concat() + "pwd")).success();
    let transcripts = blocks(&tutorial, "console");
    assert!(transcripts.len() > 2);
    for transcript in transcripts {
        let (commands, shown): (Vec<_>, Vec<_>) =
            transcript.lines().partition(|line| line.starts_with("$ "));
        let commands = commands.iter().map(|line| &line[2..]).join("\n");
        let ran = shell(&sandbox, &format!("cd '{}'\n{commands}", folder.trim()));
        assert_eq!(timeless(&(ran.stdout + &ran.stderr)), timeless(&shown.join("\n")));
    }
}

#[test]
fn each_guarantee_names_tests_that_exist() {
    let guarantees = page("docs/guarantees.md");
    let links = guarantees.split("[`").skip(1).map(|link| {
        let (test, rest) = link.split_once("`](").unwrap();
        (test, rest.split_once(')').unwrap().0)
    });
    let links = links.collect_vec();
    assert!(links.len() > 2);
    for (test, file) in links {
        assert!(page(&format!("docs/{file}")).contains(&format!("fn {test}(")), "{file}: {test}");
    }
}
