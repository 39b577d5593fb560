//! A timer that starts a process, or that a loop waits for, is the plan's schedule.

use lockstep_plan::{Levels, Objective};

use crate::conceptual::translate::graph::{Effect, ModelGraph};
use crate::conceptual::vocabulary::{is_cron, takes_no_rows};
use crate::conceptual::{EventTrigger, EventType, Gateway, LinkType, NodeType};
use crate::variables::expand;

pub fn find_schedule(graph: &mut ModelGraph) {
    let links: Vec<_> = graph.arrows.iter().map(|arrow| (arrow.link.from, arrow.link.to)).collect();
    let leaving = graph.leaving(Some(LinkType::Sequence));
    let count = graph.vertices.len();
    // For each vertex in a loop: whether the loop reads afresh, and whether rows choose to stay in it.
    let mut loops = vec![None; count];
    for members in Levels::new(count, &links).cycles {
        let reads = members.iter().any(|&at| graph.vertices[at].is(takes_no_rows));
        let chooses = members.iter().any(|&at| {
            let vertex = &graph.vertices[at];
            let splits =
                vertex.step.kind == NodeType::Gateway(Gateway::Exclusive) && leaving[at].len() > 1;
            splits && vertex.annotation.op.is_none()
        });
        members.into_iter().for_each(|at| loops[at] = Some((reads, chooses)));
    }
    let mut cut = vec![false; count];
    for at in 0..count {
        let vertex = &graph.vertices[at];
        let NodeType::Event(event_type, EventTrigger::Timer(timer)) = vertex.step.kind.clone()
        else {
            continue;
        };
        let outcome = match (event_type, loops[at]) {
            _ if vertex.role != Effect::Through => continue,
            (EventType::Start, _) | (_, Some((true, _) | (_, false))) => {
                set_schedule(graph, timer.trim())
            }
            (_, Some(_)) => Err("rows cannot wait and try again".to_owned()),
            (_, None) => continue,
        };
        match outcome {
            Ok(()) => cut[at] = loops[at].is_some_and(|(reads, _)| !reads),
            Err(reason) => graph.vertices[at].make_placeholder(reason),
        }
    }
    graph.arrows.retain(|arrow| !cut[arrow.link.from]);
}

fn set_schedule(graph: &mut ModelGraph, timer: &str) -> Result<(), String> {
    let timer = &expand(timer, graph.around.variables).map_err(|error| error.message)?;
    if is_cron(timer) {
        let schedule = graph.head.fields.entry("schedule").or_insert_with(|| timer.to_owned());
        let clash = || format!("the plan already has the schedule `{schedule}`");
        return (schedule == timer).then_some(()).ok_or_else(clash);
    }
    let length = iso_length(timer).unwrap_or_else(|| timer.to_owned());
    let cycle: Objective = format!("cycle <= {length}")
        .parse()
        .map_err(|_| "its timer needs a period such as PT15M, or a cron expression".to_owned())?;
    let objectives = &mut graph.head.about.objectives;
    if !objectives.contains(&cycle) {
        objectives.push(cycle);
    }
    Ok(())
}

/// Rewrites `PT1H30M` or `R/PT1H30M` as `1h 30min`. Months and years have no fixed length.
fn iso_length(timer: &str) -> Option<String> {
    let period = timer.strip_prefix("R/").unwrap_or(timer).strip_prefix('P')?;
    let (days, time) = period.split_once('T').unwrap_or((period, ""));
    let mut parts = Vec::new();
    for (text, units) in
        [(days, &[('W', "w"), ('D', "d")][..]), (time, &[('H', "h"), ('M', "min"), ('S', "s")])]
    {
        for part in text.split_inclusive(char::is_alphabetic) {
            let amount =
                |&(letter, unit)| Some(format!("{}{unit}", part.strip_suffix::<char>(letter)?));
            parts.push(units.iter().find_map(amount)?);
        }
    }
    Some(parts.join(" "))
}
