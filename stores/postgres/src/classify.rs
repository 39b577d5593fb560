//! Joins staged changes to the live table, and works out which stored rows come and go.
//!
//! The diff only proposes: whether a row has changed is settled here, in the table's own types. The
//! rules of history are those of [`lockstep_warehouse::Editor`]. In the SQL, `s` is a staged row, `t`
//! the key's current row, and `f` the verdict on the two.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use lockstep_plan::{Counts, Error, Result, same_name};

use crate::casts::{Arrival, converted};
use crate::changes::{KIND, OP, Op, same_key};
use crate::load::{Field, Load, Role, Supplied};
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::{literal, names, names_of, quoted};
use lockstep_warehouse::{DELETED_AT, VALID_FROM, VALID_TO};

const GONE: &str = "s._lockstep_gone";
const PRESENT: &str = "t._lockstep_place is not null";

pub(super) fn instant(at: DateTime<Utc>) -> String {
    format!("{}::timestamptz", literal(&at.to_rfc3339()))
}

pub(super) struct Classifier<'a> {
    pub load: &'a Load,
    /// The table has been given its new columns and types.
    pub reshaped: bool,
}

impl Classifier<'_> {
    fn has_exact_key(&self) -> bool {
        self.load.supplied().all(|(field, it)| !it.is_key || Arrival(field, it).is_exact())
    }

    /// Whether the diff's counts need no second look.
    fn is_exact(&self) -> bool {
        let compared = |(_, it): &(&Field, &Supplied)| it.compared && self.load.counts.updated > 0;
        let mut others = self.load.supplied().filter(compared);
        self.has_exact_key() && others.all(|(field, it)| Arrival(field, it).is_exact())
    }

    fn own(&self, name: &str) -> String {
        format!("t.{}", quoted(self.load.field(name).map_or(name, |field| &field.column.name)))
    }

    /// Staged rows in the table's types.
    fn parsed(&self) -> String {
        let values = self.load.supplied().map(|(field, it)| {
            format!("{} as {}", Arrival(field, it).value(), quoted(&field.column.name))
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
        let value = |field: &Field| {
            let name = quoted(&field.column.name);
            match (&field.stored, &field.role, self.load.history_starts) {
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

    fn changed(&self, field: &Field, supplied: &Supplied) -> String {
        let name = quoted(&field.column.name);
        let differs = field.column.differs(&format!("t.{name}"), &format!("s.{name}"));
        // The diff's bit is what knows about a tolerance.
        format!("({differs} and coalesce(get_bit(s._lockstep_changed, {}), 1) = 1)", supplied.at)
    }

    fn any_changed(&self, chosen: impl Fn(&Supplied) -> bool) -> String {
        let columns = self.load.supplied().filter(|(_, it)| chosen(it));
        columns.map(|(field, it)| self.changed(field, it)).chain(["false".to_owned()]).join(" or ")
    }

    fn is_soft_deleted(&self) -> String {
        match self.load.layout.soft_deletes {
            true => format!("{} is not null", self.own(DELETED_AT)),
            false => "false".to_owned(),
        }
    }

    /// `f.kind` is what happens to the key, and `f.opens` whether that closes its version.
    fn joined(&self) -> String {
        let (deleted, differs) = (self.is_soft_deleted(), self.any_changed(|it| it.compared));
        let opens = match self.load.layout.versioned {
            false => "false".to_owned(),
            true => format!(
                "{PRESENT} and {} is distinct from {} and ({GONE} or {deleted} or {})",
                self.own(VALID_FROM),
                instant(self.load.as_of),
                self.any_changed(|it| it.tracked),
            ),
        };
        format!(
            "{} s left join {} t on {} cross join lateral (select
                case when {GONE} then case when {PRESENT} and not ({deleted}) then 'delete' end
                    when not ({PRESENT}) or {deleted} then 'insert'
                    when {differs} then 'update' end as kind,
                {opens} as opens offset 0) f",
            self.incoming(),
            self.live(),
            same_key(&self.load.key(), "s", "t"),
        )
    }

    pub fn counts(&self, connection: &Connection) -> Result<Counts> {
        if !self.has_exact_key() {
            self.check_duplicates(connection)?;
        }
        if self.is_exact() {
            return Ok(self.load.counts);
        }
        let found = tally(connection, "f.kind", &self.joined(), ["insert", "update", "delete"])?;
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
        let key = super::changes::describe(key.iter().map(|(name, _)| name), row);
        Err(Error::input(format!("duplicate key {key}: the snapshot spells it in two ways"))
            .hint("remove one of the rows from the export"))
    }

    /// What a column holds once the change is made, as a new row or in place.
    fn after(&self, field: &Field, is_new: &str) -> String {
        let (name, as_of) = (quoted(&field.column.name), instant(self.load.as_of));
        let stored = format!("t.{name}");
        match &field.role {
            Role::Supplied(_) if self.load.layout.soft_deletes => {
                format!("case when {GONE} then {stored} else s.{name} end")
            }
            Role::Supplied(_) => format!("s.{name}"),
            Role::Previous(of) => {
                let source = self.load.supplied().find(|(it, _)| same_name(&it.column.name, of));
                source.filter(|(_, it)| it.compared).map_or(stored.clone(), |(source, it)| {
                    let old = format!("t.{}", quoted(&source.column.name));
                    let old = converted(&old, &source.column, &field.column);
                    format!(
                        "case when not {GONE} and {} then {old} else {stored} end",
                        self.changed(source, it)
                    )
                })
            }
            Role::ValidFrom => format!("case when {is_new} then {as_of} else {stored} end"),
            Role::DeletedAt => format!("case when {GONE} then {as_of} end"),
            Role::Carried => {
                let default = field.column.default.as_deref().unwrap_or("null");
                format!("case when {PRESENT} then {stored} else {default} end")
            }
            Role::Untouched => format!("case when not ({is_new}) then {stored} end"),
            Role::Surrogate | Role::ValidTo => stored,
        }
    }

    /// A SELECT of all rows as they will be once the change set is applied.
    pub fn outcome(&self) -> String {
        let (load, stored) = (self.load, self.stored());
        let cast =
            |it: &Field| format!("t.{0}::{1} as {0}", quoted(&it.column.name), it.column.kept_as());
        let columns = load.fields.iter().map(cast).join(", ");
        if load.counts.changed() == 0 {
            return format!("select {columns} from {stored} t");
        }
        let [removed, old, new, added] = [Op::Removed, Op::Old, Op::New, Op::Added].map(Op::word);
        let is_current = match load.layout.versioned {
            true => format!("{} is null", self.own(VALID_TO)),
            false => "true".to_owned(),
        };
        format!(
            "with changes as ({}) select {columns} from {stored} t where not exists (
                select from changes s where {OP} in ('{removed}', '{old}') and {} and {is_current})
             union all select {columns} from changes t where {OP} in ('{new}', '{added}')",
            self.change_set(),
            same_key(&load.key(), "s", "t"),
        )
    }

    /// A SELECT of the change set's rows.
    pub fn change_set(&self) -> String {
        let image = |value: &dyn Fn(&Field) -> String| {
            let cast = |it: &Field| format!("({})::{}", value(it), it.column.kept_as());
            self.load.fields.iter().map(cast).join(", ")
        };
        let stored = |field: &Field| format!("t.{}", quoted(&field.column.name));
        let closed = |field: &Field| match field.role {
            Role::ValidTo => instant(self.load.as_of),
            _ => stored(field),
        };
        let ends = if self.load.layout.soft_deletes { "false" } else { GONE };
        let is_new = format!("not ({PRESENT}) or f.opens");
        let [removed, old, new, added] = [Op::Removed, Op::Old, Op::New, Op::Added].map(Op::word);
        let mut images = vec![
            format!(
                "select case when {ends} and not f.opens then '{removed}' else '{old}' end, f.kind, {}
                 where {PRESENT}",
                image(&stored)
            ),
            format!(
                "select case when {is_new} then '{added}' else '{new}' end,
                    case when not ({PRESENT}) then f.kind end, {} where not {ends}",
                image(&|field| self.after(field, &is_new))
            ),
        ];
        if self.load.layout.versioned {
            images.push(format!("select '{new}', null, {} where f.opens", image(&closed)));
        }
        let key = names_of("r", self.load.key().iter().map(|(name, _)| name));
        let numbered = self.load.fields.iter().map(|field| {
            let name = quoted(&field.column.name);
            match field.role {
                Role::Surrogate => format!(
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
            "select {OP}, {KIND}, {} from {} cross join lateral ({}) r({OP}, {KIND}, {})
             where f.kind is not null",
            numbered.format(", "),
            self.joined(),
            images.join(" union all "),
            names(self.load.fields.iter().map(|field| &field.column.name)),
        )
    }
}

/// How many of `rows` have each of `words` in `column`.
pub(super) fn tally<const N: usize>(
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
