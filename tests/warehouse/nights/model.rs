//! A slow and plain model of one warehouse table: a list of rows, changed one key at a time.

use std::collections::BTreeMap;

/// Each column's value as text. A number has no zeros at the end of its fraction.
pub type Cells = BTreeMap<&'static str, String>;
pub type Snapshot = BTreeMap<usize, Cells>;

/// The column that `previous` names, and that changes its type.
pub const AMOUNT: &str = "amount";
pub const PREVIOUS: &str = "previous_amount";

#[derive(Clone, Debug)]
pub struct Settings {
    /// The columns that open a version; `None` without history.
    pub history: Option<Vec<&'static str>>,
    pub ignore: Vec<&'static str>,
    pub previous: bool,
    pub soft_deletes: bool,
    /// The snapshot covers only the keys below this.
    pub covers: usize,
}

#[derive(Clone, Debug)]
pub struct Version {
    pub key: usize,
    /// A column that is not here is NULL.
    pub cells: Cells,
    pub from: usize,
    pub to: Option<usize>,
    pub deleted: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub rows: Vec<Version>,
    pub amount_is_text: bool,
    /// The digits after the point that the stored amounts have while they are numbers.
    pub scale: usize,
}

impl Model {
    /// Loads the `supplied` columns of a snapshot. Gives the inserts, updates and deletes.
    pub fn load(
        &mut self,
        settings: &Settings,
        night: usize,
        supplied: &[&'static str],
        snapshot: &Snapshot,
    ) -> [u64; 3] {
        let mut counts = [0; 3];
        for (&key, cells) in snapshot {
            let Some(at) = self.current(key) else {
                self.rows.push(Version {
                    key,
                    cells: cells.clone(),
                    from: night,
                    to: None,
                    deleted: None,
                });
                counts[0] += 1;
                continue;
            };
            let old = self.rows[at].clone();
            let changed = |name: &&str| {
                supplied.contains(name)
                    && !settings.ignore.contains(name)
                    && old.cells.get(name) != cells.get(name)
            };
            if old.deleted.is_none() && !supplied.iter().any(changed) {
                continue;
            }
            counts[usize::from(old.deleted.is_none())] += 1;
            let mut new = Version { deleted: None, ..old.clone() };
            new.cells.retain(|name, _| !supplied.contains(name));
            new.cells.extend(cells.clone());
            if settings.previous && changed(&AMOUNT) {
                new.cells.remove(PREVIOUS);
                new.cells.extend(old.cells.get(AMOUNT).map(|it| (PREVIOUS, it.clone())));
            }
            let opens = |tracked: &Vec<_>| old.deleted.is_some() || tracked.iter().any(changed);
            self.replace(at, Some(new), settings.history.as_ref().is_some_and(opens), night);
        }
        for key in (0..settings.covers).filter(|key| !snapshot.contains_key(key)) {
            let Some(at) = self.current(key).filter(|&at| self.rows[at].deleted.is_none()) else {
                continue;
            };
            let marked = Version { deleted: Some(night), ..self.rows[at].clone() };
            self.replace(
                at,
                settings.soft_deletes.then_some(marked),
                settings.history.is_some(),
                night,
            );
            counts[2] += 1;
        }
        counts
    }

    fn current(&self, key: usize) -> Option<usize> {
        self.rows.iter().position(|row| row.key == key && row.to.is_none())
    }

    fn replace(&mut self, at: usize, new: Option<Version>, keeps_old: bool, night: usize) {
        if keeps_old {
            self.rows[at].to = Some(night);
            self.rows.extend(new.map(|new| Version { from: night, ..new }));
        } else {
            self.rows.remove(at);
            self.rows.extend(new);
        }
    }

    /// Stored amounts become text with all their digits, unless tonight spells the same one for the key.
    pub fn amounts_become_text(&mut self, tonight: &Snapshot) {
        for Version { key, cells, .. } in &mut self.rows {
            let spelled = tonight.get(key).and_then(|it| it.get(AMOUNT));
            for (name, value) in
                cells.iter_mut().filter(|(name, _)| [AMOUNT, PREVIOUS].contains(name))
            {
                if self.scale > 0 && (*name == PREVIOUS || spelled != Some(value)) {
                    let (whole, fraction) = value.split_once('.').unwrap_or((value, ""));
                    *value = format!("{whole}.{fraction:0<0$}", self.scale);
                }
            }
        }
        self.amount_is_text = true;
    }

    pub fn amounts_become_numbers(&mut self) {
        let cells = self.rows.iter_mut().flat_map(|row| &mut row.cells);
        for (_, value) in cells.filter(|(name, _)| [AMOUNT, PREVIOUS].contains(name)) {
            *value = trimmed(value);
        }
        self.amount_is_text = false;
    }

    /// Whether a live row names a parent in `column` that `parent` has no current row for.
    pub fn has_orphan(&self, column: &str, parent: &Self) -> bool {
        let live = self.rows.iter().filter(|row| row.to.is_none() && row.deleted.is_none());
        live.filter_map(|row| row.cells.get(column))
            .any(|key| parent.current(key.parse().unwrap()).is_none())
    }
}

/// A number without the zeros that end its fraction.
pub fn trimmed(number: &str) -> String {
    match number.contains('.') {
        true => number.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => number.to_owned(),
    }
}
