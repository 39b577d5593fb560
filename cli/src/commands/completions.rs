//! `lockstep completions`: the script with which a shell completes commands and flags.

use clap::CommandFactory;
use clap_complete::Shell;
use lockstep_plan::Result;
use serde_json::json;

use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to write it for
    shell: Shell,
}

pub fn run(Args { shell }: Args, terminal: &Terminal) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Arguments::command(), "lockstep", &mut script);
    let script = String::from_utf8_lossy(&script);
    terminal.show(&json!({"script": script}), || script.trim_end().to_owned())
}
