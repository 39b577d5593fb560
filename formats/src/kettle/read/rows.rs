//! The steps that pick, route, reshape and order the rows of one stream.

use itertools::Itertools;
use lockstep_plan::{Settings, same_name};

use super::condition::condition;
use super::convert::{constant, convert, literal};
use super::groups::{first_of_each, sorted_by};
use super::options::Options;
use super::row_set::{Field, RowSet, names, string};
use super::step::{ROW, StepReader, one};
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, unsupported};

pub fn filter(step: &mut StepReader) -> Outcome<RowSet> {
    let input = step.input()?;
    let Some(test) = step.options.all("compare/condition").next() else {
        unsupported!("it has no condition");
    };
    let kept = step.filter(&input, condition(test, &input)?);
    let routes = [("send_true_to", kept.clone()), ("send_false_to", kept.outlet("rejected"))];
    let routes = routes.map(|(option, rows)| (step.options.text(option), rows));
    if !routes[0].0.is_empty() && routes[0].0 == routes[1].0 {
        return Ok(input);
    }
    step.routes = routes.into_iter().filter(|(target, _)| !target.is_empty()).collect();
    Ok(kept)
}

pub fn switch(step: &mut StepReader) -> Outcome<RowSet> {
    let (options, input) = (step.options, step.input()?);
    let field = input.field(&options.text("fieldname"))?;
    let mask = options.text("case_value_format");
    let like = Field {
        kind: match FieldType::named(&options.text("case_value_type"), &mask)? {
            FieldType::Unknown => field.kind,
            kind => kind,
        },
        decimal: options.text("case_value_decimal"),
        group: options.text("case_value_group"),
        mask,
        ..field.clone()
    };
    let subject = match field.kind {
        FieldType::Unknown => field.sql(),
        _ => convert(&field.sql(), &field, like.kind)?,
    };
    let (mut tests, mut seen) = (Settings::default(), Vec::new());
    for case in options.all("cases/case") {
        let value = constant(&case.text("value"), &like)?;
        let mut test = match &value {
            None => format!("{subject} is null"),
            Some(value) => format!("{subject} = {}", literal(Some(value), like.kind)),
        };
        if seen.contains(&value) {
            unsupported!("two of its cases have the same value");
        }
        seen.push(value);
        let target = case.either("target_step", "target_transform");
        if let Some(earlier) = tests.text(&target) {
            test = format!("{earlier} or {test}");
        }
        tests.set(target, test);
    }
    let default = options.either("default_target_step", "default_target_transform");
    tests.0.retain(|(target, _)| *target != default);
    let outlets = (1..).map(|number| format!("case_{number}"));
    let routes: Settings = outlets.clone().zip(tests.0.iter().map(|it| it.1.clone())).collect();
    let rest = step.add("router", one("routes", routes), &[&input]);
    step.routes =
        tests.0.into_iter().zip(outlets).map(|(it, own)| (it.0, rest.outlet(&own))).collect();
    step.routes.push((default, rest.clone()));
    Ok(rest)
}

pub fn abort(step: &mut StepReader) -> Outcome<RowSet> {
    step.options.require("abort_option", &["ABORT_WITH_ERROR"])?;
    let message = Some(step.options.text("message")).filter(|it| !it.trim().is_empty());
    let rule = one(message.as_deref().unwrap_or("no row may come here"), "false");
    let input = step.input()?;
    Ok(step.add("validate", one("rules", rule), &[&input]))
}

pub fn blocking(step: &mut StepReader) -> Outcome<RowSet> {
    if !step.options.flag("pass_all_rows") {
        unsupported!("passing only the last row is not supported");
    }
    step.input()
}

/// Select values has three tabs, which apply in turn: select, remove, and change types.
pub fn select(step: &mut StepReader) -> Outcome<RowSet> {
    let (options, mut rows) = (step.options, step.input()?);
    let (chosen, adds_rest) =
        (options.all("fields/field"), options.flag("fields/select_unspecified"));
    if chosen.len() > 0 {
        let mut kept = Vec::new();
        for it in chosen {
            let field = rows.field(&it.text("name"))?;
            kept.push((altered(&field, it), field.sql()));
        }
        if adds_rest {
            let rest = rows.all()?.iter().filter(|it| !kept.iter().any(|own| own.1 == it.sql()));
            let rest = rest.sorted_by_key(|it| &it.name).map(|it| (it.clone(), it.sql()));
            kept.extend(rest.collect::<Vec<_>>());
        }
        rows = step.project(&rows, kept);
    }
    let removed = rows.fields(&options.texts("fields/remove/name"))?;
    rows = step.drop(&rows, &names(&removed));

    let mut changes = Vec::new();
    for it in options.all("fields/meta") {
        let old = rows.field(&it.text("name"))?;
        let mut new = altered(&old, it);
        let spellings = [
            (&mut new.mask, "conversion_mask"),
            (&mut new.decimal, "decimal_symbol"),
            (&mut new.group, "grouping_symbol"),
        ];
        for (own, option) in spellings.into_iter().filter(|(_, option)| !it.text(option).is_empty())
        {
            *own = it.text(option);
        }
        it.ignore("date_format_locale date_format_lenient encoding");
        let kind = FieldType::named(&it.text("type"), &new.mask)?;
        let spelled = Field { length: old.length, ..new.clone() };
        let sql = match (old.kind, kind) {
            // With no mask to parse it by, this only names the type that the field has.
            (
                FieldType::Unknown,
                FieldType::Decimal | FieldType::Timestamp | FieldType::Boolean,
            ) if new.mask.is_empty() => old.sql(),
            _ => convert(&old.sql(), &spelled, kind)?,
        };
        if kind != FieldType::Unknown && !(kind.is_temporal() && old.kind.is_temporal()) {
            new.kind = kind;
        }
        changes.push((old, new, sql));
    }
    if !rows.open {
        let changed = |field: &Field| match changes.iter().find(|it| it.0.name == field.name) {
            Some((_, new, sql)) => (new.clone(), sql.clone()),
            None => (field.clone(), field.sql()),
        };
        return Ok(step.project(&rows, rows.fields.iter().map(changed).collect()));
    }
    for (old, new, sql) in changes {
        rows = step.add("function", one("set", one(&new.name, sql)), &[&rows]);
        rows.forget(|name| same_name(name, &old.name));
        if !same_name(&old.name, &new.name) {
            rows = step.drop(&rows, &[old.name]);
        }
        rows.update(new);
    }
    Ok(rows)
}

fn altered(field: &Field, options: Options) -> Field {
    let name = Some(options.text("rename")).filter(|name| !name.is_empty());
    let length = match options.number::<i32>("length") {
        None | Some(-2) => field.length,
        Some(length) => u8::try_from(length).ok().filter(|length| *length > 0),
    };
    Field { name: name.unwrap_or_else(|| field.name.clone()), length, ..field.clone() }
}

pub fn sort(step: &mut StepReader) -> Outcome<RowSet> {
    let (mut rows, mut keys) = (step.input()?, Vec::new());
    for it in step.options.all("fields/field") {
        let field = Field {
            ignores_case: !it.flag_or("case_sensitive", true),
            descending: !it.flag("ascending"),
            ..rows.field(&it.text("name"))?
        };
        rows.update(field.clone());
        keys.push(field);
    }
    if keys.is_empty() {
        unsupported!("it has no fields to sort by");
    }
    if step.options.flag("unique_rows") {
        rows = first_of_each(step, &rows, &keys);
    }
    Ok(sorted_by(step, &rows, keys))
}

/// The Row normaliser gives a row for each of its types.
pub fn normalise(step: &mut StepReader) -> Outcome<RowSet> {
    let input = step.input()?;
    let mut cells = Vec::new();
    for it in step.options.all("fields/field") {
        cells.push((it.text("value"), it.text("norm"), input.field(&it.text("name"))?));
    }
    let labels: Vec<_> = cells.iter().map(|(label, ..)| label).unique().collect();
    let targets: Vec<_> = cells.iter().unique_by(|(_, target, _)| target).collect();
    for label in &labels {
        // Kettle fills the new fields by position.
        let own = cells.iter().filter(|it| it.0 == **label).map(|it| (&it.1, it.2.kind.word()));
        if !own.eq(targets.iter().map(|it| (&it.1, it.2.kind.word()))) {
            unsupported!("the type `{label}` does not fill the same new fields as the first");
        }
    }
    let sources: Vec<_> = cells.iter().map(|(.., field)| field.name.clone()).unique().collect();
    let label = Field::new(step.options.text("typefield"), FieldType::Text);
    let made =
        |(_, target, field): &(_, String, Field)| Field { name: target.clone(), ..field.clone() };
    let mut like = RowSet { unique: Vec::new(), ..input.clone() };
    like.forget(|name| sources.iter().any(|it| same_name(it, name)));
    match targets[..] {
        [] => unsupported!("it has no fields"),
        [only] if sources.len() == cells.len() => {
            let (name, value) = (like.push(label), like.push(made(only)));
            like.fields.retain(|field| !sources.contains(&field.name));
            let columns: Settings = cells.iter().map(|it| (&it.2.name, &*it.0)).collect();
            let settings = one("columns", columns).with("name", name).with("value", value);
            Ok(RowSet { node: step.add("unpivot", settings, &[&input]).node, outlet: None, ..like })
        }
        _ => {
            let numbered = step.number(&like);
            let mut copies = Vec::new();
            for own in labels {
                let values =
                    cells.iter().filter(|it| it.0 == *own).map(|it| (made(it), it.2.sql()));
                let added = std::iter::once((label.clone(), string(own))).chain(values);
                copies.push(step.append(&numbered, added.collect()));
            }
            let all = step.add("union", Settings::default(), &copies.iter().collect::<Vec<_>>());
            let in_order = step.add("sort", one("by", vec![ROW]), &[&all]);
            Ok(step.drop(&in_order, &[&sources[..], &[ROW.to_owned()]].concat()))
        }
    }
}
