//! The XML of a transformation and of a job.

use std::collections::HashMap;

use itertools::Itertools;
use lockstep_plan::{About, Plan, Result};

use super::canvas::{Canvas, KettleStep};
use super::elements::{ElementExt, flag, group};
use super::variables::{HERE, Parameters};
use crate::xml::Element;

/// The distance from one step to the next, across and down.
const SPACING: (i64, i64) = (160, 96);

pub fn transformation(name: &str, about: &About, canvas: &Canvas) -> Result<String> {
    let Canvas { steps, hops, variables, .. } = canvas;
    let name_of = |at: usize| &*steps[at].name;
    let positions = positions(canvas);
    // A step that another names must run as one copy, and so must one that names another.
    let is_single =
        |at: usize| steps.iter().any(|it| it.references.iter().any(|(_, to)| *to == at));
    let copies =
        |at: usize| if steps[at].copies > 1 && !is_single(at) { steps[at].copies } else { 1 };
    let drawn = steps.iter().enumerate().map(|(at, it)| step(it, steps, copies(at), positions[at]));
    let partitioned = (0..steps.len()).filter(|&at| steps[at].partition_by.is_some());
    let schemas = partitioned.map(copies).filter(|count| *count > 1).unique().map(|count| {
        let partitions = (1..=count).map(|id| group("partition", &[("id", &format!("P{id}"))]));
        group("partitionschema", &[("name", &schema_name(count))])
            .children(partitions)
            .fixed("dynamic=N partitions_per_slave=")
    });
    let hop = |&(from, to): &(usize, usize)| {
        group("hop", &[("from", name_of(from)), ("to", name_of(to)), ("enabled", "Y")])
    };
    let handler = |&(from, to): &(usize, usize)| {
        group("error", &[("source_step", name_of(from)), ("target_step", name_of(to))])
            .fixed("is_enabled=Y nr_valuename= descriptions_valuename= fields_valuename=")
            .fixed("codes_valuename= max_errors= max_pct_errors= min_pct_rows=")
    };
    let below = positions.iter().map(|(_, y)| y + SPACING.1).max().unwrap_or_default();
    let mut body = Element::new("transformation")
        .child(notepads(about, &canvas.notes, below))
        .children(canvas.connections.iter().map(|(_, it)| it.clone()))
        .list("order", hops.iter().map(hop))
        .children(drawn)
        .list("step_error_handling", canvas.error_hops.iter().map(handler))
        .fixed("slave-step-copy-partition-distribution= slave_transformation=N");
    let text = body.to_document()?;
    let info = group("info", &[("name", name)])
        .fixed("description= trans_type=Normal directory=/")
        .child(parameters(variables, |name| text.contains(&format!("${{{name}}}"))))
        .option("size_rowset", 10_000)
        .child(Element::new("partitionschemas").children(schemas));
    body.children.insert(0, info);
    body.to_document()
}

fn schema_name(partitions: u32) -> String {
    format!("{partitions} partitions")
}

fn step(step: &KettleStep, all: &[KettleStep], copies: u32, (x, y): (i64, i64)) -> Element {
    let (copies, partitioning) = match &step.partition_by {
        Some(field) if copies > 1 => {
            let schema = group("partitioning", &[("schema_name", &schema_name(copies))]);
            (1, schema.fixed("method=ModPartitioner").option("field_name", field))
        }
        _ => (copies, Element::new("partitioning").fixed("method=none schema_name=")),
    };
    group("step", &[("name", &step.name), ("type", &step.options.name)])
        .option("description", &step.description)
        .option("copies", copies)
        .fixed("distribute=N custom_distribution= cluster_schema=")
        .child(partitioning)
        .children(step.references.iter().map(|(option, to)| Element::text(*option, &all[*to].name)))
        .children(step.options.children.iter().cloned())
        .child(Element::new("remotesteps").fixed("input= output="))
        .child(group("GUI", &[("xloc", &x.to_string()), ("yloc", &y.to_string()), ("draw", "Y")]))
}

/// Uses the plan's own positions if every step has one. Otherwise a step stands right of its inputs.
fn positions(canvas: &Canvas) -> Vec<(i64, i64)> {
    if let Some(own) = canvas.steps.iter().map(|step| step.position).collect() {
        return own;
    }
    // Hops are in the order of the steps that they lead to.
    let mut columns = vec![0; canvas.steps.len()];
    canvas.hops.iter().for_each(|&(from, to)| columns[to] = columns[to].max(columns[from] + 1));
    let mut heights = HashMap::new();
    let place = |column: i64| {
        let row = *heights.entry(column).and_modify(|row| *row += 1).or_insert(0);
        (64 + column * SPACING.0, 64 + row * SPACING.1)
    };
    columns.into_iter().map(place).collect()
}

fn parameters(variables: &Parameters, is_used: impl Fn(&str) -> bool) -> Element {
    let defaults = variables.defaults.borrow();
    Element::new("parameters").children(defaults.iter().filter(|(name, _)| is_used(name)).map(
        |(name, default)| {
            group("parameter", &[("name", name), ("default_value", default), ("description", "")])
        },
    ))
}

fn notepads(about: &About, more: &[String], top: i64) -> Element {
    let objectives = about.objectives.iter().map(|it| format!("Objective: {it}"));
    let notes = about.notes.iter().cloned().chain(objectives).chain(more.iter().cloned());
    Element::new("notepads").children(notes.zip((top..).step_by(48)).map(|(note, y)| {
        // Kettle spells `heigth` so.
        group("notepad", &[("note", &note), ("yloc", &y.to_string())])
            .fixed("xloc=64 width=480 heigth=32")
    }))
}

/// Builds a job that runs each of the files in turn, as long as they succeed.
pub fn job(plan: &Plan, files: &[(String, String)], variables: &Parameters) -> Result<String> {
    let (timer, mut notes) = (plan.schedule.as_deref().and_then(timer), Vec::new());
    notes.extend(plan.schedule.iter().map(|cron| match timer {
        Some(_) => format!("Schedule: {cron}. Kettle follows its machine's time zone."),
        None => format!("Kettle cannot repeat a job as `{cron}` does. Start it from cron."),
    }));
    let times = ["schedulerType", "intervalMinutes", "hour", "minutes", "weekDay", "DayOfMonth"];
    let times = times.into_iter().zip(timer.unwrap_or([0, 60, 12, 0, 1, 1]));
    let start = group("entry", &[("name", "Start of job"), ("repeat", flag(timer.is_some()))])
        .fixed("description= type=SPECIAL start=Y dummy=N intervalSeconds=0")
        .children(times.map(|(name, value)| Element::text(name, value)));
    let runs = files.iter().map(|(name, file)| {
        group("entry", &[("name", name), ("filename", &format!("{HERE}/{file}"))])
            .fixed("description= type=TRANS specification_method=filename loglevel=Basic")
            .fixed("arg_from_previous=N params_from_previous=N exec_per_row=N clear_rows=N")
            .fixed("clear_files=N set_logfile=N cluster=N wait_until_finished=Y")
            .child(group("parameters", &[("pass_all_parameters", "Y")]))
    });
    let entries = std::iter::once(start).chain(runs).zip(0..).map(|(entry, at)| {
        entry.option("xloc", 64 + at * SPACING.0).fixed("parallel=N draw=Y nr=0 yloc=64")
    });
    let names = std::iter::once("Start of job").chain(files.iter().map(|(name, _)| &**name));
    let hops = names.tuple_windows().enumerate().map(|(at, (from, to))| {
        group("hop", &[("from", from), ("to", to), ("unconditional", flag(at == 0))])
            .fixed("from_nr=0 to_nr=0 enabled=Y evaluation=Y")
    });
    group("job", &[("name", &plan.name), ("description", ""), ("directory", "/")])
        .child(parameters(variables, |_| true))
        .list("entries", entries)
        .list("hops", hops)
        .child(notepads(&plan.about, &notes, 64 + SPACING.1))
        .to_document()
}

/// Returns a Start entry's kind of schedule, interval, hour, minute, weekday and day of the month.
fn timer(cron: &str) -> Option<[u32; 6]> {
    let words: Vec<_> = cron
        .split_whitespace()
        .filter(|it| !it.contains(char::is_alphabetic) || it.len() < 4 && *it != "UTC")
        .collect();
    let number = |word: &str| word.parse::<u32>().ok();
    let every = |word: &str, whole: u32| {
        number(word.strip_prefix("*/")?).filter(|it| whole.checked_rem(*it) == Some(0))
    };
    Some(match words[..] {
        [minutes, "*", "*", "*", "*"] => [1, every(minutes, 60)?, 12, 0, 1, 1],
        [minute, hour, "*", "*", "*"] => [2, 60, number(hour)?, number(minute)?, 1, 1],
        [minute, hour, "*", "*", day] => {
            [3, 60, number(hour)?, number(minute)?, number(day)? % 7, 1]
        }
        [minute, hour, day, "*", "*"] => [4, 60, number(hour)?, number(minute)?, 1, number(day)?],
        _ => return None,
    })
}
