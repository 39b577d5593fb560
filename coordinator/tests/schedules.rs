//! Schedules, on a clock that the test moves.

use std::time::Duration;

use lockstep_coordinator::scheduler::{Event, Refusal, RunRequest, SchedulerSettings, Time};
use lockstep_plan::{Edge, Error, Node, Operator, Origin, Settings, Work};
use lockstep_proto::instant;
use lockstep_proto::v1::{ObjectiveState, Run};

use crate::bench::Bench;
use crate::fixtures::{BUILD, MIB, objectives, request, worker};

fn bench() -> Bench {
    Bench::with(&[worker("a", 2, 4000 * MIB)])
}

fn plan(texts: &[&str]) -> RunRequest {
    let mut request = request("p", "/w", &[("t", &[])]);
    request.plan.about.objectives = objectives(texts);
    request
}

fn cron(text: &str) -> RunRequest {
    let mut request = plan(&[]);
    request.plan.schedule = Some(text.to_owned());
    request
}

impl Bench {
    fn register(&mut self, request: RunRequest) -> Result<String, Refusal> {
        let (id, secrets) = ("s".to_owned(), Default::default());
        self.step(Event::Register { id, request: Box::new(request), secrets }).unwrap()
    }

    /// Each stage takes a tenth of a second.
    fn work_for(&mut self, seconds: u64) {
        for _ in 0..seconds * 10 {
            self.wait(Duration::ZERO);
            if !self.running.is_empty() {
                self.end(None);
            }
        }
    }

    /// Oldest first.
    fn runs(&self) -> Vec<Run> {
        let runs: Vec<_> = self.scheduler.runs(u64::MAX).map(|(_, run)| run).collect();
        runs.into_iter().rev().collect()
    }

    fn next(&self) -> Time {
        instant(self.scheduler.schedules()[0].next_time.unwrap()).unwrap()
    }
}

#[test]
fn a_tighter_freshness_runs_more_often_and_every_run_meets_it() {
    let counts = ["freshness <= 5s", "freshness <= 20s", "cycle = 25s"].map(|objective| {
        let mut bench = bench();
        bench.register(plan(&[objective])).unwrap();
        bench.work_for(60);
        for run in &bench.runs()[1..] {
            assert_eq!(run.objectives[0].state(), ObjectiveState::Met, "{run:?}");
        }
        bench.runs().len()
    });
    assert_eq!(counts, [15, 4, 3]);
}

#[test]
fn a_slow_run_holds_the_next_back_and_missed_firings_become_one() {
    let mut bench = bench();
    bench.register(cron("*/5 * * * * *")).unwrap();
    bench.wait(Duration::from_secs(30));
    assert_eq!(bench.runs().len(), 1);
    bench.fail_over();
    bench.work_for(3);
    assert_eq!(bench.runs().len(), 2);
}

#[test]
fn a_nightly_run_fires_once_on_the_nights_when_clocks_change() {
    for (evening, expected) in [
        ("2031-03-29T20:00:00Z", ["2031-03-30T01:00:00Z", "2031-03-31T00:30:00Z"]),
        ("2031-10-25T20:00:00Z", ["2031-10-26T00:30:00Z", "2031-10-27T01:30:00Z"]),
    ] {
        let mut bench = bench();
        bench.now = evening.parse().unwrap();
        bench.register(cron("30 2 * * * Europe/Paris")).unwrap();
        for time in expected {
            assert_eq!(bench.next(), time.parse::<Time>().unwrap());
            bench.now = bench.next();
            bench.work_for(1);
        }
        assert_eq!(bench.runs().len(), 2);
    }
}

#[test]
fn a_failed_run_is_tried_again_long_before_its_period_is_over() {
    let mut bench = bench();
    bench.register(plan(&["freshness <= 7d"])).unwrap();
    bench.end(Some(Error::input("the export is missing")));
    bench.work_for(60);
    let states = bench.runs().into_iter().map(|run| run.objectives[0].state());
    assert_eq!(states.collect::<Vec<_>>(), [ObjectiveState::Missed, ObjectiveState::Met]);
}

#[test]
fn pushed_events_gather_into_one_run_in_time_even_across_a_failover() {
    let mut request = plan(&["freshness <= 5s"]);
    let columns = Settings::default().with("id", "integer");
    let settings = Settings::default().with("stream", "orders").with("columns", columns);
    request.plan.nodes[0] = Node::new("orders", Operator::activity("events", settings));
    request.plan.edges[0] = Edge::new("orders", "t.diff");
    let mut bench = bench();
    bench.register(request).unwrap();
    bench.work_for(30);
    assert_eq!(bench.runs().len(), 1, "nothing runs while nothing is pushed");

    let pushed = bench.now;
    for _ in 0..2 {
        bench.step(Event::Pushed { warehouse: "/w".into(), stream: "orders".into() });
        bench.fail_over();
        bench.work_for(1);
    }
    bench.work_for(30);
    let [_, run] = &bench.runs()[..] else { panic!("{:?}", bench.runs()) };
    let age = (instant(run.end_time.unwrap()).unwrap() - pushed).as_seconds_f64();
    assert!(age < 5.0 && (run.objectives[0].measured() - age).abs() < 1e-6, "{run:?}");
}

#[test]
fn each_run_extracts_the_range_since_the_last_that_succeeded() {
    let mut request = plan(&["cycle = 10s"]);
    let Operator::Read(read) = &mut request.plan.nodes[0].operator else { panic!() };
    read.origin = Origin::Query { source: "/db".into(), sql: "$range_start".into() };
    let mut bench = bench();
    bench.now = "2031-01-01T12:00:00Z".parse().unwrap();
    bench.register(request).unwrap();
    let mut starts = Vec::new();
    for error in [None, Some(Error::input("down")), None, None] {
        let Work::Inspect { preconditions, .. } = bench.end(error).work else { panic!() };
        starts.push(preconditions.range.map(|range| range.start.to_string()));
        bench.finish_all();
        bench.wait(Duration::from_millis(9900));
    }
    let expected = [None, Some("11:55:00"), Some("11:55:00"), Some("11:55:20")];
    assert_eq!(starts, expected.map(|time| Some(format!("2031-01-01 {} UTC", time?))));
}

#[test]
fn only_a_lasting_coordinator_keeps_schedules_and_never_with_passwords() {
    let secret = RunRequest { had_passwords: true, ..plan(&["cycle = 1h"]) };
    assert_eq!(bench().register(secret.clone()), Err(Refusal::PasswordsInSchedule("p".into())));
    assert_eq!(bench().register(plan(&["mttr <= 1s"])), Err(Refusal::NeverDue("p".into())));

    let mut embedded =
        Bench::new(SchedulerSettings { resume: false, ..SchedulerSettings::new(BUILD) }, &[]);
    embedded.register(secret).unwrap();
    embedded.fail_over();
    assert_eq!(embedded.scheduler.schedules(), []);
}
