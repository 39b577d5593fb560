//! The keys, indexes and foreign keys of the tables that Lockstep made.
//!
//! Their names start with `lockstep_`, which is how such a table is recognised, and end in a hash of
//! all that they depend on. So a key that must change is simply one to drop and another to add.

use itertools::Itertools;
use lockstep_plan::{Reference, Result, same_name};
use xxhash_rust::xxh3::xxh3_64;

use crate::load::{LoadColumn, PreparedLoad};
use crate::record::KeyDefinition;
use crate::table::PREFIX;
use lockstep_sources::postgres::connection::Connection;
use lockstep_sources::postgres::sql::{names, quoted};
use lockstep_warehouse::{RepairKind, VALID_FROM, VALID_TO, has};

const EXISTING: &str = r#"
    with tables as (
        select c.oid, nspname, '"' || replace(nspname, '"', '""') || '"."' || replace(relname, '"', '""') || '"' as sql
        from pg_class c join pg_namespace n on n.oid = relnamespace where relkind in ('r', 'p'))
    select conname as name, own.sql as table, parent.sql as parent,
        format('alter table %s add constraint %I %s', own.sql, conname, pg_get_constraintdef(c.oid)) as create,
        format('alter table %s drop constraint if exists %I', own.sql, conname) as drop
    from pg_constraint c join tables own on own.oid = conrelid left join tables parent on parent.oid = confrelid
    where conname like 'lockstep\_%' and contype in ('p', 'u', 'f')
    union all
    select relname, own.sql, null, pg_get_indexdef(c.oid), format('drop index if exists %I.%I', nspname, relname)
    from pg_class c join pg_index on indexrelid = c.oid join tables own on own.oid = indrelid
    where relname like 'lockstep\_%' and not exists (select from pg_constraint where conname = relname)"#;

pub fn existing(connection: &Connection) -> Result<Vec<KeyDefinition>> {
    connection.structs(EXISTING)
}

/// What `loads` add and drop, each key listed with the load that causes it.
pub fn changes(
    mut existing: Vec<KeyDefinition>,
    loads: &[PreparedLoad],
) -> Vec<[Vec<KeyDefinition>; 2]> {
    let loaded = |table: &String| loads.iter().any(|load| load.sql() == *table);
    let mut changes = Vec::new();
    for load in loads {
        // Without a snapshot, a repair learns nothing new about the table's keys and references.
        if load.repair.is_some_and(|kind| kind != RepairKind::Restate) {
            changes.push(Default::default());
            continue;
        }
        let (table, wanted) =
            (load.sql(), if load.made { wanted(load, loads) } else { Vec::new() });
        let is_wanted = |key: &KeyDefinition| wanted.iter().any(|it| it.name == key.name);
        let is_new =
            |key: &KeyDefinition| !load.exists || !existing.iter().any(|it| it.name == key.name);
        let added = wanted.iter().filter(|key| is_new(key)).cloned().collect_vec();
        let rekeyed = added.iter().any(|key| key.name == identity(load).name);
        let is_stale = |key: &mut KeyDefinition| match &key.parent {
            _ if !load.made => false,
            Some(parent) if key.table == table && !loaded(parent) => {
                rekeyed || load.layout.soft_deletes
            }
            Some(parent) if *parent == table && !loaded(&key.table) => rekeyed,
            Some(_) if key.table == table && !load.exists => true,
            _ => key.table == table && !is_wanted(key),
        };
        let dropped = existing.extract_if(.., is_stale).collect();
        changes.push([added, dropped]);
    }
    changes
}

/// Foreign keys go first, since they depend on the others.
pub fn drop<'a>(
    connection: &Connection,
    keys: impl Iterator<Item = &'a KeyDefinition>,
) -> Result<()> {
    keys.sorted_by_key(|key| key.parent.is_none()).try_for_each(|key| connection.run(&key.drop))
}

pub fn create<'a>(
    connection: &Connection,
    keys: impl Iterator<Item = &'a KeyDefinition>,
) -> Result<()> {
    keys.sorted_by_key(|key| key.parent.is_some()).try_for_each(|key| connection.run(&key.create))
}

fn wanted(load: &PreparedLoad, loads: &[PreparedLoad]) -> Vec<KeyDefinition> {
    let key = load.key().into_iter().map(|(name, _)| name).collect_vec();
    let mut keys = vec![identity(load)];
    if load.layout.versioned {
        keys.push(index(load, "unique", &format!("({}) where {VALID_TO} is null", names(&key))));
    }
    if let Some(surrogate) = load.layout.surrogate_key.as_ref().and_then(|name| load.field(name)) {
        keys.push(constraint(load, &format!("unique ({})", quoted(&surrogate.column.name)), ""));
    }
    for reference in &load.references {
        let fields: Option<Vec<_>> =
            reference.columns.iter().map(|name| load.field(name)).collect();
        let Some(fields) = fields.filter(|_| !load.layout.versioned) else { continue };
        let columns = fields.iter().map(|field| field.column.name.clone()).collect_vec();
        // Without an index, every delete of a parent would read the whole child.
        if !key.starts_with(&columns) {
            keys.push(index(load, "", &format!("({})", names(&columns))));
        }
        let parent = loads.iter().find(|parent| same_name(&parent.name, &reference.parent));
        let parent = parent.filter(|_| !reference.unchecked);
        keys.extend(parent.and_then(|parent| foreign_key(load, &fields, reference, parent)));
    }
    keys.into_iter().unique_by(|key| key.name.clone()).collect()
}

/// Whether the key has held a NULL, which a primary key cannot.
fn is_nullable(load: &PreparedLoad) -> bool {
    load.supplied().any(|(field, it)| {
        it.is_key && (it.has_nulls || field.stored.as_ref().is_some_and(|stored| !stored.not_null))
    })
}

fn identity(load: &PreparedLoad) -> KeyDefinition {
    let key = load.key().into_iter().map(|(name, _)| name).collect_vec();
    let types = key.iter().filter_map(|name| load.field(name)).map(|it| &it.column.base).join(",");
    let columns =
        names(key.iter().map(String::as_str).chain(load.layout.versioned.then_some(VALID_FROM)));
    let kind = if is_nullable(load) { "unique" } else { "primary key" };
    constraint(load, &format!("{kind} ({columns})"), &types)
}

/// `None` where PostgreSQL could not enforce the reference. The reference guard still does.
fn foreign_key(
    child: &PreparedLoad,
    fields: &[&LoadColumn],
    reference: &Reference,
    parent: &PreparedLoad,
) -> Option<KeyDefinition> {
    let key = &parent.layout.key;
    let theirs = if reference.parent_columns.is_empty() { key } else { &reference.parent_columns };
    let theirs: Vec<_> =
        theirs.iter().map(|name| Some(&parent.field(name)?.column)).collect::<Option<_>>()?;
    let is_key = theirs.len() == key.len() && theirs.iter().all(|it| has(key, &it.name));
    let comparable = fields.len() == theirs.len()
        && fields.iter().zip(&theirs).all(|(LoadColumn { column: ours, .. }, theirs)| {
            ours.base == theirs.base || (ours.is_integer() && theirs.is_exact_number())
        });
    let outlives_parent = child.layout.soft_deletes && !parent.layout.soft_deletes;
    if !parent.made || parent.layout.versioned || outlives_parent || !is_key || !comparable {
        return None;
    }
    let definition = format!(
        "foreign key ({}) references {} ({})",
        names(fields.iter().map(|field| &field.column.name)),
        parent.sql(),
        names(theirs.iter().map(|column| &column.name)),
    );
    let depends = identity(parent).name + &fields.iter().map(|field| &field.column.base).join(",");
    Some(KeyDefinition { parent: Some(parent.sql()), ..constraint(child, &definition, &depends) })
}

fn name(load: &PreparedLoad, definition: &str) -> String {
    let readable = &load.table[..load.table.floor_char_boundary(32)];
    format!("{PREFIX}{readable}_{:012x}", xxh3_64((load.sql() + definition).as_bytes()) >> 16)
}

fn constraint(load: &PreparedLoad, definition: &str, depends_on: &str) -> KeyDefinition {
    let (name, table) = (name(load, &format!("{definition}{depends_on}")), load.sql());
    let create = format!("alter table {table} add constraint {} {definition}", quoted(&name));
    let drop = format!("alter table {table} drop constraint if exists {}", quoted(&name));
    KeyDefinition { name, table, parent: None, create, drop }
}

fn index(load: &PreparedLoad, kind: &str, definition: &str) -> KeyDefinition {
    let (name, table) = (name(load, definition), load.sql());
    let create = format!("create {kind} index {} on {table} {definition}", quoted(&name));
    let drop = format!("drop index if exists {}.{}", quoted(&load.schema), quoted(&name));
    KeyDefinition { name, table, parent: None, create, drop }
}
