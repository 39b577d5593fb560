//! The rules of history: which edits of stored rows a change of one key leads to.
//!
//! The rules see no rows. A back end finds out the [`Facts`] of each key, and carries out the
//! [`Edit`]s that [`History::decide`] gives for them. An edit addresses the key's current version. A
//! [repair](crate::repair) applies the same rules again to the nights after the one that it changes.

use chrono::{DateTime, Utc};
use lockstep_plan::{History as Tracking, NameIndex};
use serde::{Deserialize, Serialize};

use crate::layout::{DELETED_AT, Layout, VALID_FROM, VALID_TO, previous_column};

/// Something that may be true of one key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    /// The table has a version of the key.
    Stored,
    /// The snapshot has a row for the key.
    Incoming,
    /// The stored version is soft-deleted.
    SoftDeleted,
    /// The two rows differ in a compared column.
    Differs,
    /// The two rows differ in a column for which [`History::is_tracked`] holds.
    TrackedDiffers,
    /// The stored version starts at the load's own instant.
    StartsNow,
}

impl Fact {
    pub const ALL: [Self; 6] = [
        Self::Stored,
        Self::Incoming,
        Self::SoftDeleted,
        Self::Differs,
        Self::TrackedDiffers,
        Self::StartsNow,
    ];

    pub fn bit(self) -> u8 {
        1 << self as u8
    }
}

/// The sum of the bits of the facts that are true of a key.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Facts(pub u8);

impl Facts {
    /// Every combination, in the order of their numbers.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..1 << Fact::ALL.len()).map(Self)
    }

    fn has(self, fact: Fact) -> bool {
        self.0 & fact.bit() != 0
    }
}

/// What a change of a key counts as in a run's summary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChangeKind {
    Insert,
    Update,
    Delete,
}

impl ChangeKind {
    pub const ALL: [Self; 3] = [Self::Insert, Self::Update, Self::Delete];
}

/// An edit of stored rows. A list has one value for each column of the [`History`].
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Removes the stored version.
    Remove,
    /// Sets the stored version's `_valid_to`.
    Close(DateTime<Utc>),
    /// Replaces the stored version. Its key, `_valid_from` and surrogate key stay.
    Overwrite(Vec<Value>),
    /// Adds a row.
    Insert(Vec<Value>),
}

/// Where the value of a column comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Incoming,
    Stored,
    /// The stored value of that other column if the snapshot changes it, else this column's own.
    Replaced(usize),
    Instant(DateTime<Utc>),
    /// The next surrogate key. Every insert takes one, and no other edit does.
    NextKey,
    /// The column's default, or NULL if it has none.
    Default,
    Null,
}

/// What a stored column is for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Supplied {
        is_tracked: bool,
    },
    /// Keeps the value that a supplied column had before its last change.
    Previous(Option<usize>),
    SurrogateKey,
    ValidFrom,
    ValidTo,
    DeletedAt,
    /// The snapshot lacks the column, so a new version copies it from the last.
    Carried,
    /// The snapshot lacks the column, and the warehouse gives each new row a value of its own.
    Generated,
}

/// The rules for one table in one load.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    roles: Vec<Role>,
    versioned: bool,
    soft_deletes: bool,
    as_of: DateTime<Utc>,
}

impl History {
    /// `columns` are the table's as the load leaves it, each with whether it is [`Role::Generated`]
    /// unless supplied.
    pub fn new(
        layout: &Layout,
        tracking: &Tracking,
        supplied: &[String],
        columns: &[(&str, bool)],
        as_of: DateTime<Utc>,
    ) -> Self {
        let (supplied, key) = (NameIndex::new(supplied), NameIndex::new(&layout.key));
        let all = NameIndex::new(columns.iter().map(|(name, _)| name));
        let listed = match tracking {
            Tracking::None => Some(NameIndex::default()),
            Tracking::All => None,
            Tracking::Columns(names) => Some(NameIndex::new(names)),
        };
        let role = |&(name, is_generated): &(&str, bool)| match supplied.contains(name) {
            true => Role::Supplied {
                is_tracked: !key.contains(name)
                    && listed.as_ref().is_none_or(|it| it.contains(name)),
            },
            false if is_generated => Role::Generated,
            false => Role::Carried,
        };
        let mut roles: Vec<_> = columns.iter().map(role).collect();
        let mut assign = |name: &str, role| all.position(name).map(|at| roles[at] = role);
        for name in &layout.previous {
            let source = all.position(name).filter(|_| supplied.contains(name));
            assign(&previous_column(name), Role::Previous(source));
        }
        if let Some(name) = &layout.surrogate_key {
            assign(name, Role::SurrogateKey);
        }
        if layout.versioned {
            assign(VALID_FROM, Role::ValidFrom);
            assign(VALID_TO, Role::ValidTo);
        }
        if layout.soft_deletes {
            assign(DELETED_AT, Role::DeletedAt);
        }
        Self { roles, versioned: layout.versioned, soft_deletes: layout.soft_deletes, as_of }
    }

    pub fn role(&self, column: usize) -> Role {
        self.roles[column]
    }

    /// The first column that has the role.
    pub fn column(&self, role: Role) -> Option<usize> {
        self.roles.iter().position(|it| *it == role)
    }

    /// Whether a change of the column opens a version.
    pub fn is_tracked(&self, column: usize) -> bool {
        self.roles[column] == Role::Supplied { is_tracked: true }
    }

    /// Whether an edit ever gives the column more than what it has, or than its default.
    pub fn writes(&self, column: usize) -> bool {
        match self.roles[column] {
            Role::Carried => self.versioned,
            role => role != Role::Generated,
        }
    }

    /// What happens to a key, if anything. At most one of the edits addresses the stored version.
    pub fn decide(&self, facts: Facts) -> Option<(ChangeKind, Vec<Edit>)> {
        use ChangeKind::*;
        // A version that would end as it starts is replaced instead.
        let can_close = self.versioned && !facts.has(Fact::StartsNow);
        let replace = |opens_version: bool| match can_close && opens_version {
            true => vec![Edit::Close(self.as_of), Edit::Insert(self.values(facts, true))],
            false => vec![Edit::Overwrite(self.values(facts, false))],
        };
        let is_soft_deleted = self.soft_deletes && facts.has(Fact::SoftDeleted);
        Some(match (facts.has(Fact::Stored), facts.has(Fact::Incoming)) {
            (false, true) => (Insert, vec![Edit::Insert(self.values(facts, true))]),
            (true, true) if is_soft_deleted => (Insert, replace(true)),
            (true, true) if facts.has(Fact::Differs) => {
                (Update, replace(facts.has(Fact::TrackedDiffers)))
            }
            (true, false) if is_soft_deleted => return None,
            (true, false) if self.soft_deletes => (Delete, replace(true)),
            (true, false) if can_close => (Delete, vec![Edit::Close(self.as_of)]),
            (true, false) => (Delete, vec![Edit::Remove]),
            (_, _) => return None,
        })
    }

    fn values(&self, facts: Facts, is_new_row: bool) -> Vec<Value> {
        let (is_stored, is_incoming) = (facts.has(Fact::Stored), facts.has(Fact::Incoming));
        let value = |role: &Role| match *role {
            Role::Supplied { .. } if is_incoming => Value::Incoming,
            Role::SurrogateKey if is_new_row => Value::NextKey,
            Role::ValidFrom if is_new_row => Value::Instant(self.as_of),
            Role::Generated if is_new_row => Value::Default,
            Role::DeletedAt if is_incoming => Value::Null,
            Role::DeletedAt => Value::Instant(self.as_of),
            Role::Carried if !is_stored => Value::Default,
            _ if !is_stored => Value::Null,
            Role::Previous(Some(source)) if is_incoming => Value::Replaced(source),
            _ => Value::Stored,
        };
        self.roles.iter().map(value).collect()
    }

    /// The values of a stored version once it is closed at `end`.
    pub fn closed(&self, end: DateTime<Utc>) -> Vec<Value> {
        let value =
            |role: &Role| if *role == Role::ValidTo { Value::Instant(end) } else { Value::Stored };
        self.roles.iter().map(value).collect()
    }

    /// Each edit that any key can get, with whether it does so for each of [`Facts::all`].
    pub fn edits(&self) -> Vec<(Edit, Vec<bool>)> {
        let mut all: Vec<(Edit, Vec<bool>)> = Vec::new();
        for facts in Facts::all() {
            for edit in self.decide(facts).into_iter().flat_map(|(_, edits)| edits) {
                let at = all.iter().position(|(known, _)| *known == edit).unwrap_or(all.len());
                if at == all.len() {
                    all.push((edit, Facts::all().map(|_| false).collect()));
                }
                all[at].1[usize::from(facts.0)] = true;
            }
        }
        all
    }
}
