//! When a registered plan runs: by its cron expression, or as its freshness and cycle demand.
//!
//! A change that just misses one run shows at the end of the next. So the age of a view is at most
//! the time between two starts, plus one run.

use chrono::{SubsecRound, TimeDelta};
use chrono_tz::Tz;
use croner::Cron;
use lockstep_plan::{
    Activity, Error, Metric, Operator, Plan, Result, Setting, Settings, same_name,
};

use super::Goals;
use super::report::time_text;
use crate::Time;

/// A run is planned to use this share of the freshness, and is allowed twice its usual time.
const PLANNED_SHARE: f64 = 0.9;
const RUN_ALLOWANCE: f64 = 2.0;
const SHORTEST_PERIOD: f64 = 0.2;
/// Without events, a plan that has no other source still runs this often, in case some were stored
/// behind the coordinator's back.
const IDLE_PERIOD: f64 = 600.0;
const FIRST_RETRY: f64 = 2.0;

pub struct Cadence {
    cron: Option<(Cron, Tz, String)>,
    /// Each bound comes with its objective, in words.
    freshness: Option<(f64, String)>,
    longest_cycle: Option<(f64, String)>,
    shortest_cycle: Option<(f64, String)>,
    has_events: bool,
    /// Whether the plan's sources change only when the coordinator hears of an event.
    pub is_event_driven: bool,
}

/// What a schedule has done so far.
pub struct ScheduleHistory {
    pub registered: Time,
    pub last_start: Option<Time>,
    pub events_since: Option<Time>,
    /// The runs that have failed since the last that did not.
    pub failures: u32,
}

impl Cadence {
    /// Returns `None` if the plan does not say when to run. `hears` tells whether pushed events
    /// pass through this coordinator.
    pub fn of(plan: &Plan, goals: &Goals, hears: bool) -> Result<Option<Self>> {
        let all = goals.everywhere();
        let named = |(bound, goal): (f64, &super::Goal)| (bound, goal.to_string());
        let has_events = hears && streams(plan).next().is_some();
        let is_pulled = |operator: &Operator| matches!(operator.word(), "read" | "warehouse");
        let cadence = Self {
            cron: plan.schedule.as_deref().map(cron).transpose()?,
            freshness: goals.ceiling(&all, Metric::Freshness).map(named),
            longest_cycle: goals.ceiling(&all, Metric::Cycle).map(named),
            shortest_cycle: goals.floor(&all, Metric::Cycle).map(named),
            has_events,
            is_event_driven: has_events && !plan.nodes.iter().any(|it| is_pulled(&it.operator)),
        };
        let bounds = [&cadence.freshness, &cadence.longest_cycle, &cadence.shortest_cycle];
        Ok((cadence.cron.is_some() || bounds.iter().any(|it| it.is_some())).then_some(cadence))
    }

    /// The time between two starts, for runs of `run` seconds, and the objective that sets it.
    fn period(&self, run: f64) -> (f64, &str) {
        let fresh = self.freshness.as_ref();
        let fresh = fresh.map(|(most, why)| (most * PLANNED_SHARE - run * RUN_ALLOWANCE, &**why));
        let [longest, shortest] = [&self.longest_cycle, &self.shortest_cycle]
            .map(|bound| bound.as_ref().map(|(seconds, why)| (*seconds, &**why)));
        let most = fresh.into_iter().chain(longest).min_by(|a, b| a.0.total_cmp(&b.0));
        let bounds = most.into_iter().chain(shortest);
        let (period, why) = bounds.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        (period.max(SHORTEST_PERIOD), why)
    }

    /// How long events wait for their run. It is shorter than the period, since that run may queue.
    fn batching_delay(&self, run: f64) -> f64 {
        self.period(run).0 / if self.freshness.is_some() { 2.0 } else { 1.0 }
    }

    /// The time of the next run, or `None` if there will be none.
    pub fn due(&self, history: &ScheduleHistory, run: f64) -> Option<Time> {
        if let Some((cron, zone, _)) = &self.cron {
            return next(cron, *zone, history.last_start.unwrap_or(history.registered));
        }
        let Some(last) = history.last_start else { return Some(history.registered) };
        let period = self.period(run).0;
        let due = if history.failures > 0 {
            later(last, period.min(FIRST_RETRY * f64::from(1 << (history.failures - 1).min(20))))
        } else {
            let may_idle = self.is_event_driven && self.longest_cycle.is_none();
            let regular = later(last, if may_idle { period.max(IDLE_PERIOD) } else { period });
            let pushed =
                history.events_since.and_then(|since| later(since, self.batching_delay(run)));
            regular.into_iter().chain(pushed).min()
        };
        let least = self.shortest_cycle.as_ref().map_or(0.0, |(least, _)| *least);
        Some(due?.max(later(last, least)?))
    }

    /// The longest time between two starts while there are changes, in the weeks after `now`.
    pub fn longest_gap(&self, now: Time, run: f64) -> f64 {
        let Some((cron, zone, _)) = &self.cron else { return self.period(run).0.max(run) };
        // Five hours apart, these fall on every hour of the day and every day of a month.
        let samples = (0..160).map(|step| now + TimeDelta::hours(5 * step));
        let gaps = samples.filter_map(|time| {
            let before = cron.find_previous_occurrence(&time.with_timezone(zone), true).ok()?;
            Some((next(cron, *zone, time)? - before.to_utc().trunc_subsecs(0)).as_seconds_f64())
        });
        gaps.fold(run, f64::max)
    }

    /// How long a change waits for its run, at most.
    pub fn longest_wait(&self, gap: f64, run: f64) -> f64 {
        let is_prompt = self.cron.is_none() && self.shortest_cycle.is_none();
        if self.is_event_driven && is_prompt { self.batching_delay(run).max(run) } else { gap }
    }

    /// The rule and its reason, for people.
    pub fn describe(&self, run: f64) -> (String, String) {
        if let Some((_, _, text)) = &self.cron {
            return (format!("at {text}"), "the plan's schedule".to_owned());
        }
        let ((period, why), batching_delay) =
            (self.period(run), time_text(self.batching_delay(run)));
        let rule = match (self.has_events, self.is_event_driven) {
            (_, true) => format!("{batching_delay} after a pushed event"),
            (true, _) => {
                format!("every {}, and {batching_delay} after a pushed event", time_text(period))
            }
            _ => format!("every {}", time_text(period)),
        };
        let taking =
            if run > 0.0 { format!(", and a run takes {}", time_text(run)) } else { String::new() };
        (rule, format!("{why}{taking}"))
    }
}

/// The name and the columns of each `events` node's stream.
pub fn streams(plan: &Plan) -> impl Iterator<Item = (&str, &Settings)> {
    plan.nodes.iter().filter_map(|node| match &node.operator {
        Operator::Activity(Activity { op, settings }) if op == "events" => {
            let Setting::Map(columns) = settings.get("columns")? else { return None };
            Some((settings.text("stream")?, columns))
        }
        _ => None,
    })
}

/// The columns of every node that reads `stream`. An event must suit them all.
pub fn stream_columns(plan: &Plan, stream: &str) -> Result<Settings> {
    let own = streams(plan).filter(|(name, _)| same_name(name, stream));
    let columns: Vec<_> = own.flat_map(|(_, columns)| columns.0.clone()).collect();
    if !columns.is_empty() {
        return Ok(Settings(columns));
    }
    let known: Vec<_> = streams(plan).map(|(name, _)| name).collect();
    Err(Error::input(format!("the plan `{}` has no stream `{stream}`", plan.name)).hint(
        if known.is_empty() {
            "add a node with `op: events`, a `stream` and its `columns`".to_owned()
        } else {
            format!("its streams are: {}", known.join(", "))
        },
    ))
}

fn cron(text: &str) -> Result<(Cron, Tz, String)> {
    let text = text.trim();
    let refuse = |why: &dyn std::fmt::Display| {
        Error::input(format!("`{text}` is no schedule: {why}"))
            .hint("give a cron expression and perhaps a time zone, as in `0 2 * * * Europe/Paris`")
    };
    let (fields, last) = text.rsplit_once(char::is_whitespace).unwrap_or_default();
    let (cron, zone, shown) = match last.parse::<Tz>() {
        Ok(zone) => (fields.parse::<Cron>(), zone, text.to_owned()),
        Err(_) if text.parse::<Cron>().is_err() && fields.parse::<Cron>().is_ok() => {
            return Err(refuse(&format_args!("`{last}` is no time zone")));
        }
        Err(_) => (text.parse::<Cron>(), Tz::UTC, format!("{text} UTC")),
    };
    let cron = cron.map_err(|error| refuse(&error))?;
    next(&cron, zone, Time::UNIX_EPOCH).ok_or_else(|| refuse(&"that time never comes"))?;
    Ok((cron, zone, shown))
}

fn next(cron: &Cron, zone: Tz, after: Time) -> Option<Time> {
    // In an hour that the clocks repeat, the library may begin with a time that has passed.
    let times = cron.iter_after(after.trunc_subsecs(0).with_timezone(&zone));
    times.map(|time| time.to_utc()).find(|time| *time > after)
}

fn later(time: Time, seconds: f64) -> Option<Time> {
    time.checked_add_signed(TimeDelta::try_milliseconds((seconds * 1e3) as i64)?)
}
