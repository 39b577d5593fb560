//! Translates a job: a flow for each transformation or job that it runs, in the order of its hops.

use std::path::Path;

use lockstep_plan::{About, MAX_FLOW_DEPTH, Node, Operator, Result};
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{Dfs, Walker};

use super::builder::PlanBuilder;
use super::options::Options;
use super::scope::{VariableScope, with_defaults};
use super::transformation::{describe, hops};
use super::{KettleFile, read_file};
use crate::kettle::{Outcome, Unsupported, unsupported};
use crate::text::read_xml;
use crate::variables::UNEXPANDED;
use crate::{MAX_PLAN_BYTES, Surroundings};

/// The most files that all the jobs of a plan may run together.
const MAX_ENTRIES: usize = 1000;

const HARMLESS: &str = "draw nr xloc yloc attributes_kjc attributes_hac specification_method \
    transname jobname set_logfile logfile logext add_date add_time loglevel set_append_logfile \
    clear_rows clear_files wait_until_finished follow_abort_remote logging_remote_work \
    run_configuration slave_server_name pass_export expand_remote_job \
    parameters/pass_all_parameters";

pub fn read(builder: &mut PlanBuilder, document: &KettleFile) -> Result<()> {
    let root = document.root;
    let entries: Vec<_> = root.all("entries/entry").chain(root.all("actions/action")).collect();
    let mut hops = hops(document, &entries, root.all("hops/hop"))?;
    hops.retain(|(.., hop)| hop.flag_or("enabled", true));
    let is_start = |it: &Options| it.text("type") == "SPECIAL" && it.flag_or("start", true);
    let Some(start) = entries.iter().position(is_start) else {
        let error = lockstep_plan::Error::input("the job has no start").hint("add a Start entry");
        return Err(document.xml.blame(root.tag, error));
    };
    let mut graph = DiGraphMap::<usize, ()>::new();
    graph.add_node(start);
    graph.extend(hops.iter().rev().map(|&(from, to, _)| (from, to)));
    let reached: Vec<_> = Dfs::new(&graph, start).iter(&graph).collect();

    for cycle in tarjan_scc(&graph).into_iter().rev().filter(|it| reached.contains(&it[0])) {
        for &at in &cycle {
            let entry = entries[at];
            let ways = hops.iter().filter(|(from, to, _)| *to == at && reached.contains(from));
            let on_success = |hop: Options| hop.flag("unconditional") || hop.flag("evaluation");
            let successes = ways.filter(|(.., hop)| on_success(*hop)).count();
            let kind = entry.text("type");
            let outcome = match kind.as_str() {
                _ if at == start => schedule(builder, document, entry),
                "SPECIAL" | "DUMMY" | "SUCCESS" => Ok(()),
                // A failure ends a run in any case.
                "ABORT" if successes == 0 => Ok(()),
                _ if cycle.len() > 1 || graph.contains_edge(at, at) => refuse("it is in a loop"),
                _ if successes == 0 => refuse("it runs only after a failure"),
                _ if successes > 1 => refuse("it runs once for each of several hops"),
                "TRANS" | "PIPELINE" | "JOB" | "WORKFLOW" => match open(builder, document, entry) {
                    Ok(called) => Ok(call(builder, document, entry, called)?),
                    Err(reason) => Err(reason),
                },
                _ => refuse("this kind of entry is not supported"),
            };
            if let Err(Unsupported(reason)) = outcome {
                let name = builder.node_names.claim(&entry.text("name"));
                let mut node = Node::new(name, Operator::placeholder(format!("{kind}: {reason}")));
                (node.flow, node.file_line) =
                    (document.flow.map(Into::into), document.xml.file_line(entry.tag));
                describe(&mut node.about, entry, "");
                builder.add(node, &[]);
            }
        }
    }
    Ok(())
}

fn refuse(reason: &str) -> Outcome<()> {
    Err(Unsupported(reason.to_owned()))
}

struct Called {
    path: String,
    text: String,
    parameters: Vec<(String, String)>,
}

fn open(builder: &mut PlanBuilder, document: &KettleFile, entry: Options) -> Outcome<Called> {
    let scope = &document.scope;
    builder.entries += 1;
    if scope.depth == MAX_FLOW_DEPTH || builder.entries > MAX_ENTRIES {
        unsupported!("jobs may nest {MAX_FLOW_DEPTH} deep, and run {MAX_ENTRIES} files in all");
    }
    if scope.around.folder.is_none() {
        unsupported!("a coordinator opens no files; convert the job before you submit it");
    }
    if entry.text("filename").is_empty() {
        unsupported!("what it runs is in a repository; export that to files");
    }
    let mut parameters = Vec::new();
    for parameter in entry.all("parameters/parameter") {
        // One that has no value yet matters only to a step that uses it.
        let value = scope.expand(&parameter.text("value")).ok().filter(|it| !it.is_empty());
        parameters.extend(value.map(|value| (parameter.text("name"), value)));
    }
    entry.ignore(HARMLESS);
    entry.refuse_unseen()?;
    let path = with_defaults(&scope.locate(&entry.text("filename"))?);
    if path.contains(UNEXPANDED) {
        unsupported!("the name of its file has a variable with no default");
    }
    // A pipe or a device would never end.
    if !Path::new(&path).is_file() {
        unsupported!("there is no file {path}");
    }
    Ok(Called { text: read_xml(Path::new(&path), MAX_PLAN_BYTES)?, path, parameters })
}

fn call(
    builder: &mut PlanBuilder,
    document: &KettleFile,
    entry: Options,
    called: Called,
) -> Result<()> {
    let mut about = About::default();
    describe(&mut about, entry, "");
    let flow = builder.add_flow(&entry.text("name"), document.flow, about);
    let outer = &document.scope;
    let folder = Path::new(&called.path).parent();
    let is_job = ["JOB", "WORKFLOW"].contains(&&*entry.text("type"));
    let mut scope = VariableScope {
        around: Surroundings { folder, ..outer.around },
        job_folder: if is_job { folder } else { outer.job_folder },
        depth: outer.depth + 1,
        ..outer.clone()
    };
    scope.passed.extend(called.parameters);
    read_file(builder, &called.path, &called.text, scope, Some(&flow)).map(drop)
}

fn schedule(builder: &mut PlanBuilder, document: &KettleFile, start: Options) -> Outcome<()> {
    if !start.flag("repeat") {
        return Ok(());
    }
    let number = |name| document.scope.number(start, name, 0);
    let time = format!("{} {}", number("minutes")?, number("hour")?);
    let seconds =
        number("intervalMinutes")?.saturating_mul(60).saturating_add(number("intervalSeconds")?);
    let divides =
        |unit: i64, whole: i64| seconds > 0 && seconds % unit == 0 && whole % seconds == 0;
    builder.plan.schedule = Some(match number("schedulerType")? {
        _ if document.flow.is_some() => unsupported!("a job within a job repeats"),
        1 if divides(3600, 12 * 3600) => format!("0 */{} * * *", seconds / 3600),
        1 if divides(60, 3600) => format!("*/{} * * * *", seconds / 60),
        2 => format!("{time} * * *"),
        3 => format!("{time} * * {}", number("weekDay")?),
        4 => format!("{time} {} * *", number("DayOfMonth")?),
        _ => unsupported!("cron cannot say how often it repeats"),
    });
    let note = "Kettle's schedule follows its machine's time zone. Add that zone to `schedule`.";
    builder.plan.about.notes.push(note.to_owned());
    Ok(())
}
