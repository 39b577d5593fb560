//! The steps that work on groups of rows: Group by, Unique rows and the Row denormaliser.
//!
//! Most of them take for a group each run of consecutive rows with equal keys. That is SQL's
//! `group by` only if the rows are known to be sorted by those keys.

use itertools::Itertools;
use lockstep_plan::{Settings, same_name};

use super::aggregates::{Aggregates, GROUP, running};
use super::convert::convert;
use super::row_set::{Field, RowSet, names, quoted, string};
use super::step::{ROW, StepReader, one};
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, unsupported};

#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    Consecutive,
    /// Rows with equal keys form a group wherever they stand.
    Anywhere,
}

struct Groups<'a> {
    rows: &'a RowSet,
    keys: Vec<Field>,
    /// All rows with equal keys are in one group.
    are_whole: bool,
    /// The keys by which the groups come in order.
    order: Vec<Field>,
}

impl<'a> Groups<'a> {
    fn new(rows: &'a RowSet, mut keys: Vec<Field>, grouping: Grouping) -> Self {
        keys.iter_mut().for_each(|key| key.ignores_case &= grouping == Grouping::Consecutive);
        let is_key = |it: &&Field| keys.iter().any(|key| key.key() == it.key());
        let order: Vec<_> = rows.sorted.iter().take_while(is_key).cloned().collect();
        let are_whole = grouping == Grouping::Anywhere || order.len() == keys.len();
        let order = if grouping == Grouping::Anywhere { Vec::new() } else { order };
        Self { rows, keys, are_whole, order }
    }

    /// Builds a query for the rows of `input`, which has [`ROW`], with [`GROUP`] added.
    fn query(&self) -> String {
        let keys = || self.keys.iter().map(Field::key);
        if self.keys.is_empty() {
            return format!("select *, 1 as {GROUP} from input");
        }
        if self.are_whole {
            let keys = keys().join(", ");
            return format!(
                "select *, min({ROW}) over (partition by {keys}) as {GROUP} from input"
            );
        }
        let mut changes =
            keys().map(|key| format!("({key} is distinct from lag({key}) over (order by {ROW}))"));
        format!(
            "select * except (_kettle_new), sum(_kettle_new) over (order by {ROW}) as {GROUP} \
             from (select *, case when {} then 1 else 0 end as _kettle_new from input)",
            changes.join(" or ")
        )
    }

    /// Gives one row for each group: `kept` from the group's last row, and then `made`.
    fn reduce(
        &self,
        step: &mut StepReader,
        kept: &[Field],
        made: Vec<(Field, String)>,
        aggregates: &Aggregates,
        even_if_empty: bool,
    ) -> RowSet {
        let mut like =
            RowSet { fields: kept.to_vec(), sorted: self.order.clone(), ..RowSet::default() };
        like.forget(|name| !kept.iter().any(|it| same_name(&it.name, name)));
        if self.are_whole && self.keys.iter().all(|key| like.has(&key.name)) {
            like.unique = names(&self.keys);
        }
        let made: Vec<_> = made.into_iter().map(|(field, sql)| (like.push(field), sql)).collect();
        let is_plain = self.are_whole
            && names(kept) == names(&self.keys)
            && (even_if_empty || !kept.is_empty())
            && !kept.iter().any(Field::is_folded)
            && !made.is_empty()
            && !made.iter().any(|(_, sql)| sql.contains("_kettle_"));
        if is_plain {
            let settings = one("by", names(kept)).with("set", Settings::from_iter(made));
            let rows = step.make("aggregate", settings, &[self.rows], like);
            return if self.order.is_empty() {
                rows
            } else {
                sorted_by(step, &rows, self.order.clone())
            };
        }
        let kept = kept
            .iter()
            .map(|it| (it.name.clone(), format!("last_value({} order by {ROW})", it.sql())));
        let columns =
            kept.chain(made).map(|(name, sql)| format!("{sql} as {}", quoted(&name))).join(", ");
        let mut query = format!("select {columns} from ({})", self.ranked(aggregates));
        if !even_if_empty {
            query += &format!(" group by {GROUP} order by {GROUP}");
        }
        let numbered = step.number(self.rows);
        step.make("sql", one("query", query), &[&numbered], like)
    }

    fn ranked(&self, aggregates: &Aggregates) -> String {
        match &aggregates.windows[..] {
            [] => self.query(),
            windows => format!("select *, {} from ({})", windows.join(", "), self.query()),
        }
    }

    /// Adds `made` to every row, from window functions over [`GROUP`]. The rows keep [`ROW`].
    fn extend(&self, step: &mut StepReader, made: Vec<(Field, String)>, joined: &str) -> RowSet {
        let numbered = step.number(self.rows);
        let mut like = numbered.clone();
        let columns = made
            .into_iter()
            .map(|(field, sql)| format!(", {sql} as {}", quoted(&like.push(field))));
        let query = format!(
            "select r.* except ({GROUP}){} from ({}) r{joined} order by {ROW}",
            columns.collect::<String>(),
            self.query()
        );
        step.make("sql", one("query", query), &[&numbered], like)
    }
}

fn place_in_group() -> String {
    format!("cast(row_number() over (partition by {GROUP} order by {ROW}) as bigint)")
}

pub fn group_by(step: &mut StepReader, grouping: Grouping) -> Outcome<RowSet> {
    let (options, input) = (step.options, step.input()?);
    let groups = Groups::new(&input, input.fields(&options.texts("group/field/name"))?, grouping);
    let (all_rows, even_if_empty) = (options.flag("all_rows"), options.flag("give_back_row"));
    if even_if_empty && (all_rows || !groups.keys.is_empty()) {
        unsupported!("always giving back a row is supported only with no group");
    }
    let (mut aggregates, mut made, mut totals) = (Aggregates::default(), Vec::new(), String::new());
    for it in options.all("fields/field") {
        let (function, subject) = (it.text("type"), it.text("subject"));
        let subject =
            if function == "COUNT_ANY" { Field::default() } else { input.field(&subject)? };
        let value = step.scope().expand(&it.text("valuefield"))?;
        let (sql, kind) = match running(&function, &subject).filter(|_| all_rows) {
            Some(running) => running,
            None if all_rows => {
                let (sql, kind) = aggregates.sql(&function, &subject, &subject.sql(), &value)?;
                totals += &format!(", {sql} as _kettle_total{}", made.len());
                (format!("_kettle_total{}", made.len()), kind)
            }
            None => aggregates.sql(&function, &subject, &subject.sql(), &value)?,
        };
        let length = function.starts_with("COUNT").then_some(10);
        let field = Field { mask: subject.mask, length, ..Field::new(it.text("aggregate"), kind) };
        made.push((field, sql));
    }
    let line = Field {
        length: Some(10),
        ..Field::new(options.text("linenr_fieldname"), FieldType::Integer)
    };
    made.extend((options.flag("add_linenr") && all_rows).then(|| (line, place_in_group())));
    if made.is_empty() && groups.keys.is_empty() {
        unsupported!("it has no group and no aggregate");
    }
    if !all_rows {
        return Ok(groups.reduce(step, &groups.keys, made, &aggregates, even_if_empty));
    }
    let joined = format!(
        " join (select {GROUP} as _kettle_of{totals} from ({}) group by {GROUP}) t on {GROUP} = _kettle_of",
        groups.ranked(&aggregates)
    );
    let rows = groups.extend(step, made, if totals.is_empty() { "" } else { &joined });
    Ok(step.drop(&rows, &[ROW]))
}

pub fn unique(step: &mut StepReader, grouping: Grouping) -> Outcome<RowSet> {
    let (options, mut input) = (step.options, step.input()?);
    let mut keys = Vec::new();
    for it in options.all("fields/field") {
        let mut key = input.field(&it.text("name"))?;
        if grouping == Grouping::Consecutive {
            key.ignores_case = it.flag_or("case_insensitive", true);
            input.update(key.clone());
        }
        keys.push(key);
    }
    if keys.is_empty() {
        keys = input.all()?.to_vec();
    }
    let groups = Groups::new(&input, keys, grouping);
    let count =
        Field { length: Some(10), ..Field::new(options.text("count_field"), FieldType::Integer) };
    let count = options
        .flag("count_rows")
        .then(|| (count, format!("count(*) over (partition by {GROUP})")));
    let rejects = options.flag("reject_duplicate_row") && step.has_error_hop;
    if groups.are_whole && count.is_none() && !rejects {
        return Ok(first_of_each(step, &input, &groups.keys));
    }
    const PLACE: &str = "_kettle_place";
    let made =
        std::iter::once((Field::new(PLACE, FieldType::Integer), place_in_group())).chain(count);
    let placed = groups.extend(step, made.collect(), "");
    let first = step.filter(&placed, format!("{PLACE} = 1"));
    if rejects {
        let added = names(&placed.fields[input.fields.len()..]);
        step.rejected = Some(step.drop(&first.outlet("rejected"), &added));
    }
    let unique = if groups.are_whole { names(&groups.keys) } else { input.unique.clone() };
    Ok(RowSet { unique, ..step.drop(&first, &[ROW, PLACE]) })
}

pub fn first_of_each(step: &mut StepReader, rows: &RowSet, keys: &[Field]) -> RowSet {
    let (with_key_columns, by, helpers) =
        super::joins::with_key_columns(step, rows, keys, "by", Field::is_folded);
    let distinct = step.add("distinct", one("by", by), &[&with_key_columns]);
    RowSet { unique: names(keys), ..step.drop(&distinct, &helpers) }
}

pub fn denormalise(step: &mut StepReader) -> Outcome<RowSet> {
    let (options, input) = (step.options, step.input()?);
    let keys = input.fields(&options.texts("group/field/name"))?;
    let label = input.field(&options.text("key_field"))?;
    let label_text = match label.kind {
        FieldType::Text => label.sql(),
        FieldType::Integer | FieldType::Unknown => format!("cast({} as varchar)", label.sql()),
        kind => unsupported!("a key of the type {} is not supported", kind.word()),
    };
    let (mut kept, mut made) = (input.all()?.to_vec(), Vec::new());
    let mut aggregates = Aggregates::default();
    for it in options.all("fields/field") {
        let (source, mask) = (input.field(&it.text("field_name"))?, it.text("target_format"));
        kept.retain(|field| field.name != source.name && field.name != label.name);
        it.ignore("target_decimal_symbol target_grouping_symbol target_currency_symbol");
        let mut target =
            Field::new(it.text("target_name"), FieldType::named(&it.text("target_type"), &mask)?);
        let spelled = if target.kind.is_temporal() {
            Field { mask, ..source.clone() }
        } else {
            source.clone()
        };
        if source.kind == FieldType::Unknown
            || source.kind.is_temporal() && target.kind.is_temporal()
        {
            target.kind = source.kind;
        }
        let x = convert(&source.sql(), &spelled, target.kind)?;
        let chosen =
            format!("{label_text} = {}", string(&step.scope().expand(&it.text("key_value"))?));
        let only_chosen = format!("case when {chosen} then {x} end");
        let sql = match it.text("target_aggregation_type").as_str() {
            "" | "-" => format!("last_value({x} order by {ROW}) filter (where {chosen})"),
            "COUNT_ALL" => {
                let count = format!("count(case when {chosen} then 1 end)");
                convert(&count, &Field::new("", FieldType::Integer), target.kind)?
            }
            "CONCAT_COMMA" => aggregates.sql("CONCAT_STRING", &target, &only_chosen, ",")?.0,
            function => aggregates.sql(function, &target, &only_chosen, "")?.0,
        };
        made.push((target, sql));
    }
    let groups = Groups::new(&input, keys, Grouping::Consecutive);
    Ok(groups.reduce(step, &kept, made, &aggregates, false))
}

pub fn sorted_by(step: &mut StepReader, rows: &RowSet, keys: Vec<Field>) -> RowSet {
    let terms: Vec<_> = keys.iter().flat_map(|key| key.order(&key.sql())).collect();
    RowSet { sorted: keys, ..step.add("sort", one("by", terms), &[rows]) }
}
