//! SQL that finds the facts of each staged key, and carries out the edits that
//! [`History`](lockstep_warehouse::History) gives for them.
//!
//! The server finds the facts, since only it knows which values are equal in the table's own types.
//! In the SQL, `s` is a staged row, `t` the stored version that it is about, and `f` their facts.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_plan::{Counts, Error, Result};

use crate::archive::{KIND, OP, Op};
use crate::casts::StagedColumn;
use crate::changes::same_key;
use crate::load::{LoadColumn, PreparedLoad, SuppliedColumn};
use crate::repair;
use crate::retype::converted;
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::{literal, names, names_of, quoted};
use lockstep_warehouse::history::{ChangeKind, Edit, Fact, Facts, Role, Value};
use lockstep_warehouse::{DELETED_AT, VALID_FROM, VALID_TO};

const GONE: &str = "s._lockstep_gone";
const PRESENT: &str = "t._lockstep_place is not null";

pub fn instant(at: DateTime<Utc>) -> String {
    format!("{}::timestamptz", literal(&at.to_rfc3339()))
}

pub fn kind_word(kind: ChangeKind) -> &'static str {
    ["insert", "update", "delete"][kind as usize]
}

/// A condition on `f`, from whether it is to hold for each of [`Facts::all`].
fn facts_among(chosen: impl Iterator<Item = bool>) -> String {
    format!("get_bit(B'{}', f.facts) = 1", chosen.map(u8::from).format(""))
}

pub struct EditQuery<'a> {
    pub load: &'a PreparedLoad,
    /// The table has been given its new columns and types.
    pub reshaped: bool,
}

impl EditQuery<'_> {
    fn has_exact_key(&self) -> bool {
        self.load.supplied().all(|(field, it)| !it.is_key || StagedColumn(field, it).is_exact())
    }

    /// Whether the diff's counts need no second look.
    fn is_exact(&self) -> bool {
        let compared =
            |(_, it): &(&LoadColumn, &SuppliedColumn)| it.compared && self.load.counts.updated > 0;
        let mut others = self.load.supplied().filter(compared);
        self.has_exact_key() && others.all(|(field, it)| StagedColumn(field, it).is_exact())
    }

    /// One of Lockstep's own columns, as the table spells it.
    fn quoted(&self, name: &str) -> String {
        quoted(self.load.field(name).map_or(name, |field| &field.column.name))
    }

    fn own(&self, name: &str) -> String {
        format!("t.{}", self.quoted(name))
    }

    /// Staged rows in the table's types.
    fn parsed(&self) -> String {
        let values = self.load.supplied().map(|(field, it)| {
            format!("{} as {}", StagedColumn(field, it).value(), quoted(&field.column.name))
        });
        let (values, staged) = (values.format(", "), self.load.staged());
        format!(
            "(select gone as _lockstep_gone, changed as _lockstep_changed, {values} from {staged} raw)"
        )
    }

    /// A key that was only spelled differently is staged as a delete and an insert. The delete goes.
    fn incoming(&self) -> String {
        let (parsed, same) = (self.parsed(), same_key(&self.load.key(), "s", "kept"));
        if self.has_exact_key() {
            return parsed;
        }
        format!(
            "(select * from {parsed} s where not {GONE} union all select * from {parsed} s where {GONE}
                and not exists (select from {parsed} kept where not kept._lockstep_gone and {same}))"
        )
    }

    /// All rows, in the types that the load leaves them in.
    fn stored(&self) -> String {
        let value = |field: &LoadColumn| {
            let name = quoted(&field.column.name);
            match (&field.stored, field.role, self.load.history_starts) {
                _ if self.reshaped && self.load.exists => name,
                (Some(stored), ..) => converted(&name, stored, &field.column),
                (None, Role::ValidFrom, Some(start)) => instant(start),
                (None, ..) => format!("null::{}", field.column.limited),
            }
        };
        let values = self
            .load
            .fields
            .iter()
            .map(|it| format!("{} as {}", value(it), quoted(&it.column.name)));
        let values = values.format(", ");
        if !self.load.exists {
            return format!("(select null::tid as _lockstep_place, {values} where false)");
        }
        match self.load.converted.as_ref().filter(|_| !self.reshaped) {
            Some(it) => {
                format!("(select '(0,1)'::tid as _lockstep_place, {values} from {} c)", it.rows)
            }
            None => format!("(select ctid as _lockstep_place, {values} from {})", self.load.only()),
        }
    }

    /// The current rows among them.
    fn live(&self) -> String {
        let all = self.stored();
        if !self.load.layout.versioned {
            return all;
        }
        format!("(select * from {all} t where {} is null)", self.own(VALID_TO))
    }

    /// `None` for a column that is not compared.
    fn changed(&self, field: &LoadColumn) -> Option<String> {
        let supplied = field.supplied.as_ref().filter(|it| it.compared)?;
        let name = quoted(&field.column.name);
        let differs = field.column.differs(&format!("t.{name}"), &format!("s.{name}"));
        // The diff's bit is what knows about a tolerance.
        Some(format!(
            "({differs} and coalesce(get_bit(s._lockstep_changed, {}), 1) = 1)",
            supplied.at
        ))
    }

    /// Whether the rows differ in any of the chosen columns that are compared.
    fn any_changed(&self, chosen: impl Fn(usize) -> bool) -> String {
        let columns = self.load.fields.iter().enumerate().filter(|(at, _)| chosen(*at));
        let changed = columns.filter_map(|(_, field)| self.changed(field));
        let any = changed.chain(["false".to_owned()]).join(" or ");
        format!("{PRESENT} and not {GONE} and ({any})")
    }

    fn is_soft_deleted(&self) -> String {
        match self.load.layout.soft_deletes {
            true => format!("{} is not null", self.own(DELETED_AT)),
            false => "false".to_owned(),
        }
    }

    fn holds(&self, fact: Fact) -> String {
        let load = self.load;
        match fact {
            Fact::Stored => PRESENT.to_owned(),
            Fact::Incoming => format!("not {GONE}"),
            Fact::SoftDeleted => self.is_soft_deleted(),
            Fact::Differs => self.any_changed(|_| true),
            Fact::TrackedDiffers => self.any_changed(|at| load.history.is_tracked(at)),
            Fact::StartsNow if load.layout.versioned => {
                format!("{} is not distinct from {}", self.own(VALID_FROM), instant(load.as_of))
            }
            Fact::StartsNow => "false".to_owned(),
        }
    }

    /// Each staged row with its stored version and their facts.
    fn joined(&self) -> String {
        let facts = Fact::ALL
            .map(|it| format!("case when {} then {} else 0 end", self.holds(it), it.bit()));
        format!(
            "{} s left join {} t on {} cross join lateral (select {} as facts offset 0) f",
            self.incoming(),
            self.live(),
            same_key(&self.load.key(), "s", "t"),
            facts.join(" + "),
        )
    }

    /// What the change counts as, or NULL if it is none.
    fn kind(&self) -> String {
        let kinds =
            Facts::all().map(|it| self.load.history.decide(it).map(|(kind, _)| kind)).collect_vec();
        let cases = ChangeKind::ALL.map(|kind| {
            format!(
                "when {} then '{}'",
                facts_among(kinds.iter().map(|it| *it == Some(kind))),
                kind_word(kind)
            )
        });
        format!("case {} end", cases.join(" "))
    }

    pub fn counts(&self, connection: &Connection) -> Result<Counts> {
        if self.load.repair.is_some() {
            return Ok(self.load.counts);
        }
        if !self.has_exact_key() {
            self.check_duplicates(connection)?;
        }
        if self.is_exact() {
            return Ok(self.load.counts);
        }
        let found =
            tally(connection, &self.kind(), &self.joined(), ChangeKind::ALL.map(kind_word))?;
        let ([inserted, updated, deleted], diff) = (found, self.load.counts);
        let rows = diff.inserted + diff.updated + diff.unchanged;
        Ok(Counts {
            inserted,
            updated,
            deleted,
            unchanged: rows.saturating_sub(inserted + updated),
        })
    }

    /// Two spellings of one key: both staged, or one staged and the other stored already.
    fn check_duplicates(&self, connection: &Connection) -> Result<()> {
        let (key, parsed) = (self.load.key(), self.parsed());
        let columns = names_of("s", key.iter().map(|(name, _)| name));
        let mut search = format!(
            "select {columns} from {parsed} s where not {GONE} group by {columns} having count(*) > 1"
        );
        if !self.load.partial {
            search += &format!(
                " union all select {columns} from {parsed} s join {} t on {}
                  where not {GONE} and s._lockstep_changed is null and not ({})
                    and not exists (select from {parsed} d where d._lockstep_gone and {})",
                self.live(),
                same_key(&key, "s", "t"),
                self.is_soft_deleted(),
                same_key(&key, "s", "d"),
            );
        }
        let Some(row) = connection.rows(&format!("{search} limit 1"))?.pop() else { return Ok(()) };
        let key = crate::changes::describe(key.iter().map(|(name, _)| name), row);
        Err(Error::input(format!("duplicate key {key}: the snapshot spells it in two ways"))
            .hint("remove one of the rows from the export"))
    }

    fn value(&self, field: &LoadColumn, value: Value) -> String {
        let name = quoted(&field.column.name);
        match value {
            Value::Incoming => format!("s.{name}"),
            Value::Stored => format!("t.{name}"),
            Value::Replaced(source) => {
                let source = &self.load.fields[source];
                let old = converted(
                    &format!("t.{}", quoted(&source.column.name)),
                    &source.column,
                    &field.column,
                );
                let changed = self.changed(source).unwrap_or("false".to_owned());
                format!("case when {changed} then {old} else t.{name} end")
            }
            Value::Instant(at) => instant(at),
            Value::Default if field.is_written => {
                field.column.default.clone().unwrap_or("null".to_owned())
            }
            // The INSERT fills in the other defaults, and the change set numbers its added rows.
            Value::Default | Value::NextKey | Value::Null => "null".to_owned(),
        }
    }

    /// A SELECT of one image, for the keys with the `chosen` facts.
    fn image(&self, op: Op, kind: &str, values: &[Value], chosen: &[bool]) -> String {
        let values = self.load.fields.iter().zip(values);
        let values = values
            .map(|(it, value)| format!("({})::{}", self.value(it, *value), it.column.kept_as()));
        let condition = facts_among(chosen.iter().copied());
        format!("select '{}', {kind}, {} where {condition}", op.word(), values.format(", "))
    }

    /// A SELECT of each image that the rules' edits can leave in the change set.
    fn images(&self) -> Vec<String> {
        let (history, kind) = (&self.load.history, self.kind());
        let stored = vec![Value::Stored; self.load.fields.len()];
        let (mut images, mut replaced) = (Vec::new(), Facts::all().map(|_| false).collect_vec());
        for (edit, chosen) in history.edits() {
            let new = match edit {
                Edit::Remove => {
                    images.push(self.image(Op::Removed, &kind, &stored, &chosen));
                    continue;
                }
                Edit::Insert(values) => {
                    // A key that is stored has its kind in the image of its stored version.
                    let kind = format!("case when not ({PRESENT}) then {kind} end");
                    images.push(self.image(Op::Added, &kind, &values, &chosen));
                    continue;
                }
                Edit::Overwrite(values) => values,
                Edit::Close(end) => history.closed(end),
            };
            images.push(self.image(Op::New, "null", &new, &chosen));
            replaced.iter_mut().zip(chosen).for_each(|(any, chosen)| *any |= chosen);
        }
        images.push(self.image(Op::Old, &kind, &stored, &replaced));
        images
    }

    /// A SELECT of all rows as they will be once the change set is applied.
    pub fn rows_after(&self) -> String {
        let (load, stored) = (self.load, self.stored());
        let cast = |it: &LoadColumn| {
            format!("t.{0}::{1} as {0}", quoted(&it.column.name), it.column.kept_as())
        };
        let columns = load.fields.iter().map(cast).join(", ");
        if load.counts.changed() == 0 {
            return format!("select {columns} from {stored} t");
        }
        let [removed, old, new, added] = Op::ALL.map(Op::word);
        let same_version = match load.layout.versioned {
            true => format!("t.{0} is not distinct from s.{0}", self.quoted(VALID_FROM)),
            false => "true".to_owned(),
        };
        format!(
            "with changes as ({}) select {columns} from {stored} t where not exists (
                select from changes s where {OP} in ('{removed}', '{old}') and {} and {same_version})
             union all select {columns} from changes t where {OP} in ('{new}', '{added}')",
            self.change_set(),
            same_key(&load.key(), "s", "t"),
        )
    }

    /// A SELECT of the change set's rows.
    pub fn change_set(&self) -> String {
        if self.load.repair.is_some() {
            return repair::change_set(self.load, &self.parsed(), &self.stored());
        }
        let added = Op::Added.word();
        let key = names_of("r", self.load.key().iter().map(|(name, _)| name));
        let numbered = self.load.fields.iter().map(|field| {
            let name = quoted(&field.column.name);
            match field.role {
                Role::SurrogateKey => format!(
                    "case when {OP} = '{added}'
                        then {} - 1 + row_number() over (partition by {OP} order by {key})
                        else r.{name} end::{} as {name}",
                    self.load.next_surrogate,
                    field.column.kept_as(),
                ),
                _ => format!("r.{name}"),
            }
        });
        format!(
            "select {OP}, {KIND}, {} from {} cross join lateral ({}) r({OP}, {KIND}, {})",
            numbered.format(", "),
            self.joined(),
            self.images().join(" union all "),
            names(self.load.fields.iter().map(|field| &field.column.name)),
        )
    }
}

/// How many of `rows` have each of `words` in `column`.
pub fn tally<const N: usize>(
    connection: &Connection,
    column: &str,
    rows: &str,
    words: [&str; N],
) -> Result<[u64; N]> {
    let found = connection.rows(&format!("select {column}, count(*) from {rows} group by 1"))?;
    Ok(words.map(|word| {
        let row = found.iter().find(|row| row[0].as_deref() == Some(word));
        row.and_then(|row| row[1].as_ref()?.parse().ok()).unwrap_or(0)
    }))
}
