//! `lockstep ui`: the web console for the runs that this user's commands make by themselves.

use std::net::SocketAddr;

use lockstep_coordinator::state::Sqlite;
use lockstep_plan::{Error, Result};
use lockstep_proto::net::{Listener, Token};
use serde_json::json;

use crate::embedded;
use crate::network::address;
use crate::terminal::Terminal;

const NOTES: &str = "It shows the runs that share this LOCKSTEP_STATE, and asks for \
LOCKSTEP_CLIENT_TOKEN if that is set. A coordinator serves the console of its cluster itself.";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// A loopback address and a port; port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", value_parser = address, default_value = "127.0.0.1:7410")]
    listen: SocketAddr,
}

pub async fn run(Args { listen }: Args, terminal: &Terminal) -> Result<()> {
    if !listen.ip().is_loopback() {
        return Err(Error::input(format!("{listen} is off loopback"))
            .hint("forward the port with `ssh -L`, or run `lockstep coordinator` with TLS"));
    }
    let (token, journal) = (Token::from_variable(Token::CLIENT)?, embedded::journal()?);
    let listener = Listener::bind(listen, None)?;
    let stop = terminal.interrupt.ask_first();
    // Its own cluster reads tables and retries runs, and leaves the stored state to the others.
    embedded::with_store(Sqlite::in_memory(), None, async |coordinator, _| {
        coordinator.wait_for_worker().await;
        let url = format!("http://{}", listener.address);
        terminal.show(&json!({"url": url}), || format!("The console is at {url}"))?;
        let serving = listener.serve(coordinator.journal_console(journal, token));
        stop.run_until_cancelled(serving).await.unwrap_or(Ok(()))
    })
    .await
}
