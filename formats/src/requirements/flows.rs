//! Draws requirements as pools: the operational processes, the scheduler, the extract flow, a fact
//! flow for each view, and the load flow.

use itertools::Itertools;
use lockstep_plan::{Error, Metric, Result};

use super::{Event, Requirements, Rule, Task, View};
use crate::conceptual::annotation::{about_text, objectives_text};
use crate::conceptual::vocabulary::is_cron;
use crate::conceptual::{
    Branching, Container, EventTrigger, EventType, FlowNode, Gateway, LinkType, Model, NodeType,
    Repeat,
};
use crate::picture::layout::check_size;

/// The last step drawn, and the label and guard of the link that is to leave it.
struct Cursor {
    at: usize,
    branch: Option<(&'static str, Branching)>,
}

impl Cursor {
    fn at(at: usize) -> Self {
        Self { at, branch: None }
    }

    fn branch(at: usize, label: &'static str, guard: Branching) -> Self {
        Self { at, branch: Some((label, guard)) }
    }

    fn lead_to(self, model: &mut Model, step: usize) -> Self {
        let link = model.link(self.at, step, LinkType::Sequence);
        if let Some((label, guard)) = self.branch {
            (model.links[link].name, model.links[link].guard) = (label.to_owned(), guard);
        }
        Self::at(step)
    }

    fn then(self, model: &mut Model, kind: NodeType, name: &str) -> Self {
        let step = model.add(FlowNode::new(model.steps[self.at].scope, kind, name));
        self.lead_to(model, step)
    }

    fn work(self, model: &mut Model, kind: NodeType, task: Task) -> Self {
        let step = add(model, model.steps[self.at].scope, kind, task);
        self.lead_to(model, step)
    }
}

fn add(
    model: &mut Model,
    scope: Container,
    kind: NodeType,
    Task { label, text, line, store }: Task,
) -> usize {
    let step =
        model.add(FlowNode { texts: vec![text], line, ..FlowNode::new(scope, kind, &label) });
    if let Some(store) = store {
        let store = add(model, scope, NodeType::Store, *store);
        model.link(store, step, LinkType::Data);
    }
    step
}

pub fn draw(requirements: Requirements) -> Result<Model> {
    let timer = timer(&requirements)?;
    let Requirements { name, head, service_levels, processes, events, dimensions, views, .. } =
        requirements;
    let model = &mut Model { name, texts: vec![head], ..Model::default() };
    let raises =
        |process: usize| events.iter().any(|it| it.raised_by.is_some_and(|it| it.0 == process));
    let senders = processes.iter().enumerate().map(|(at, (name, steps))| match raises(at) {
        true => operational(model, name, steps),
        false => Vec::new(),
    });
    let senders = senders.collect_vec();
    let [opens, closes] = scheduler(model, timer, objectives_text(&service_levels));

    let scope = model.add_pool("Extract", String::new());
    let (mut entries, mut cubes) = (Vec::new(), Vec::new());
    for Event { raised_by, extract, gather } in events {
        let name = extract.label.clone();
        let receive = add(model, scope, NodeType::Receive, extract);
        raised_by
            .map(|(process, step)| model.link(senders[process][step], receive, LinkType::Message));
        let cursor = gather
            .into_iter()
            .fold(Cursor::at(receive), |cursor, it| cursor.work(model, NodeType::Task, it));
        let cursor = cursor.then(model, NodeType::message(EventType::Catch), "Period ends");
        model.link(closes, cursor.at, LinkType::Message);
        cubes.push((
            cursor.then(model, NodeType::message(EventType::End), "Send the batch").at,
            name,
        ));
        entries.push(receive);
    }
    if let Some(start) = model.start(&entries) {
        (model.steps[start].kind, model.steps[start].name) =
            (NodeType::message(EventType::Start), "Period starts".into());
        model.link(opens, start, LinkType::Message);
    }

    let facts = views.into_iter().map(|view| fact(model, &cubes, view)).collect_vec();
    let scope = model.add_pool("Load", String::new());
    let mut entries = Vec::new();
    for (sent, load) in facts {
        let catch = model.add(FlowNode::new(
            scope,
            NodeType::message(EventType::Catch),
            &model.steps[sent].name,
        ));
        model.link(sent, catch, LinkType::Message);
        Cursor::at(catch).work(model, NodeType::Task, load).then(model, NodeType::END, "");
        entries.push(catch);
    }
    for dimension in dimensions {
        let load = add(model, scope, NodeType::Task, dimension);
        model.follow(load, NodeType::END, "");
        entries.push(load);
    }
    model.start(&entries);
    check_size(model.steps.len(), model.links.len())?;
    Ok(std::mem::take(model))
}

/// Returns the schedule, or else the tightest cycle or freshness. With neither, a person starts
/// each run.
fn timer(requirements: &Requirements) -> Result<Option<String>> {
    let abouts =
        requirements.views.iter().map(|view| &view.about).chain([&requirements.service_levels]);
    let paces = abouts.flat_map(|about| &about.objectives);
    let paces = paces.filter(|it| matches!(it.metric, Metric::Cycle | Metric::Freshness));
    let period = paces.filter_map(|it| it.amount().ok()?).min_by(f64::total_cmp).map(|seconds| {
        let units = [(86_400.0, "P", 'D'), (3600.0, "PT", 'H'), (60.0, "PT", 'M')];
        let unit = units.into_iter().find(|(length, ..)| seconds % length == 0.0);
        let (length, start, letter) = unit.unwrap_or((1.0, "PT", 'S'));
        format!("{start}{}{letter}", seconds / length)
    });
    match &requirements.schedule {
        Some(other) if !is_cron(other) => Err(Error::input(format!("`{other}` is no schedule"))
            .hint("give a cron expression, such as \"0 2 * * *\"")),
        schedule => Ok(schedule.clone().or(period)),
    }
}

fn operational(model: &mut Model, name: &str, names: &[String]) -> Vec<usize> {
    let scope = model.add_pool(name, String::new());
    let mut last = model.add(FlowNode::new(scope, NodeType::START, ""));
    let next = |name: &String| {
        last = model.follow(last, NodeType::Task, name);
        last
    };
    let steps = names.iter().map(next).collect();
    model.follow(last, NodeType::END, "");
    steps
}

/// Gives the events that start and stop the extract.
fn scheduler(model: &mut Model, timer: Option<String>, objectives: String) -> [usize; 2] {
    let scope = model.add_pool("Scheduler", String::new());
    let start = model.add(FlowNode::new(scope, NodeType::START, ""));
    model.annotate(start, objectives);
    let again =
        timer.as_ref().map(|_| model.follow(start, NodeType::Gateway(Gateway::Exclusive), ""));
    let opens = model.follow(
        again.unwrap_or(start),
        NodeType::message(EventType::Throw),
        "Start the extract",
    );
    let waits = timer.map(|it| {
        model.follow(
            opens,
            NodeType::Event(EventType::Catch, EventTrigger::Timer(it)),
            "Wait one period",
        )
    });
    let event_type = if again.is_some() { EventType::Throw } else { EventType::End };
    let closes =
        model.follow(waits.unwrap_or(opens), NodeType::message(event_type), "Stop the extract");
    again.map(|again| model.link(closes, again, LinkType::Sequence));
    [opens, closes]
}

/// Gives the event that sends the facts, and the task that is to load them.
fn fact(model: &mut Model, cubes: &[(usize, String)], view: View) -> (usize, Task) {
    let View { name, event, about, rules, roll_up, load } = view;
    let (cube, event) = &cubes[event];
    let scope = model.add_pool(&format!("{name} fact"), about_text(&about));
    let start = model.add(FlowNode::new(
        scope,
        NodeType::message(EventType::Start),
        &format!("{event} batch"),
    ));
    model.link(*cube, start, LinkType::Message);
    model.annotate(start, objectives_text(&about));
    let mut cursor = Cursor::at(start);
    if !rules.is_empty() {
        cursor = cursor.then(model, NodeType::SubProcess, &format!("{name} rules for each row"));
        model.steps[cursor.at].repeat = Repeat::Parallel(None);
        let inner = model.add(FlowNode::new(
            Container { within: Some(cursor.at), ..scope },
            NodeType::START,
            "",
        ));
        let mut inner =
            rules.into_iter().fold(Cursor::at(inner), |cursor, it| rule(model, cursor, it));
        // A branch that went straight to an end would drop its rows.
        if inner.branch.is_some() {
            inner =
                inner.then(model, NodeType::Event(EventType::Throw, EventTrigger::None), "Kept");
        }
        inner.then(model, NodeType::END, "");
    }
    let cursor =
        roll_up.into_iter().fold(cursor, |cursor, task| cursor.work(model, NodeType::Task, task));
    (cursor.then(model, NodeType::message(EventType::End), &format!("{name} facts")).at, load)
}

fn rule(model: &mut Model, cursor: Cursor, rule: Rule) -> Cursor {
    let exclusive = NodeType::Gateway(Gateway::Exclusive);
    match rule {
        Rule::Always(task) => cursor.work(model, NodeType::Task, task),
        Rule::Test { gateway, condition, keeps } => {
            let at = cursor.work(model, exclusive, gateway).at;
            let guards = (Branching::When(condition), Branching::Otherwise);
            let (kept, dropped) = if keeps { guards } else { (guards.1, guards.0) };
            Cursor::branch(at, "drop", dropped).then(model, NodeType::END, "");
            Cursor::branch(at, "keep", kept)
        }
        Rule::When { condition, task, otherwise } => {
            let gateway = |label: String| Task {
                label,
                text: format!("rule: {}\n", task.label),
                line: task.line,
                store: None,
            };
            let (split, merge) = (gateway(format!("{}?", task.label)), gateway(String::new()));
            let at = cursor.work(model, exclusive.clone(), split).at;
            let applied = Cursor::branch(at, "applies", Branching::When(condition)).work(
                model,
                NodeType::Task,
                task,
            );
            let merge = applied.work(model, exclusive, merge).at;
            let rest = Cursor::branch(at, "otherwise", Branching::Otherwise);
            otherwise
                .into_iter()
                .fold(rest, |cursor, task| cursor.work(model, NodeType::Task, task))
                .lead_to(model, merge)
        }
    }
}
