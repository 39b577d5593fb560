//! What PostgreSQL's catalog says about tables: names, columns, unique keys and foreign keys.

use lockstep_plan::{Reference, Result, same_name};
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::decode::WireType;
use super::sql::{literal, only, quoted};
use crate::databases::find_named;

/// A table or a view.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relation {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    /// The name as a plan gives it: with its schema, unless the search path finds it.
    pub shown: String,
    /// `pg_class.relkind`.
    pub kind: char,
    /// The partitioned table at the top of this one's tree; its own oid if it is no partition.
    pub root: u32,
    /// The user may read the relation, and it is no part of an extension.
    pub is_listed: bool,
    /// A trigger that a user defined is enabled on it.
    #[serde(default)]
    pub has_triggers: bool,
    /// The table has row-level security, with policies that show this role every row.
    #[serde(default)]
    pub has_open_policy: bool,
}

impl Relation {
    pub fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.name))
    }

    /// The name by which a statement reaches the table's own rows, and none of an inheriting table.
    pub fn only(&self) -> String {
        only(&self.sql(), self.is_partitioned())
    }

    pub fn is_partitioned(&self) -> bool {
        self.kind == 'p'
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, 'r' | 'p')
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CatalogColumn {
    pub name: String,
    /// The type beneath any domains, with its limits: `numeric(6,2)`.
    pub limited: String,
    /// The type beneath any domains, without limits: `numeric`.
    pub base: String,
    /// A user or an extension defined the type.
    pub custom: bool,
    pub not_null: bool,
    pub default: Option<String>,
    pub generated: bool,
    /// An identity that an UPDATE may not set.
    pub always_identity: bool,
    /// The sequence that its default draws from, or else the one that it owns.
    pub sequence: Option<String>,
    /// The collation, if it is nondeterministic and so treats different texts as equal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub collation: Option<String>,
}

impl CatalogColumn {
    pub fn is_integer(&self) -> bool {
        ["smallint", "integer", "bigint"].contains(&self.base.as_str())
    }

    pub fn is_exact_number(&self) -> bool {
        self.is_integer() || self.base == "numeric"
    }

    pub fn set_type(&mut self, limited: String) {
        self.base = limited.split('(').next().unwrap_or_default().to_owned();
        self.limited = limited;
    }

    pub fn is_text(&self) -> bool {
        ["text", "character varying"].contains(&self.base.as_str())
    }

    /// Whether it is text, and equal only to the very same text.
    pub fn is_exact_text(&self) -> bool {
        self.is_text() && self.collation.is_none()
    }

    /// Whether `=` exists and holds only for the same value. Other types compare as they print.
    pub fn compares_by_value(&self) -> bool {
        let by_value = WireType::named(&self.base).is_some_and(|wire| wire != WireType::Text);
        by_value || ["numeric", "uuid", "jsonb"].contains(&self.base.as_str())
    }

    pub fn differs(&self, a: &str, b: &str) -> String {
        format!("({} is distinct from {})", self.comparable(a), self.comparable(b))
    }

    /// A form of `value` that equals only the same value.
    pub fn comparable(&self, value: &str) -> String {
        match self.compares_by_value() {
            true => value.to_owned(),
            false => format!(r#"{value}::text collate "C""#),
        }
    }

    /// Its type in a change set, which must not keep a user's type or collation from being dropped.
    pub fn kept_as(&self) -> &str {
        match self.collation {
            Some(_) => r#"text collate "default""#,
            None if self.custom => "text",
            None => &self.limited,
        }
    }

    /// `value`, such that it compares as the column's own values do.
    pub fn collated(&self, value: &str) -> String {
        let collated = |collation| format!("({value} collate {collation})");
        self.collation.as_ref().map_or_else(|| value.to_owned(), collated)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unique {
    pub name: String,
    pub table: u32,
    /// The index's plain columns, in order.
    pub columns: Vec<String>,
    /// Every column that the index depends on, in expressions and its condition too.
    pub involved: Vec<String>,
    pub is_primary: bool,
    /// The index covers every row, and only plain columns that are NOT NULL.
    pub identifies: bool,
    pub deferrable: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForeignKey {
    pub name: String,
    pub child: u32,
    pub parent: u32,
    pub columns: Vec<String>,
    pub parent_columns: Vec<String>,
    /// `pg_constraint.confdeltype`: `a` is NO ACTION and `r` is RESTRICT; the rest change rows.
    pub on_delete: char,
    pub on_update: char,
    /// Every row is known to have a parent with exactly its values.
    pub is_exact: bool,
}

pub struct Catalog {
    pub relations: Vec<Relation>,
    uniques: Vec<Unique>,
    pub foreign_keys: Vec<ForeignKey>,
}

const RELATIONS: &str = "
    select c.oid::int8, n.nspname as schema, c.relname as name, c.relkind as kind,
        case when pg_table_is_visible(c.oid) then '' else n.nspname || '.' end || c.relname as shown,
        coalesce(pg_partition_root(c.oid)::oid, c.oid)::int8 as root,
        has_table_privilege(c.oid, 'select') and has_schema_privilege(n.oid, 'usage')
            and not exists (select from pg_depend d
                where (d.classid, d.objid, d.deptype) = ('pg_class'::regclass, c.oid, 'e')
            ) as is_listed,
        exists (select from pg_trigger
            where tgrelid = c.oid and not tgisinternal and tgenabled <> 'D') as has_triggers,
        coalesce((select bool_or(polpermissive and is_open) and bool_and(polpermissive or is_open)
            from pg_policy, coalesce(pg_get_expr(polqual, polrelid) = 'true', false) is_open
            where polrelid = c.oid and polcmd in ('r', '*') and exists (select from unnest(polroles) r
                where case when r = 0 then true else pg_has_role(r, 'usage') end)
        ), false) as has_open_policy
    from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where c.relkind in ('r', 'p', 'v', 'm', 'f')
        and n.nspname !~ '^(pg_|information_schema$|_lockstep$)'";

/// Whether the foreign key `k` has been validated, and no trigger that enforces it is disabled.
const IS_ENFORCED: &str = "k.convalidated and not exists (
    with recursive family(oid) as (
        select k.oid union all select c.oid from pg_constraint c join family on conparentid = family.oid
    ) select from family join pg_trigger on tgconstraint = family.oid where tgenabled not in ('O', 'A'))";

/// A column's kind of value, such that values of one kind are equal in PostgreSQL only if they are in
/// Lockstep. It is NULL where `us` may equal `US`, or `1 day` equal `24 hours`. A domain prints as
/// the type beneath it.
fn exact_kind(table: &str, number: &str) -> String {
    format!(
        "(select case when collisdeterministic is false then null
            when typoutput::text ~ '^(int[248]|numeric_)out$' then 'number'
            when typoutput::text ~ '^(text|varchar)out$' then 'text'
            when typoutput::text = 'bpcharout' then 'char' || nullif(greatest(atttypmod, typtypmod), -1)
            when typoutput::text ~ '^(bool|bytea|(uuid|enum|date|time|timestamp|timestamptz|inet|cidr|macaddr)_)out$'
                then typoutput::text end
        from pg_attribute join pg_type t on t.oid = atttypid left join pg_collation l on l.oid = attcollation
        where (attrelid, attnum) = ({table}, {number}))"
    )
}

fn column_names(table: &str, numbers: &str) -> String {
    format!(
        "array(select attname from unnest({numbers}) with ordinality k(number, place)
            join pg_attribute on (attrelid, attnum) = ({table}, k.number) order by k.place)"
    )
}

impl Catalog {
    pub fn read(connection: &Connection) -> Result<Self> {
        let key = "(i.indkey::int2[])[0:i.indnkeyatts - 1]";
        let uniques = format!(
            "select (select relname from pg_class where oid = i.indexrelid) as name,
                i.indrelid::int8 as table, {} as columns, i.indisprimary as is_primary,
                array(select attname from pg_attribute where attrelid = i.indrelid
                    and (attnum = any({key}) or attnum in (select refobjsubid from pg_depend
                        where (classid, objid, refobjid) = ('pg_class'::regclass, i.indexrelid, i.indrelid)
                    ))) as involved,
                i.indisunique and i.indisvalid and i.indpred is null and i.indexprs is null
                    and not exists (select from pg_attribute
                        where attrelid = i.indrelid and attnum = any({key}) and not attnotnull
                    ) as identifies,
                not i.indimmediate as deferrable
            from pg_index i where i.indisunique and i.indrelid >= 16384 order by i.indexrelid",
            column_names("i.indrelid", key),
        );
        let foreign_keys = format!(
            "select conname as name, conrelid::int8 as child, confrelid::int8 as parent,
                {} as columns, {} as parent_columns,
                confdeltype as on_delete, confupdtype as on_update,
                {IS_ENFORCED} and (select bool_and(({} = {}) is true)
                    from unnest(conkey, confkey) pair(ours, theirs)) as is_exact
            from pg_constraint k where contype = 'f' and conparentid = 0 order by oid",
            column_names("conrelid", "conkey"),
            column_names("confrelid", "confkey"),
            exact_kind("conrelid", "ours"),
            exact_kind("confrelid", "theirs"),
        );
        Ok(Self {
            relations: connection.structs(RELATIONS)?,
            uniques: connection.structs(&uniques)?,
            foreign_keys: connection.structs(&foreign_keys)?,
        })
    }

    /// The relation that a plan means by `name` or `schema.name`.
    pub fn find(&self, name: &str) -> Option<&Relation> {
        find_named(name, &self.relations, |relation| &relation.shown).or_else(|| {
            let (schema, name) = name.split_once('.')?;
            let named = |it: &&Relation| same_name(&it.schema, schema) && same_name(&it.name, name);
            self.relations
                .iter()
                .filter(named)
                .max_by_key(|it| (it.schema == schema, it.name == name))
        })
    }

    pub fn relation(&self, oid: u32) -> Option<&Relation> {
        self.relations.iter().find(|relation| relation.oid == oid)
    }

    /// The table itself, or the partitioned table that it is part of.
    pub fn root(&self, oid: u32) -> u32 {
        self.relation(oid).map_or(oid, |relation| relation.root)
    }

    /// The unique indexes of the table and of its partitions.
    pub fn all_uniques(&self, table: u32) -> impl Iterator<Item = &Unique> {
        self.uniques.iter().filter(move |it| it.table == table || self.root(it.table) == table)
    }

    pub fn uniques(&self, table: u32) -> impl Iterator<Item = &Unique> {
        self.uniques.iter().filter(move |unique| unique.table == table)
    }

    pub fn key(&self, table: u32) -> Vec<String> {
        let keys = self.uniques(table).filter(|unique| unique.identifies);
        let best = keys.min_by_key(|unique| (!unique.is_primary, unique.columns.len()));
        best.map(|unique| unique.columns.clone()).unwrap_or_default()
    }

    pub fn references(&self, table: u32) -> Vec<Reference> {
        let own = self.foreign_keys.iter().filter(|key| key.child == table);
        own.filter_map(|key| {
            Some(Reference {
                unchecked: !key.is_exact,
                columns: key.columns.clone(),
                parent: self.relation(key.parent)?.shown.clone(),
                parent_columns: key.parent_columns.clone(),
            })
        })
        .collect()
    }
}

/// The columns of the table with this quoted name. A table that does not exist has none.
pub fn columns(connection: &Connection, table: &str) -> Result<Vec<CatalogColumn>> {
    let table = format!("to_regclass({})", literal(table));
    connection.structs(&format!(
        r"select a.attname as name, base.type >= 16384 as custom, given.default,
            format_type(base.type, base.modifier) as limited, format_type(base.type, -1) as base,
            a.attnotnull or base.not_null as not_null, a.attgenerated <> '' as generated,
            a.attidentity = 'a' as always_identity,
            coalesce(
                replace(substring(given.default from $$^\(*nextval\(+'((?:[^']|'')+)'::$$), $$''$$, $$'$$),
                pg_get_serial_sequence(a.attrelid::regclass::text, a.attname)
            ) as sequence,
            (select format('%s.%I', collnamespace::regnamespace, collname) from pg_collation
                where oid = a.attcollation and not collisdeterministic) as collation
        from pg_attribute a, lateral (
            select coalesce((select pg_get_expr(adbin, adrelid) from pg_attrdef
                    where (adrelid, adnum) = (a.attrelid, a.attnum)),
                (select pg_get_expr(typdefaultbin, 0) from pg_type where oid = a.atttypid)
            ) as default
        ) given, lateral (
            with recursive beneath(type, modifier, not_null, depth) as (
                select a.atttypid, a.atttypmod, false, 0
                union all select typbasetype, typtypmod, not_null or typnotnull, depth + 1
                from beneath join pg_type on oid = type where typtype = 'd'
            ) select * from beneath order by depth desc limit 1
        ) base
        where a.attrelid = {table} and a.attnum > 0 and not a.attisdropped order by a.attnum"
    ))
}
