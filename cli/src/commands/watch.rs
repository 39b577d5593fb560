//! `run --watch`: an embedded coordinator runs a plan by its schedule, until Ctrl-C.

use std::time::Duration;

use lockstep_plan::{Error, Plan, Result};
use lockstep_proto::v1::{ListRunsRequest, RemoveScheduleRequest, Run, RunState, SubmitRunRequest};

use super::schedule::{register, when};
use crate::client::Client;
use crate::hints::{self, SettingsFrom};
use crate::objectives::verdict;
use crate::submit::RunArgs;
use crate::summary::{self, run_json};
use crate::terminal::{self, Terminal, printable};

const LOOK_EVERY: Duration = Duration::from_millis(100);

pub async fn watch_plan(plan: Plan, args: RunArgs, terminal: &Terminal) -> Result<()> {
    if args.cluster.is_given() {
        return Err(Error::input("--watch runs a plan here, and not on a cluster")
            .hint("`lockstep schedule add PLAN` has the cluster run it"));
    }
    let (name, request) = (plan.name.clone(), args.request(plan));
    let memory = request.memory_bytes;
    let watching = async |client: Client<'_>| watch(&client, &name, request, terminal).await;
    args.cluster.or_embedded(memory, terminal, watching).await
}

async fn watch(
    client: &Client<'_>,
    plan: &str,
    request: SubmitRunRequest,
    terminal: &Terminal,
) -> Result<()> {
    let interrupted = terminal.interrupt.ask_first();
    let mut shown = unseen(client, plan, None).await?.pop().map(|run| run.id);
    let schedule = register(client, request).await?;
    terminal.note(format_args!("{} Ctrl-C stops.", when(&schedule)));
    loop {
        let is_last = interrupted.is_cancelled();
        if is_last {
            let request = RemoveScheduleRequest { plan: plan.to_owned() };
            client.call(async |mut api| api.remove_schedule(request.clone()).await).await?;
        }
        for Run { id, .. } in unseen(client, plan, shown.as_deref()).await? {
            let run = match interrupted.run_until_cancelled(client.watch(&id, None)).await {
                Some(run) => run?,
                None => client.watch(&client.cancel(&id).await?.id, None).await?,
            };
            show(run, terminal)?;
            shown = Some(id);
        }
        if is_last {
            return Ok(());
        }
        interrupted.run_until_cancelled(tokio::time::sleep(LOOK_EVERY)).await;
    }
}

/// The plan's runs after `seen`, oldest first.
async fn unseen(client: &Client<'_>, plan: &str, seen: Option<&str>) -> Result<Vec<Run>> {
    let request = ListRunsRequest { plan: plan.to_owned(), ..Default::default() };
    let mut runs = client.call(async |mut api| api.list_runs(request.clone()).await).await?.runs;
    runs.truncate(runs.iter().take_while(|run| Some(&*run.id) != seen).count());
    runs.reverse();
    Ok(runs)
}

/// Prints one line for a run. A failure is reported, and the schedule goes on.
fn show(run: Run, terminal: &Terminal) -> Result<()> {
    if terminal.json {
        terminal.print(run_json(&run))?;
    } else if run.state() == RunState::Succeeded {
        let measured = run.objectives.iter().filter(|it| it.measured.is_some());
        let verdicts =
            measured.map(|it| format!("  {}: {}, {}", it.objective, it.measured_text, verdict(it)));
        let verdicts: String = verdicts.collect();
        let time = summary::time(run.end_time.map(|it| prost_types::Timestamp { nanos: 0, ..it }));
        let line = format!("{}  {}{verdicts}", time.unwrap_or_default(), summary::verdict(&run));
        terminal.print(printable(&line))?;
    }
    if let Some(error) = run.error.clone().filter(|_| run.state() == RunState::Failed) {
        terminal::report(&hints::adapted(error.into(), Some(SettingsFrom::Plan)));
    }
    Ok(())
}
