//! Dimension lookup/update and Combination lookup/update: a table with a surrogate key, which
//! never loses a member, and a lookup of that key.

use itertools::Itertools;
use lockstep_plan::{Apply, History, Settings, same_name};

use super::row_set::{Field, RowSet, quoted};
use super::step::{ROW, StepReader, one};
use super::tables::{NEVER_DELETES, is_on_warehouse, load, mapped, query, table_name};
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, unsupported};

/// The options that both kinds of lookup have.
struct Dimension {
    table: String,
    /// Each of the table's key columns, with the stream's field for it.
    keys: Vec<(Field, String)>,
    on: Settings,
    surrogate: String,
    /// The field that the step adds.
    result: Field,
}

impl Dimension {
    fn of(step: &StepReader, input: &RowSet) -> Outcome<Self> {
        let options = step.options;
        options.ignore("fields/return/creation_method fields/return/use_autoinc sequence");
        let keys = mapped(step, input, "fields/key", ["lookup", "name"])?;
        if keys.is_empty() {
            unsupported!("it has no keys");
        }
        Ok(Self {
            table: table_name(step, "")?,
            keys,
            on: options.all("fields/key").map(|it| (it.text("name"), it.text("lookup"))).collect(),
            surrogate: options.text("fields/return/name"),
            result: Field::new(
                options.either("fields/return/rename", "fields/return/name"),
                FieldType::Integer,
            ),
        })
    }

    /// Tells whether an earlier step loads the table. If so, it must agree on the surrogate key.
    fn is_loaded(&self, step: &StepReader) -> Outcome<bool> {
        let Some(table) = step.builder.table(&self.table).filter(|_| is_on_warehouse(step)) else {
            return Ok(false);
        };
        if !table.apply.surrogate_key.as_ref().is_some_and(|own| same_name(own, &self.surrogate)) {
            unsupported!("another step writes `{}` without this technical key", self.table);
        }
        Ok(true)
    }

    fn load(
        &self,
        step: &mut StepReader,
        input: &RowSet,
        others: Vec<(Field, String)>,
        history: History,
    ) -> Outcome<()> {
        let rows = step.project(input, [self.keys.clone(), others].concat());
        let members = step.add("distinct", Settings::default(), &[&rows]);
        let apply = Apply {
            table: self.table.clone(),
            history,
            surrogate_key: Some(self.surrogate.clone()),
            covers: Some(NEVER_DELETES.to_owned()),
            ..Apply::default()
        };
        load(step, &members, self.keys.iter().map(|(key, _)| key.name.clone()).collect(), apply)
    }

    /// Adds the surrogate key, by the operator `op`.
    fn look_up(&self, step: &mut StepReader, input: &RowSet, op: &str, more: Settings) -> RowSet {
        let mut like = input.clone();
        let name = like.push(self.result.clone());
        let mut settings = one("table", &*self.table).with("on", self.on.clone()).with("as", name);
        settings.0.extend(more.0);
        step.make(op, settings, &[input], like)
    }
}

pub fn combination(step: &mut StepReader) -> Outcome<RowSet> {
    let input = step.input()?;
    step.options.ignore("crcfield");
    let dimension = Dimension::of(step, &input)?;
    let op = if dimension.is_loaded(step)? {
        "id_resolve"
    } else {
        dimension.load(step, &input, Vec::new(), History::None)?;
        "surrogate_key"
    };
    let rows = dimension.look_up(step, &input, op, Settings::default());
    let replaced = if step.options.flag("replace") {
        step.options.texts("fields/key/name")
    } else {
        Vec::new()
    };
    Ok(step.drop(&rows, &replaced))
}

pub fn dimension(step: &mut StepReader) -> Outcome<RowSet> {
    let (options, input) = (step.options, step.input()?);
    options.ignore("fields/return/version fields/date/from fields/date/to min_year max_year");
    let dimension = Dimension::of(step, &input)?;
    let at = Some(options.text("fields/date/name")).filter(|name| !name.is_empty());
    let at = at.map(|name| input.field(&name)).transpose()?;
    let when: Settings = at.iter().map(|at| ("at", &*at.name)).collect();
    let is_loaded = dimension.is_loaded(step)?;
    if !options.flag("update") {
        return match is_loaded {
            true => look_up_loaded(step, &input, &dimension, when),
            false => look_up_stored(step, &input, &dimension, at),
        };
    }
    let others = mapped(step, &input, "fields/field", ["lookup", "name"])?;
    if others.is_empty() && is_loaded {
        return Ok(dimension.look_up(step, &input, "id_resolve", when));
    }
    let ways = options.texts("fields/field/update");
    let versioned = others.iter().zip(&ways).filter(|(_, way)| *way == "Insert");
    let versioned: Vec<_> = versioned.map(|((field, _), _)| field.name.clone()).collect();
    for way in &ways {
        // With one version of each member, changing all versions is an update.
        let is_update = way == "Update" || way.starts_with("Punch") && versioned.is_empty();
        if way != "Insert" && !is_update {
            unsupported!("the type of update `{way}` is not supported");
        }
    }
    if at.is_some() && !versioned.is_empty() {
        unsupported!("its versions start at a field's date, and Lockstep's at the run's");
    }
    let history = if versioned.is_empty() { History::None } else { History::Columns(versioned) };
    dimension.load(step, &input, others, history)?;
    step.notes.push("The table has Lockstep's columns for versions, and no row 0.".to_owned());
    Ok(dimension.look_up(step, &input, "surrogate_key", Settings::default()))
}

/// Returns the columns that a lookup returns: each one's new field, and its name in the table.
fn returned(step: &StepReader) -> Vec<(Field, String)> {
    step.options.ignore("fields/field/update");
    let fields = step.options.all("fields/field");
    fields
        .map(|it| (Field::new(it.either("name", "lookup"), FieldType::Unknown), it.text("lookup")))
        .collect()
}

/// Looks the key up in a table that the plan loads. A row with no member gets the key 0.
fn look_up_loaded(
    step: &mut StepReader,
    input: &RowSet,
    dimension: &Dimension,
    when: Settings,
) -> Outcome<RowSet> {
    let mut rows = dimension.look_up(step, input, "surrogate_key", when.with("missing", "null"));
    let key = rows.fields[input.fields.len()].clone();
    let zero_if_missing = one(&key.name, format!("coalesce({}, 0)", key.sql()));
    rows = step.add("function", one("set", zero_if_missing), &[&rows]);
    let mut like = rows.clone();
    let take: Settings =
        returned(step).into_iter().map(|(field, column)| (like.push(field), column)).collect();
    if take.0.is_empty() {
        return Ok(rows);
    }
    let table = step.add("warehouse", one("table", &*dimension.table).with("versions", "all"), &[]);
    let settings =
        one("on", one(&key.name, &*dimension.surrogate)).with("take", take).with("missing", "null");
    Ok(step.make("lookup", settings, &[&rows, &table], like))
}

/// Looks the key up in a table that Kettle keeps, by its columns for a version's start and end.
fn look_up_stored(
    step: &mut StepReader,
    input: &RowSet,
    dimension: &Dimension,
    at: Option<Field>,
) -> Outcome<RowSet> {
    let table = query(step, format!("select * from {}", dimension.table))?;
    let column = |name: &str| format!("d.{}", quoted(name));
    let [from, to] =
        ["from", "to"].map(|end| column(&step.options.text(&format!("fields/date/{end}"))));
    let at = at.map_or("now()".to_owned(), |at| format!("s.{}", at.sql()));
    let numbered = step.number(input);
    let mut like = numbered.clone();
    let key = (dimension.result.clone(), format!("coalesce({}, 0)", column(&dimension.surrogate)));
    let others = returned(step).into_iter().map(|(field, name)| (field, column(&name)));
    let mut added = std::iter::once(key)
        .chain(others)
        .map(|(field, sql)| format!("{sql} as {}", quoted(&like.push(field))));
    let mut equal =
        dimension.keys.iter().map(|(key, own)| format!("s.{own} = {}", column(&key.name)));
    let query = format!(
        "select s.*, {} from input s left join input2 d on {} \
         and ({from} is null or {from} <= {at}) and {at} < {to} order by {ROW}",
        added.join(", "),
        equal.join(" and "),
    );
    let found = step.make("sql", one("query", query), &[&numbered, &table], like);
    // Kettle takes one of several versions that overlap.
    let single = step.add("distinct", one("by", vec![ROW]), &[&found]);
    Ok(step.drop(&single, &[ROW]))
}
