//! Loads one key's nights again, from the repaired one on.
//!
//! A night held the version that is stored for its time. Only a few nights can change anything: the
//! next one, those on which a stored version starts or ends, and those whose columns or `where`
//! differ from the night before.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Schema;
use itertools::Itertools;
use lockstep_plan::NameIndex;

use super::key_rows::{Cell, KeyRows, OPEN, Version};
use crate::backend::CompileCondition;
use crate::history::{Edit, Fact, Facts, History, Role, Value};
use crate::repair_plan::{LaterNight, Repair};
use crate::reshape::untracked;
use crate::target::Target;

/// The rules of history for snapshots that have certain columns.
pub struct ColumnRules {
    pub history: History,
    /// The edits for each of [`Facts::all`].
    edits: Vec<Vec<Edit>>,
    compared: Vec<usize>,
}

impl ColumnRules {
    fn new(
        target: &Target,
        repair: &Repair,
        schema: &Schema,
        supplied: &[String],
        backfilled: &[String],
    ) -> Self {
        let columns = schema.fields().iter().map(|it| (it.name().as_str(), false)).collect_vec();
        let (layout, tracking) =
            (&target.layout, untracked(&target.apply.history, supplied, backfilled));
        let history = History::new(layout, &tracking, supplied, &columns, target.as_of);
        let left_out = NameIndex::new(layout.key.iter().chain(&repair.ignore));
        let is_compared = |at: &usize| {
            matches!(history.role(*at), Role::Supplied { .. }) && !left_out.contains(columns[*at].0)
        };
        let edits = |facts| history.decide(facts).map(|(_, edits)| edits).unwrap_or_default();
        Self {
            edits: Facts::all().map(edits).collect(),
            compared: (0..columns.len()).filter(is_compared).collect(),
            history,
        }
    }
}

struct Night {
    time: i64,
    rules: Arc<ColumnRules>,
    covers: Option<String>,
    leaves_others: bool,
}

/// What is the same for every key of a repair.
pub struct Nights {
    /// The repaired night, and then the later ones that matter.
    nights: Vec<Night>,
    /// The rules for a snapshot with every column that any load had.
    pub all: ColumnRules,
    after_next: i64,
    versioned: bool,
}

impl Nights {
    pub fn new(target: &Target, repair: &Repair, schema: &Schema) -> Self {
        let rules = |supplied: &[String], backfilled: &[String]| {
            ColumnRules::new(target, repair, schema, supplied, backfilled)
        };
        let (time, covers) = (target.as_of.timestamp_micros(), target.apply.covers.clone());
        let mut nights = vec![Night {
            time,
            rules: rules(&target.supplied, &[]).into(),
            covers,
            leaves_others: true,
        }];
        for alike in repair.later.chunk_by(LaterNight::has_columns_of) {
            let rules = Arc::new(rules(&alike[0].columns, &alike[0].backfilled));
            nights.extend(alike.iter().map(|night| Night {
                time: night.as_of.timestamp_micros(),
                rules: rules.clone(),
                covers: night.covers.clone(),
                leaves_others: night.leaves_others,
            }));
        }
        Self {
            nights,
            all: rules(&[&repair.loaded_columns[..], &target.supplied].concat(), &[]),
            after_next: repair.after_next.map_or(OPEN, |time| time.timestamp_micros()),
            versioned: target.layout.versioned,
        }
    }
}

/// What the repaired night holds for a key.
#[derive(Clone, Copy, PartialEq)]
pub enum Tonight {
    Row(usize),
    NoRow,
    /// The night is taken out.
    NotLoaded,
}

pub struct Replay<'a> {
    nights: &'a Nights,
    rows: &'a KeyRows,
    /// For each night, the rows that its `where` covers. `None` stands for all.
    covered: Vec<Option<BooleanBuffer>>,
    /// The rows that have been pointed at other versions of another table.
    repointed: &'a BooleanBuffer,
}

/// A key's versions so far.
struct Timeline {
    closed: Vec<Version>,
    current: Option<Version>,
}

impl<'a> Replay<'a> {
    pub fn new(
        nights: &'a Nights,
        rows: &'a KeyRows,
        repointed: &'a BooleanBuffer,
        compile: CompileCondition,
    ) -> Self {
        // An old condition may name a column that has changed since. Newer rows then stay.
        let covered = |night: &Night| {
            let covers = compile(night.covers.as_ref()?, rows.batch().schema_ref()).ok()?;
            let covered = covers(rows.batch()).ok()?;
            Some(covered.iter().map(|row| row == Some(true)).collect())
        };
        Self { nights, rows, covered: nights.nights.iter().map(covered).collect(), repointed }
    }

    /// Whether the repaired night's `where` covers a version.
    pub fn is_covered_tonight(&self, version: &Version) -> bool {
        self.covers(0, version)
    }

    fn covers(&self, night: usize, version: &Version) -> bool {
        self.covered[night].as_ref().is_none_or(|covered| covered.value(version.row))
    }

    /// Whether one version could go on as the other.
    pub fn is_one_version(&self, a: &Version, b: &Version) -> bool {
        let ColumnRules { history, compared, .. } = &self.nights.all;
        let mut tracked = compared.iter().filter(|at| history.is_tracked(**at));
        a.deleted_at.is_some() == b.deleted_at.is_some()
            && !tracked.any(|&at| self.rows.differs(a.cells[at], b.cells[at]))
    }

    /// The versions that take the place of the `stored` ones. Both are in the order of time.
    pub fn run(&self, stored: &[Version], tonight: Tonight) -> Vec<Version> {
        let (nights, now) = (&self.nights.nights, self.nights.nights[0].time);
        let mut closed = stored.iter().filter(|it| it.from < now).cloned().collect_vec();
        let current = closed.pop_if(|it| it.to >= now).map(|it| Version { to: OPEN, ..it });
        if !self.nights.versioned {
            // The time before a soft delete is no row of its own.
            closed.clear();
        }
        let mut timeline = Timeline { closed, current };
        match tonight {
            Tonight::Row(row) => self.load(&mut timeline, 0, now, Some(row), false),
            Tonight::NoRow => self.lack(&mut timeline, 0, now, None),
            Tonight::NotLoaded => {}
        }
        let bounds = stored.iter().flat_map(|it| [it.from, it.to]);
        let times = bounds.merge(nights.iter().map(|night| night.time));
        for time in times.filter(|time| (now + 1..OPEN).contains(time)).dedup() {
            let night = nights.partition_point(|night| night.time <= time) - 1;
            let started = &stored[..stored.partition_point(|it| it.from <= time)];
            self.repeat(&mut timeline, night, time, started, tonight);
        }
        timeline.closed.into_iter().chain(timeline.current).collect()
    }

    /// Loads a later night as the stored versions that have `started` by then tell it.
    fn repeat(
        &self,
        timeline: &mut Timeline,
        night: usize,
        time: i64,
        started: &[Version],
        tonight: Tonight,
    ) {
        let Some((version, earlier)) = started.split_last().filter(|(it, _)| it.is_live_at(time))
        else {
            let ended = started.iter().rev().take(2).find(|it| it.to == time);
            return self.lack(timeline, night, time, ended);
        };
        let is_start = version.from == time;
        let has_written = is_start && self.nights.versioned;
        if self.nights.nights[night].leaves_others && !has_written && !self.covers(night, version) {
            // Nothing shows that the night held this key.
            self.lack(timeline, night, time, None);
            return self.keep_overwritten(timeline, version);
        }
        let before = earlier.last().filter(|it| it.to == version.from);
        // Other settings than today's may have opened the version.
        let opens = is_start
            && before.is_some_and(|before| {
                let is_repointed = |it: &Version| self.repointed.value(it.row);
                self.is_one_version(before, version)
                    && !is_repointed(before)
                    && !is_repointed(version)
            });
        let is_last_night = tonight != Tonight::NotLoaded
            && self.nights.nights.get(1).is_some_and(|it| it.time == time && it.covers.is_none())
            && version.to == self.nights.after_next;
        let last = timeline.current.as_ref().filter(|_| is_last_night).map(|it| it.cells.clone());
        self.load(timeline, night, time, Some(version.row), opens);

        // Some stored values do not follow from the version before, and no replay would find them.
        let Some(current) = &mut timeline.current else { return };
        let (all, tonights) = (&self.nights.all.history, &self.nights.nights[night].rules.history);
        for (at, &cell) in version.cells.iter().enumerate() {
            let follows_from = |source: Option<usize>| {
                let inherited = before.map_or(self.rows.null(at), |before| {
                    self.previous(before, version.row, source, at)
                });
                self.rows.is_same(inherited, cell)
            };
            let is_replayed = match (all.role(at), tonights.role(at)) {
                (Role::Carried, _) => false,
                (_, Role::Carried) => !is_start || follows_from(None),
                (Role::Previous(Some(source)), _) => {
                    let differs =
                        |last: &Vec<Cell>| self.rows.differs(last[source], version.cells[source]);
                    (is_last_night && last.as_ref().is_none_or(differs))
                        || (self.nights.versioned
                            && (all.is_tracked(source) || follows_from(Some(source))))
                }
                _ => true,
            };
            if !is_replayed {
                current.cells[at] = cell;
            }
        }
    }

    /// A column without history may have got its stored value on any night of its version.
    fn keep_overwritten(&self, timeline: &mut Timeline, stored: &Version) {
        let ColumnRules { history, compared, .. } = &self.nights.all;
        let is_of_tonight = stored.from == self.nights.nights[0].time;
        let may_be_newer = self.nights.versioned && !is_of_tonight;
        if let Some(current) = timeline.current.as_mut().filter(|_| may_be_newer) {
            for &at in compared.iter().filter(|at| !history.is_tracked(**at)) {
                current.cells[at] = stored.cells[at];
            }
        }
    }

    /// Loads a night that lacks the key. It is known to have covered the version that it `ended`.
    fn lack(&self, timeline: &mut Timeline, night: usize, time: i64, ended: Option<&Version>) {
        let is_covered =
            |it: &Version| self.covers(night, it) || ended.is_some_and(|ended| ended.row == it.row);
        if timeline.current.as_ref().is_some_and(is_covered) {
            self.load(timeline, night, time, None, false);
        }
    }

    /// The value that `column`, which keeps the previous value of `source`, has once `row` is loaded.
    fn previous(&self, old: &Version, row: usize, source: Option<usize>, column: usize) -> Cell {
        let has_changed = |&source: &usize| {
            self.nights.all.compared.contains(&source)
                && self.rows.differs(old.cells[source], KeyRows::cell(row, source))
        };
        old.cells[source.filter(has_changed).unwrap_or(column)]
    }

    /// Finds the facts of the key, and carries out the edits that the rules give for them.
    fn load(
        &self,
        timeline: &mut Timeline,
        night: usize,
        time: i64,
        row: Option<usize>,
        opens: bool,
    ) {
        let ColumnRules { history, edits, compared } = &*self.nights.nights[night].rules;
        let old = timeline.current.clone();
        let differs = |at: usize| {
            let both = old.as_ref().zip(row);
            both.is_some_and(|(old, row)| self.rows.differs(old.cells[at], KeyRows::cell(row, at)))
        };
        let holds = |fact: &Fact| match fact {
            Fact::Stored => old.is_some(),
            Fact::Incoming => row.is_some(),
            Fact::SoftDeleted => old.as_ref().is_some_and(|old| old.deleted_at.is_some()),
            Fact::Differs => opens || compared.iter().any(|&at| differs(at)),
            Fact::TrackedDiffers => {
                opens || compared.iter().any(|&at| history.is_tracked(at) && differs(at))
            }
            Fact::StartsNow => false,
        };
        let facts: u8 = Fact::ALL.iter().filter(|it| holds(it)).map(|fact| fact.bit()).sum();
        let version = |values: &[Value], from| {
            let cell = |(at, value): (usize, &Value)| match (*value, &old, row) {
                (Value::Incoming, _, Some(row)) => KeyRows::cell(row, at),
                (Value::Stored, Some(old), _) => old.cells[at],
                (Value::Replaced(source), Some(old), Some(row)) => {
                    self.previous(old, row, Some(source), at)
                }
                _ => self.rows.null(at),
            };
            Version {
                cells: values.iter().enumerate().map(cell).collect(),
                row: row.or(old.as_ref().map(|old| old.row)).unwrap_or_default(),
                from,
                to: OPEN,
                deleted_at: row.is_none().then_some(time),
                surrogate: None,
            }
        };
        for edit in &edits[usize::from(facts)] {
            let current = timeline.current.take();
            match edit {
                Edit::Remove => {}
                Edit::Close(_) => {
                    timeline.closed.extend(current.map(|it| Version { to: time, ..it }));
                }
                Edit::Overwrite(values) => {
                    timeline.current = current.map(|it| version(values, it.from));
                }
                Edit::Insert(values) => timeline.current = Some(version(values, time)),
            }
        }
        if let Some((current, row)) = timeline.current.as_mut().zip(row) {
            current.row = row;
        }
    }
}
