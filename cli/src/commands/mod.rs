//! The commands, one to a file. Each has its `Args` and a `run`.

mod levels;

use std::process::ExitCode;

use lockstep_plan::Result;

use crate::terminal::Terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Group tables by the order in which their foreign keys let them load
    Levels(levels::Args),
}

impl Command {
    pub async fn run(self, terminal: &Terminal) -> Result<ExitCode> {
        match self {
            Self::Levels(args) => levels::run(args, terminal).await?,
        }
        Ok(ExitCode::SUCCESS)
    }

    pub fn is_server(&self) -> bool {
        false
    }

    /// The command watches [`Terminal::stop`], so the first Ctrl-C must not drop it.
    pub fn stops_itself(&self) -> bool {
        self.is_server()
    }
}
