//! A run as stages in time, and each metric as read from that.
//!
//! The optimiser reads a timeline that it expects, and the scheduler one that has happened. So an
//! estimate and a measure mean the same thing.

use lockstep_plan::Metric;

use super::Goals;

#[derive(Default)]
pub struct Span<'a> {
    /// The goals that bind its stage.
    pub goals: &'a [usize],
    /// The start, in seconds since that of the run.
    pub start: f64,
    pub seconds: f64,
    /// The seconds that the failures which it must tolerate would add.
    pub setback: f64,
    pub cores: u32,
    pub memory: u64,
    /// The time on all its cores, failed attempts included.
    pub core_seconds: f64,
    pub restarts: u32,
    /// The chance that it runs out of attempts.
    pub risk: f64,
}

#[derive(Default)]
pub struct Timeline<'a> {
    pub spans: Vec<Span<'a>>,
    pub seconds: f64,
    /// How long the oldest change had waited when the run started.
    pub waited: f64,
    /// The seconds since the start of the run before.
    pub cycle: Option<f64>,
}

impl Timeline<'_> {
    /// Gives a value for each goal, or `None` where nothing measures it.
    pub fn read(&self, goals: &Goals) -> Vec<Option<f64>> {
        let mut bound = vec![Vec::new(); goals.all.len()];
        for span in &self.spans {
            span.goals.iter().for_each(|&goal| bound[goal].push(span));
        }
        goals
            .all
            .iter()
            .zip(bound)
            .map(|(goal, spans)| self.metric(goal.metric(), &spans))
            .collect()
    }

    fn metric(&self, metric: Metric, spans: &[&Span]) -> Option<f64> {
        let most = |of: fn(&Span) -> f64| spans.iter().map(|span| of(span)).reduce(f64::max);
        let sum = |of: fn(&Span) -> f64| spans.iter().map(|span| of(span)).reduce(|a, b| a + b);
        match metric {
            Metric::Freshness => Some(self.waited + self.seconds),
            Metric::Cycle => self.cycle,
            Metric::Mttr => most(|span| span.seconds),
            Metric::ToleratedFailures => spans.iter().map(|it| it.restarts).min().map(f64::from),
            Metric::FailureProbability => sum(|span| span.risk).map(|risk| risk.min(1.0)),
            Metric::ExecutionWindow => {
                let first = spans.iter().map(|span| span.start).reduce(f64::min)?;
                Some(most(|span| span.start + span.seconds)? - first + most(|span| span.setback)?)
            }
            Metric::Memory => peak(spans, |span| span.memory as f64),
            Metric::Cpus => peak(spans, |span| span.cores.into()),
            Metric::Cost => sum(|span| span.core_seconds),
            _ => None,
        }
    }
}

/// The most that is held at one instant.
fn peak(spans: &[&Span], held: fn(&Span) -> f64) -> Option<f64> {
    // A stage that starts as another ends does not overlap it, however their times were rounded.
    const EPSILON: f64 = 1e-6;
    let changes = spans.iter().flat_map(|span| {
        let end = span.start + (span.seconds - EPSILON).max(0.0);
        [(span.start, held(span)), (end, -held(span))]
    });
    let mut changes: Vec<_> = changes.collect();
    changes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let levels = changes.iter().scan(0.0, |level, (_, change)| {
        *level += change;
        Some(*level)
    });
    levels.reduce(f64::max)
}
