//! A leader, a store, workers and clients, joined by a network that loses, delays and repeats.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use lockstep_coordinator::scheduler::{
    Action, Detail, Event, Refusal, RunRequest, Scheduler, SchedulerSettings, StateRecords, Time,
};
use lockstep_plan::{Assignment, Error, Progress, Work};
use lockstep_proto::session::{AttemptId, Heartbeat, Order, Report, Secrets, WorkerInfo};
use lockstep_proto::v1::RunState;

use super::Tally;
use super::checks::{self, CYCLE_SECONDS, History, PASSWORD};
use super::warehouse::Warehouses;
use crate::fixtures::{self, BUILD, MIB};

const TICK: Duration = Duration::from_millis(200);
const TICKS_OF_FAULTS: u32 = 100;
const TICKS_TO_END: u32 = 3000;

struct Worker {
    info: WorkerInfo,
    frozen_until: u32,
    draining: bool,
    seen: BTreeSet<AttemptId>,
    held: BTreeMap<AttemptId, Report>,
}

struct Client {
    request: RunRequest,
    submits_at: u32,
    cancels: bool,
    /// Sends its passwords again when they are asked for.
    stays: bool,
    run: Option<String>,
}

enum Message {
    ToLeader(Event),
    ToWorker(String, Order),
    /// Not a message but the moment at which an attempt takes effect, whoever still waits for it.
    Effect(String, Box<Assignment>),
}

#[derive(Default)]
struct World {
    random: Rng,
    /// Scales every fault's chance; zero once the world has healed.
    unrest: f64,
    tick: u32,
    names: u32,
    build: String,
    records: StateRecords,
    leader: Option<Scheduler>,
    workers: BTreeMap<String, Worker>,
    clients: Vec<Client>,
    /// Registered during the time of faults, and removed after it.
    scheduled: Option<RunRequest>,
    network: Vec<(u32, Message)>,
    warehouses: Warehouses,
    history: History,
    tally: Tally,
}

pub fn simulate(seed: u64) -> Tally {
    let mut random = Rng::with_seed(seed);
    let unrest = [0.0, 0.3, 1.0, 2.0][random.usize(..4)];
    let mut world = World { random, unrest, build: BUILD.to_owned(), ..World::default() };
    (0..world.random.usize(1..5)).for_each(|_| world.add_client());
    if world.random.bool() {
        let mut request = fixtures::request("scheduled", "/two", &[("a", &[])]);
        request.plan.about.objectives =
            fixtures::objectives(&[&format!("cycle = {CYCLE_SECONDS}s")]);
        world.scheduled = Some(request);
    }
    let mut calm_ticks = 0;
    while calm_ticks < 3 || !world.network.iter().all(|(_, it)| matches!(it, Message::ToLeader(_)))
    {
        world.advance();
        assert!(world.tick < TICKS_TO_END, "a run never ends");
        calm_ticks = if world.all_ended() { calm_ticks + 1 } else { 0 };
    }
    world.check_the_end(unrest == 0.0);
    world.tally
}

impl World {
    fn happens(&mut self, chance: f64, what: &'static str) -> bool {
        let happens = self.random.f64() < chance * self.unrest;
        if happens {
            self.note(what);
        }
        happens
    }

    fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn name(&mut self, kind: &str) -> String {
        self.names += 1;
        format!("{kind}{}", self.names)
    }

    fn now(&self) -> Time {
        Time::default() + TICK * self.tick
    }

    fn add_client(&mut self) {
        let tables: &[(&str, &[&str])] =
            &[("a", &["b"]), ("big", &["a"]), ("b", &["a"]), ("bad", &[])];
        let count = [1, 1, 2, 2, 3, 3, 4][self.random.usize(..7)];
        let (id, warehouse) = (self.name("request"), ["/one", "/two"][self.random.usize(..2)]);
        let mut request = fixtures::request(&id, warehouse, &tables[..count]);
        request.action = [Action::Undo, Action::Explain]
            .get(self.random.usize(..8))
            .copied()
            .unwrap_or(Action::Load);
        request.dry_run = request.action == Action::Explain || self.random.u8(..10) == 0;
        request.had_passwords = self.random.u8(..5) == 0;
        let objectives = ["failure_probability <= 1e-40", "cpus <= 1", "memory <= 80MiB"];
        let objectives =
            self.random.choose_multiple(objectives, 3).split_off(self.random.usize(..=3));
        request.plan.about.objectives = fixtures::objectives(&objectives);
        let (cancels, stays) = (self.random.u8(..4) == 0, self.random.bool());
        self.clients.push(Client {
            request,
            submits_at: self.random.u32(..40),
            cancels,
            stays,
            run: None,
        });
    }

    fn advance(&mut self) {
        self.tick += 1;
        if self.tick == TICKS_OF_FAULTS {
            self.unrest = 0.0;
        }
        self.disturb();
        if self.leader.is_none() && self.random.u8(..4) == 0 {
            let settings = SchedulerSettings {
                worker_lease: TICK * 12,
                ..SchedulerSettings::new(&self.build)
            };
            self.leader = Some(Scheduler::restore(settings, &self.records, self.now()).unwrap());
        }
        self.run_workers();
        (0..self.clients.len()).for_each(|client| self.run_client(client));
        self.keep_schedule();
        let mut due: Vec<_> = self.network.extract_if(.., |(at, _)| *at <= self.tick).collect();
        self.random.shuffle(&mut due);
        for (_, message) in due {
            match message {
                Message::ToLeader(event) => drop(self.step(event)),
                Message::ToWorker(worker, order) => self.obey(&worker, order),
                Message::Effect(worker, assignment) => self.perform(&worker, &assignment),
            }
        }
        self.step(Event::Tick);
        self.leader.iter().for_each(checks::memory_is_never_promised_twice);
    }

    fn disturb(&mut self) {
        if self.happens(0.002, "upgrade") {
            (self.build, self.leader) = (self.name("build"), None);
        }
        if self.happens(0.02, "leader crashed") {
            self.leader = None;
        }
        if self.happens(0.02, "a stranger committed") {
            self.warehouses.ledgers.entry("/one".to_owned()).or_default().push(None);
        }
        let Some(victim) = self.random.choice(self.workers.keys()).cloned() else { return };
        if self.happens(0.02, "worker killed") {
            self.workers.remove(&victim);
            self.send(|| Message::ToLeader(Event::Detached { worker: victim.clone() }));
        } else if self.happens(0.02, "worker frozen") {
            self.workers.get_mut(&victim).unwrap().frozen_until = self.tick + self.random.u32(..40);
        } else if self.happens(0.01, "worker drained") {
            self.workers.get_mut(&victim).unwrap().draining = true;
        }
    }

    fn send(&mut self, message: impl Fn() -> Message) {
        for _ in 0..=u8::from(self.happens(0.05, "message repeated")) {
            let delay = if self.happens(0.05, "message late") { self.random.u32(..50) } else { 0 };
            if !self.happens(0.03, "message lost") {
                self.network.push((self.tick + delay, message()));
            }
        }
    }

    /// As the real leader does: decide, persist, and act only if that is known to have worked.
    fn step(&mut self, event: Event) -> Option<Result<String, Refusal>> {
        let now = self.now();
        let mut decision = self.leader.as_mut()?.step(event, now);
        let writes = decision.writes.len();
        if writes > 0 && self.happens(0.03, "write timed out, and landed") {
            self.leader = None;
        } else if writes > 0 && self.happens(0.03, "write cut short") {
            decision.writes.truncate(self.random.usize(..writes));
            self.leader = None;
        }
        fixtures::apply(&mut self.records, decision.writes);
        self.leader.as_ref()?;
        for (worker, order) in decision.orders {
            if let Order::Start(start) = &order {
                let mut requests =
                    self.clients.iter().map(|client| &client.request).chain(&self.scheduled);
                let request =
                    requests.find(|it| it.plan.name == start.assignment.run.plan).unwrap();
                checks::a_stage_gets_all_it_needs(start, request);
                self.history.attempts_never_repeat(start);
                assert!(self.workers.get(&worker).is_none_or(|it| it.info.build == self.build));
            }
            self.send(|| Message::ToWorker(worker.clone(), order.clone()));
        }
        decision.answer
    }

    fn run_workers(&mut self) {
        let useful = self.workers.values().filter(|it| it.info.build == self.build && !it.draining);
        if useful.count() < 3 && self.random.u8(..10) == 0 {
            let (cores, memory) = (self.random.u32(1..3), self.random.u64(100..900) * MIB);
            let id = self.name("worker");
            let info =
                WorkerInfo { build: self.build.clone(), ..fixtures::worker(&id, cores, memory) };
            let (frozen_until, draining, seen, held) = Default::default();
            self.workers.insert(id, Worker { info, frozen_until, draining, seen, held });
        }
        let awake = self.workers.values().filter(|worker| worker.frozen_until <= self.tick);
        let heartbeats = awake.map(|it| Heartbeat {
            worker: it.info.clone(),
            draining: it.draining,
            attempts: it.held.clone(),
        });
        for heartbeat in heartbeats.collect::<Vec<_>>() {
            self.send(|| Message::ToLeader(Event::Heartbeat(heartbeat.clone())));
        }
    }

    fn obey(&mut self, id: &str, order: Order) {
        let Some(worker) = self.workers.get_mut(id) else { return };
        match order {
            order if worker.frozen_until > self.tick => {
                self.network.push((worker.frozen_until, Message::ToWorker(id.to_owned(), order)));
            }
            Order::Start(start) if worker.seen.insert(AttemptId::of(&start.assignment)) => {
                let running = Report::Running(Progress::default());
                worker.held.insert(AttemptId::of(&start.assignment), running);
                let longest = if self.happens(0.1, "slow stage") { 40 } else { 4 };
                let effect = Message::Effect(id.to_owned(), Box::new(start.assignment));
                self.network.push((self.tick + self.random.u32(..longest), effect));
            }
            Order::Start(_) => {}
            Order::Forget(attempt) => drop(worker.held.remove(&attempt)),
            Order::Release => drop(self.workers.remove(id)),
        }
    }

    fn perform(&mut self, worker: &str, assignment: &Assignment) {
        let mut outcome = Err(Error::retry("the connection was reset"));
        if !self.happens(0.05, "stage failed") {
            let performed = self.warehouses.perform(assignment);
            if !self.happens(0.05, "stage failed after its effect") {
                outcome = performed;
            }
        }
        let worker = self.workers.get_mut(worker);
        match worker.and_then(|worker| worker.held.get_mut(&AttemptId::of(assignment))) {
            Some(report) => *report = Report::Ended(outcome),
            None if matches!(assignment.work, Work::Commit { .. }) => self.note("zombie commit"),
            None => {}
        }
    }

    fn run_client(&mut self, index: usize) {
        let (id, client) = (self.name("run"), &self.clients[index]);
        let Some(leader) = self.leader.as_ref().filter(|_| client.submits_at <= self.tick) else {
            return;
        };
        // An acknowledged run is never lost.
        let run = client.run.as_ref().map(|run| leader.run(run, Detail::Brief).unwrap());
        run.iter().for_each(|run| self.history.an_end_is_final(run));
        if run.as_ref().is_none_or(|run| run.needs_passwords && client.stays) {
            let passwords = client.request.had_passwords.then(|| ("/in".into(), PASSWORD.into()));
            let secrets = Secrets(passwords.into_iter().collect());
            let event = Event::Submit { id, request: Box::new(client.request.clone()), secrets };
            self.send(|| Message::ToLeader(event.clone()));
            if let Some(answer) = self.step(event) {
                let answer = answer.unwrap();
                assert_eq!(*self.clients[index].run.get_or_insert(answer.clone()), answer);
            }
        } else if let Some(run) = run.filter(|_| client.cancels && self.random.u8(..12) == 0) {
            self.step(Event::Cancel { run: run.id });
        }
    }

    fn keep_schedule(&mut self) {
        let Some(request) = self.scheduled.clone() else { return };
        if self.tick >= TICKS_OF_FAULTS {
            self.step(Event::Unregister { plan: request.plan.name });
        } else if self.random.u8(..10) == 0 {
            let (id, secrets) = (self.name("schedule"), Secrets::default());
            self.step(Event::Register { id, request: Box::new(request), secrets });
        }
    }

    fn all_ended(&self) -> bool {
        (self.scheduled.is_none() || self.tick > TICKS_OF_FAULTS)
            && self.clients.iter().all(|client| client.run.is_some())
            && self.leader.as_ref().is_some_and(|leader| leader.gauges().active_runs == 0)
    }

    /// Looks through a new leader's eyes, so that it checks what is stored.
    fn check_the_end(&mut self, was_calm: bool) {
        checks::no_password_is_stored(&self.records);
        let leader =
            Scheduler::restore(SchedulerSettings::new(&self.build), &self.records, self.now())
                .unwrap();
        let (mut scheduled, submitted): (Vec<_>, Vec<_>) =
            leader.runs(u64::MAX).map(|(_, run)| run).partition(|run| run.scheduled);
        assert_eq!(submitted.len(), self.clients.len());
        scheduled.reverse();
        checks::a_schedule_fires_once_and_never_overlaps(&scheduled);
        for run in &scheduled {
            checks::the_report_matches_the_ledger(run, &self.warehouses);
            self.note("schedule fired");
        }
        for client in std::mem::take(&mut self.clients) {
            let run = leader.run(&client.run.unwrap(), Detail::Full).unwrap();
            assert!(run.state().is_final());
            self.history.an_end_is_final(&run);
            checks::the_report_matches_the_ledger(&run, &self.warehouses);
            let has_bad_data = run.stages.iter().any(|stage| stage.table == "bad");
            let fails = has_bad_data && client.request.action == Action::Load;
            let succeeded = run.state() == RunState::Succeeded;
            assert!(!(fails && succeeded) && (!was_calm || client.cancels || succeeded != fails));

            self.note(run.state().word());
            if run.stages.iter().any(|stage| stage.copy_of.is_some() && stage.attempts > 0) {
                self.note("a copy ran");
            }
            let settled =
                run.ledger_entry.is_some() && run.stages.iter().any(|it| it.kind == "abandon");
            if settled && client.cancels {
                self.note("cancel lost to the commit");
            }
            if self.records.keys().any(|key| key.starts_with(&format!("runs/{}/rounds/2/", run.id)))
            {
                self.note("run started over");
            }
        }
    }
}
