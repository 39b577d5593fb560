//! The steps that read and write files.

use lockstep_plan::{ColumnType, Format, Operator, Origin, Read, ReadOptions};

use super::convert::{convert, parse};
use super::masks::NumberMask;
use super::options::Options;
use super::row_set::{Field, RowSet, string};
use super::step::{StepReader, one};
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, unsupported};

pub fn csv_input(step: &mut StepReader) -> Outcome<RowSet> {
    delimited(step, &step.options.text("filename"))
}

pub fn text_input(step: &mut StepReader) -> Outcome<RowSet> {
    let options = step.options;
    options.ignore(
        "nr_footerlines nr_wraps nr_lines_per_page format noempty file/file_required \
         bad_line_files_extension error_line_files_extension line_number_files_extension \
         date_format_lenient date_format_locale fields/field/position rownum_field include_field",
    );
    options.require("nr_headerlines", &["1"])?;
    options.require("file/type", &["CSV"])?;
    options.require("file/compression", &["None", "GZip"])?;
    match &options.texts("file/name")[..] {
        [name] => delimited(step, name),
        _ => unsupported!("it does not name exactly one file"),
    }
}

fn delimiter(step: &StepReader) -> Outcome<char> {
    let text = step.scope().expand(&step.options.text("separator"))?.replace("$[09]", "\t");
    match text.as_bytes() {
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte.into()),
        _ => unsupported!("its separator is not one ASCII character"),
    }
}

fn delimited(step: &mut StepReader, name: &str) -> Outcome<RowSet> {
    let options = step.options;
    let location = step.scope().locate(name)?;
    if step.builder.files.contains_key(&location) {
        unsupported!("it reads a file that the same job writes");
    }
    if !options.flag("header") {
        unsupported!("a file with no header is not supported");
    }
    if options.text("enclosure") != "\"" {
        unsupported!("the only enclosure supported is the double quote");
    }
    let encoding = step.scope().expand(&options.text("encoding"))?;
    let mut read = ReadOptions {
        format: Some(Format::Csv),
        delimiter: Some(delimiter(step)?.into()),
        encoding: Some(encoding).filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("UTF-8")),
        text: true,
        ..ReadOptions::default()
    };
    let mut kept = Vec::new();
    for it in options.all("fields/field") {
        let field = Field::declared(it)?;
        let text = cleaned(it, &field)?;
        let is_plain = match field.kind {
            FieldType::Date => field.mask == "yyyy-MM-dd",
            FieldType::Integer => NumberMask::of(&field, "#")?.group.is_none(),
            FieldType::Float | FieldType::Decimal => NumberMask::of(&field, "#")?.is_plain(),
            _ => false,
        };
        let (stored, sql) = match is_plain && text == field.sql() {
            true => (field.column_type(), text),
            false => (ColumnType::Text, parse(&text, &field)?),
        };
        read.types.insert(field.name.clone(), stored);
        kept.push((field, sql));
    }
    if kept.is_empty() || kept.len() > read.types.len() {
        unsupported!("it has no fields, or two of one name");
    }
    let read = Operator::Read(Read { origin: Origin::Files(location), options: read });
    let rows = step.node(read, &[], RowSet { open: true, ..RowSet::default() });
    Ok(step.project(&rows, kept))
}

fn trimmed(sql: String, options: Options) -> Outcome<String> {
    let function = match options.text("trim_type").as_str() {
        "" | "none" => return Ok(sql),
        "left" => "ltrim",
        "right" => "rtrim",
        "both" => "btrim",
        other => unsupported!("the trim type `{other}` is not supported"),
    };
    Ok(format!("{function}({sql}, ' ' || chr(9) || chr(10) || chr(13))"))
}

/// Returns a field's text after its default, its marker of NULL and its trimming.
fn cleaned(options: Options, field: &Field) -> Outcome<String> {
    let (mut sql, default, marker) = (field.sql(), options.text("ifnull"), options.text("nullif"));
    if !default.is_empty() {
        sql = format!("coalesce(nullif({sql}, ''), {})", string(&default));
    }
    if !marker.is_empty() {
        let marker = string(&marker.to_lowercase());
        sql = format!("case when lower(rtrim({sql})) <> {marker} then {sql} end");
    }
    // Numbers and dates are read with any spaces around them.
    let is_text = matches!(field.kind, FieldType::Text | FieldType::Boolean);
    trimmed(sql.clone(), options).map(|trimmed| if is_text { trimmed } else { sql })
}

pub fn text_output(step: &mut StepReader) -> Outcome<RowSet> {
    let (options, input) = (step.options, step.input()?);
    options.ignore("format enclosure_fix_disabled file/do_not_open_new_file_init file/fast_dump");
    options.require("enclosure", &["\""])?;
    options.require("encoding", &["UTF-8"])?;
    if !options.flag("header") {
        unsupported!("a file with no header is not supported");
    }
    let extension = options.either("file/extention", "file/extension");
    let dot = if extension.is_empty() { "" } else { "." };
    let location =
        step.scope().locate(&format!("{}{dot}{extension}", options.text("file/name")))?;

    let mut written = Vec::new();
    for it in options.all("fields/field") {
        let declared = Field::declared(it)?;
        let own = input.field(&declared.name)?;
        let kind = if own.kind == FieldType::Unknown { declared.kind } else { own.kind };
        let mask = if declared.mask.is_empty() { own.mask } else { declared.mask.clone() };
        let field = Field { kind, mask, ..declared };
        let mut sql = trimmed(convert(&field.sql(), &field, FieldType::Text)?, it)?;
        if !it.text("nullif").is_empty() {
            sql = format!("coalesce({sql}, {})", string(&it.text("nullif")));
        }
        written.push((Field::new(field.name, FieldType::Text), sql));
    }
    if written.is_empty() {
        for field in input.all()? {
            let sql = convert(&field.sql(), field, FieldType::Text)?;
            written.push((Field::new(&field.name, FieldType::Text), sql));
        }
    }
    let mut settings = one("file", &*location).with("delimiter", delimiter(step)?.to_string());
    settings.set("raw_text", "true");
    if !options.flag("file/append") {
        settings.set("replace", "true");
    }
    if step.builder.files.insert(location, None).is_some() {
        unsupported!("another step writes the same file");
    }
    let text = step.project(&input, written);
    let file = step.add("append_file", settings, &[&text]);
    Ok(if step.next.is_empty() { file } else { input })
}

/// A serialized file only carries rows to a later transformation, so it becomes an edge.
pub fn serialize(step: &mut StepReader) -> Outcome<RowSet> {
    step.options.ignore("file/do_not_open_newfile_init");
    let (location, rows) = (step.scope().locate(&step.options.text("file/name"))?, step.input()?);
    if step.document.flow.is_none() {
        unsupported!("only Kettle reads the file that it writes");
    }
    step.builder.files.insert(location, Some(rows.clone()));
    Ok(rows)
}

pub fn deserialize(step: &mut StepReader) -> Outcome<RowSet> {
    let location = step.scope().locate(&step.options.text("file/name"))?;
    match step.builder.files.get(&location) {
        Some(Some(rows)) => Ok(rows.clone()),
        _ => unsupported!("no earlier transformation of the job writes its file"),
    }
}
