//! The steps that read and write files.

use lockstep_plan::{ColumnType, Format, Operator, Origin, Read, ReadOptions};

use super::convert::{convert, parse};
use super::masks::NumberMask;
use super::setup::Setup;
use super::step::{Step, one};
use super::stream::{Field, Stream, string};
use crate::kettle::kind::Kind;
use crate::kettle::{Outcome, unsupported};

pub fn csv_input(step: &mut Step) -> Outcome<Stream> {
    delimited(step, &step.setup.text("filename"))
}

pub fn text_input(step: &mut Step) -> Outcome<Stream> {
    let setup = step.setup;
    setup.ignore(
        "nr_footerlines nr_wraps nr_lines_per_page format noempty file/file_required \
         bad_line_files_extension error_line_files_extension line_number_files_extension \
         date_format_lenient date_format_locale fields/field/position rownum_field include_field",
    );
    setup.require("nr_headerlines", &["1"])?;
    setup.require("file/type", &["CSV"])?;
    setup.require("file/compression", &["None", "GZip"])?;
    match &setup.texts("file/name")[..] {
        [name] => delimited(step, name),
        _ => unsupported!("it does not name exactly one file"),
    }
}

fn delimiter(step: &Step) -> Outcome<char> {
    let text = step.scope().expand(&step.setup.text("separator"))?.replace("$[09]", "\t");
    match text.as_bytes() {
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte.into()),
        _ => unsupported!("its separator is not one ASCII character"),
    }
}

fn delimited(step: &mut Step, name: &str) -> Outcome<Stream> {
    let setup = step.setup;
    let location = step.scope().locate(name)?;
    if step.design.files.contains_key(&location) {
        unsupported!("it reads a file that the same job writes");
    }
    if !setup.flag("header") {
        unsupported!("a file with no header is not supported");
    }
    if setup.text("enclosure") != "\"" {
        unsupported!("the only enclosure supported is the double quote");
    }
    let encoding = step.scope().expand(&setup.text("encoding"))?;
    let mut options = ReadOptions {
        format: Some(Format::Csv),
        delimiter: Some(delimiter(step)?),
        encoding: Some(encoding).filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("UTF-8")),
        text: true,
        ..ReadOptions::default()
    };
    let mut kept = Vec::new();
    for it in setup.all("fields/field") {
        let field = Field::declared(it)?;
        let text = cleaned(it, &field)?;
        let is_plain = match field.kind {
            Kind::Date => field.mask == "yyyy-MM-dd",
            Kind::Integer => NumberMask::of(&field, "#")?.group.is_none(),
            Kind::Float | Kind::Decimal => NumberMask::of(&field, "#")?.is_plain(),
            _ => false,
        };
        let (stored, sql) = match is_plain && text == field.sql() {
            true => (field.column_type(), text),
            false => (ColumnType::Text, parse(&text, &field)?),
        };
        options.types.insert(field.name.clone(), stored);
        kept.push((field, sql));
    }
    if kept.is_empty() || kept.len() > options.types.len() {
        unsupported!("it has no fields, or two of one name");
    }
    let read = Operator::Read(Read { origin: Origin::Files(location), options });
    let rows = step.node(read, &[], Stream { open: true, ..Stream::default() });
    Ok(step.project(&rows, kept))
}

fn trimmed(sql: String, setup: Setup) -> Outcome<String> {
    let function = match setup.text("trim_type").as_str() {
        "" | "none" => return Ok(sql),
        "left" => "ltrim",
        "right" => "rtrim",
        "both" => "btrim",
        other => unsupported!("the trim type `{other}` is not supported"),
    };
    Ok(format!("{function}({sql}, ' ' || chr(9) || chr(10) || chr(13))"))
}

/// A field's text after its default, its marker of NULL and its trimming.
fn cleaned(setup: Setup, field: &Field) -> Outcome<String> {
    let (mut sql, default, marker) = (field.sql(), setup.text("ifnull"), setup.text("nullif"));
    if !default.is_empty() {
        sql = format!("coalesce(nullif({sql}, ''), {})", string(&default));
    }
    if !marker.is_empty() {
        let marker = string(&marker.to_lowercase());
        sql = format!("case when lower(rtrim({sql})) <> {marker} then {sql} end");
    }
    // Numbers and dates are read with any spaces around them.
    let is_text = matches!(field.kind, Kind::Text | Kind::Boolean);
    trimmed(sql.clone(), setup).map(|trimmed| if is_text { trimmed } else { sql })
}

pub fn text_output(step: &mut Step) -> Outcome<Stream> {
    let (setup, input) = (step.setup, step.input()?);
    setup.ignore("format enclosure_fix_disabled file/do_not_open_new_file_init file/fast_dump");
    setup.require("enclosure", &["\""])?;
    setup.require("encoding", &["UTF-8"])?;
    if !setup.flag("header") {
        unsupported!("a file with no header is not supported");
    }
    let extension = setup.either("file/extention", "file/extension");
    let dot = if extension.is_empty() { "" } else { "." };
    let location = step.scope().locate(&format!("{}{dot}{extension}", setup.text("file/name")))?;

    let mut written = Vec::new();
    for it in setup.all("fields/field") {
        let declared = Field::declared(it)?;
        let own = input.field(&declared.name)?;
        let kind = if own.kind == Kind::Unknown { declared.kind } else { own.kind };
        let mask = if declared.mask.is_empty() { own.mask } else { declared.mask.clone() };
        let field = Field { kind, mask, ..declared };
        let mut sql = trimmed(convert(&field.sql(), &field, Kind::Text)?, it)?;
        if !it.text("nullif").is_empty() {
            sql = format!("coalesce({sql}, {})", string(&it.text("nullif")));
        }
        written.push((Field::new(field.name, Kind::Text), sql));
    }
    if written.is_empty() {
        for field in input.all()? {
            let sql = convert(&field.sql(), field, Kind::Text)?;
            written.push((Field::new(&field.name, Kind::Text), sql));
        }
    }
    let mut settings = one("file", &*location).with("delimiter", delimiter(step)?.to_string());
    settings.set("raw_text", "true");
    if !setup.flag("file/append") {
        settings.set("replace", "true");
    }
    if step.design.files.insert(location, None).is_some() {
        unsupported!("another step writes the same file");
    }
    let text = step.project(&input, written);
    let file = step.add("append_file", settings, &[&text]);
    Ok(if step.next.is_empty() { file } else { input })
}

/// A serialized file only carries rows to a later transformation, so it becomes an edge.
pub fn serialize(step: &mut Step) -> Outcome<Stream> {
    step.setup.ignore("file/do_not_open_newfile_init");
    let (location, rows) = (step.scope().locate(&step.setup.text("file/name"))?, step.input()?);
    if step.document.flow.is_none() {
        unsupported!("only Kettle reads the file that it writes");
    }
    step.design.files.insert(location, Some(rows.clone()));
    Ok(rows)
}

pub fn deserialize(step: &mut Step) -> Outcome<Stream> {
    let location = step.scope().locate(&step.setup.text("file/name"))?;
    match step.design.files.get(&location) {
        Some(Some(rows)) => Ok(rows.clone()),
        _ => unsupported!("no earlier transformation of the job writes its file"),
    }
}
