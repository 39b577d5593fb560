//! The steps that make values: Data grid, Generate rows, Add constants and Add sequence.

use lockstep_plan::Settings;

use super::convert::{constant, literal, scale_of};
use super::options::Options;
use super::row_set::{Field, RowSet};
use super::step::{ROW, StepReader, one};
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, unsupported};

fn value(options: Options, field: &Field, text: &str) -> Outcome<Option<String>> {
    match options.flag("set_empty_string") && field.kind == FieldType::Text {
        true if text.is_empty() => Ok(Some(String::new())),
        true => unsupported!("`{}` has a value, and is also set to empty text", field.name),
        false => constant(text, field),
    }
}

pub fn grid(step: &mut StepReader) -> Outcome<RowSet> {
    let declared: Vec<_> = step.options.all("fields/field").collect();
    let mut like = RowSet::default();
    for &options in &declared {
        options.ignore("set_empty_string");
        like.push(Field::declared(options)?);
    }
    let mut rows = Vec::new();
    for line in step.options.all("data/line") {
        let items = line.texts("item").into_iter().chain(std::iter::repeat(String::new()));
        let cells = declared.iter().zip(&like.fields).zip(items);
        let row = cells.map(|((&options, field), item)| value(options, field, &item));
        rows.push(row.collect::<Outcome<Vec<_>>>()?);
    }
    let columns = like.fields.iter().enumerate().map(|(at, field)| {
        let scale = rows.iter().filter_map(|row| row[at].as_deref()).map(scale_of).max();
        (&field.name, field.kind.column_type(scale.unwrap_or(0)).to_string())
    });
    let settings = one("columns", columns.collect::<Settings>()).with("rows", rows);
    Ok(step.make("values", settings, &[], like))
}

fn constant_fields(step: &StepReader) -> Outcome<Vec<(Field, String)>> {
    let fields = step.options.all("fields/field").map(|options| {
        let field = Field::declared(options)?;
        let sql = literal(value(options, &field, &options.text("nullif"))?.as_deref(), field.kind);
        Ok((field, sql))
    });
    fields.collect()
}

pub fn generate(step: &mut StepReader) -> Outcome<RowSet> {
    step.options.ignore("interval_in_ms row_time_field last_time_field");
    let count = step.scope().number(step.options, "limit", 0)?.max(0);
    let mut series = step.add("series", one("column", ROW).with("count", count.to_string()), &[]);
    series.push(Field::new(ROW, FieldType::Integer));
    let fields = constant_fields(step)?;
    if fields.is_empty() {
        // A plan's rows need a column.
        let filler = Field::new("row", FieldType::Integer);
        step.notes.push("Kettle's rows have no fields here. These have their number.".to_owned());
        return Ok(step.project(&series, vec![(filler, ROW.to_owned())]));
    }
    Ok(step.project(&series, fields))
}

pub fn constants(step: &mut StepReader) -> Outcome<RowSet> {
    let (input, fields) = (step.input()?, constant_fields(step)?);
    Ok(step.append(&input, fields))
}

pub fn sequence(step: &mut StepReader) -> Outcome<RowSet> {
    let (options, scope) = (step.options, step.scope());
    options.ignore("use_counter connection schema seqname");
    let counter = options.text("counter_name");
    let steps = step.document.root.all("step").chain(step.document.root.all("transform"));
    if !counter.is_empty() && steps.filter(|it| it.text("counter_name") == counter).count() > 1 {
        unsupported!("it shares its counter with another step");
    }
    let number = |path, default| scope.number(options, path, default).map(i128::from);
    let (start, by) = (number("start_at", 1)?, number("increment_by", 1)?);
    let span = number("max_value", i64::MAX)? - start;
    let mut place = format!("({ROW} - 1)");
    // Past its maximum, the counter starts again.
    if span.signum() * by.signum() == 1 && span / by < i64::MAX.into() {
        place = format!("{place} % {}", span / by + 1);
    }
    let field = Field::new(options.text("valuename"), FieldType::Integer);
    let input = step.input()?;
    let numbered = step.number(&input);
    let counted = step.append(&numbered, vec![(field, format!("{start} + {place} * ({by})"))]);
    Ok(step.drop(&counted, &[ROW]))
}
