//! Where rows come from, and the files that they go to.

use std::io::{BufRead, BufReader, Read as _};
use std::path::Path;

use itertools::Itertools;
use lockstep_plan::{
    ColumnType, Delimiter, Format, Operator, Origin, Plan, Port, Read, ReadOptions, Result,
    same_name,
};

use super::NodeArgs;
use super::canvas::{Canvas, FieldMeta, Pipe, mask};
use super::elements::{ElementExt, flag, group};
use super::formulas::format_literal;
use super::rows::sequence;
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, refuse_other_settings, unsupported};
use crate::locations::Masked;
use crate::variables::{expand, restore};
use crate::xml::Element;

/// Finds the columns of a local file, with their types.
type Examine<'a> = &'a dyn Fn(&str, &ReadOptions) -> Result<Vec<lockstep_plan::DeclaredColumn>>;

const TEXT_FILES: [(&str, char); 4] = [("csv", ','), ("tsv", '\t'), ("psv", '|'), ("txt", ',')];

/// The settings of a read that Kettle can follow. The columns' types carry `text` and `types`.
const CARRIED: &[&str] = &["format", "delimiter", "encoding", "text", "types"];

fn is_database(source: &str) -> bool {
    Masked::new(source).endpoint().is_ok_and(|endpoint| endpoint.is_database())
}

/// Returns the file that a location names in this process's environment, if there is one.
fn on_disk(location: &str) -> Option<String> {
    expand(&restore(location), Some(&crate::variable)).ok().filter(|path| Path::new(path).is_file())
}

/// Kettle must be told each file's name, separator and columns, which a plan may leave to be found.
pub fn declare_columns(plan: &mut Plan, examine: Examine) -> Result<()> {
    for node in &mut plan.nodes {
        let Operator::Read(Read { origin, options }) = &mut node.operator else { continue };
        let candidates = match &*origin {
            // Writing the node will refuse it, and name the setting.
            _ if refuse_other_settings(options, CARRIED).is_err() => continue,
            Origin::Files(file) => vec![file.clone()],
            Origin::Named { source, name } if !is_database(source) => {
                let endings = TEXT_FILES.iter().map(|(ending, _)| format!(".{ending}"));
                endings
                    .chain([String::new()])
                    .map(|ending| format!("{source}/{name}{ending}"))
                    .collect()
            }
            _ => continue,
        };
        let found = candidates.into_iter().find_map(|file| Some((on_disk(&file)?, file)));
        let Some((path, file)) = found.filter(|(_, file)| separator(file, options).is_some())
        else {
            continue;
        };
        for column in &node.schemata.output {
            options.types.extend(column.kind.map(|kind| (column.name.clone(), kind)));
        }
        let columns = examine(&path, options).map_err(|error| node.file_line.blame(error))?;
        let header = std::fs::File::open(&path)
            .ok()
            .and_then(|it| BufReader::new(it.take(1 << 20)).split(b'\n').next()?.ok());
        let splits = |mark: &char| {
            header.iter().flatten().filter(|&&byte| char::from(byte) == *mark).count() + 1
                == columns.len()
        };
        let found = [',', ';', '\t', '|'].into_iter().find(splits);
        options.delimiter = options.delimiter.take().or(found.map(Into::into));
        (*origin, node.schemata.output) = (Origin::Files(file), columns);
    }
    Ok(())
}

/// Returns the file's separator, or `None` if it is no delimited text.
fn separator(file: &str, options: &ReadOptions) -> Option<char> {
    let usual =
        TEXT_FILES.iter().find(|(ending, _)| file.to_lowercase().ends_with(&format!(".{ending}")));
    match (options.format, usual) {
        (None | Some(Format::Csv), Some((_, usual))) => {
            options.delimiter.as_ref().map_or(Some(*usual), Delimiter::as_char)
        }
        _ => None,
    }
}

/// Builds a field as the steps that read and write text declare one.
fn declared(name: &str, kind: ColumnType) -> Outcome<Element> {
    let (length, precision) = match kind {
        ColumnType::Decimal { precision, scale } => (precision.into(), scale.into()),
        _ => (-1_i16, -1_i16),
    };
    let kind = FieldType::of(kind)?;
    Ok(group("field", &[("name", name), ("type", kind.word()), ("format", mask(kind))])
        .option("decimal", if kind.is_number() { "." } else { "" })
        .option("length", length)
        .option("precision", precision)
        .fixed("currency= group="))
}

pub fn read(
    canvas: &mut Canvas,
    read: &Read,
    schema: &[lockstep_plan::DeclaredColumn],
) -> Outcome<Pipe> {
    refuse_other_settings(&read.options, CARRIED)?;
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for lockstep_plan::DeclaredColumn { name, kind } in schema {
        let set =
            read.options.types.iter().find(|(own, _)| same_name(own, name)).map(|(_, kind)| *kind);
        let Some(kind) = kind.or(set) else { unsupported!("it must be told the type of `{name}`") };
        let trim = if FieldType::of(kind)?.is_number() { "both" } else { "none" };
        fields.push(declared(name, kind)?.option("trim_type", trim));
        columns.push(FieldMeta::new(name, FieldType::of(kind)?));
    }
    if columns.is_empty() {
        unsupported!(
            "it reads CSV files, and tables whose columns `schemata: {{output: ...}}` gives"
        );
    }
    let (source, sql) = match &read.origin {
        Origin::Query { source, .. } if !is_database(source) => {
            unsupported!("it must be told which kind of database `source` is")
        }
        Origin::Query { source, sql } => (source, canvas.variables.text(sql)),
        Origin::Named { source, name } if is_database(source) => {
            (source, format!("select {} from {name}", columns.iter().map(|it| &it.name).join(", ")))
        }
        Origin::Named { name, .. } => unsupported!("its source has no CSV file `{name}`"),
        Origin::Files(file) => {
            return Ok(Pipe { columns, ..csv_input(canvas, file, &read.options, fields)? });
        }
    };
    let connection = canvas.connect("source", Some(source))?;
    query(canvas, &connection, &sql, columns)
}

fn csv_input(
    canvas: &mut Canvas,
    file: &str,
    read: &ReadOptions,
    fields: Vec<Element>,
) -> Outcome<Pipe> {
    let Some(separator) = separator(file, read).filter(|_| !file.contains('*')) else {
        unsupported!("it is written only for one CSV file");
    };
    let step = group("CsvInput", &[("filename", &canvas.variables.path(file)?)])
        .option("separator", separator)
        .option("encoding", read.encoding.as_deref().unwrap_or("UTF-8"))
        .fixed("enclosure=\" filename_field= rownum_field= include_filename=N header=Y parallel=N")
        .fixed("buffer_size=50000 lazy_conversion=N add_filename_result=N newline_possible=Y");
    Ok(canvas.add(step.list("fields", fields), &[]))
}

/// Adds a Table input, and a step that gives its fields the types that later steps count on.
pub fn query(
    canvas: &mut Canvas,
    connection: &str,
    sql: &str,
    columns: Vec<FieldMeta>,
) -> Outcome<Pipe> {
    let input = group("TableInput", &[("connection", connection), ("sql", sql)])
        .option("variables_active", flag(sql.contains("${")))
        .fixed("limit=0 lookup= execute_each_row=N lazy_conversion_active=N");
    let rows = canvas.add(input, &[]);
    let typed = |it: &FieldMeta| {
        group("meta", &[("name", &it.name), ("rename", &it.name), ("type", it.kind.word())])
            .fixed("length=-2 precision=-2")
    };
    let fields = Element::new("fields")
        .children(columns.iter().map(|it| group("field", &[("name", &it.name)])))
        .fixed("select_unspecified=N")
        .children(columns.iter().map(typed));
    Ok(Pipe { columns, ..canvas.add(Element::new("SelectValues").child(fields), &[&rows]) })
}

pub fn values(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (mut fields, mut data, mut columns) =
        (Element::new("fields"), Element::new("data"), Vec::new());
    for (name, kind) in node.pairs("columns") {
        let kind = if node.is_map("columns") { kind.parse()? } else { ColumnType::Text };
        fields.children.push(declared(name, kind)?.option("set_empty_string", "N"));
        columns.push(FieldMeta::new(name, FieldType::of(kind)?));
    }
    if columns.is_empty() {
        unsupported!("it has no columns");
    }
    for row in node.settings.get("rows").iter().flat_map(|rows| rows.items()) {
        let item = |(cell, it): (&lockstep_plan::Setting, &FieldMeta)| {
            Ok(Element::text("item", format_literal(cell.as_text(), FieldType::Text, it.kind)?))
        };
        let items = row.items().iter().zip(&columns).map(item).collect::<Outcome<Vec<_>>>()?;
        data = data.list("line", items);
    }
    Ok(Pipe { columns, ..canvas.add(Element::new("DataGrid").children([fields, data]), &[]) })
}

pub fn series(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (count, name) = (canvas.variables.text(node.text("count")?), node.text("column")?);
    let generator = group("RowGenerator", &[("limit", &count)]).fixed("fields= never_ending=N");
    let rows = canvas.add(generator, &[]);
    let numbered = sequence(canvas, &rows, name)?;
    // Naming the fields spares a reader of the file from rows that have none.
    let fields = [group("field", &[("name", name)]), Element::text("select_unspecified", "N")];
    Ok(canvas.add(Element::new("SelectValues").list("fields", fields), &[&numbered]))
}

pub fn file_output(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (input, file) = (node.input(0)?, node.text("file")?);
    let delimiter = node.text("delimiter").ok().and_then(|it| it.chars().next());
    let chosen = ReadOptions { delimiter: delimiter.map(Into::into), ..Default::default() };
    let Some(separator) = separator(file, &chosen) else {
        unsupported!("it is written only for a CSV file")
    };
    let path = canvas.variables.path(file)?;
    let (name, ending) = path.rsplit_once('.').unwrap_or_default();
    let file = group("file", &[("name", name), ("extention", ending)])
        .option("append", flag(!node.flag("replace")))
        .fixed("split=N splitevery=0");
    let field =
        |it: &FieldMeta| Ok(declared(&it.name, it.kind.column_type(20))?.fixed("trim_type=none"));
    let step = Element::new("TextFileOutput")
        .option("separator", separator)
        .fixed("enclosure=\" enclosure_forced=N enclosure_fix_disabled=N header=Y footer=N")
        .fixed("format=UNIX compression=None encoding=UTF-8 create_parent_folder=Y")
        .child(file)
        .list("fields", input.columns.iter().map(field).collect::<Outcome<Vec<_>>>()?);
    Ok(canvas.add(step, &[&input]))
}

/// Saves rows, with their types, for a later transformation.
pub fn serialize(canvas: &mut Canvas, port: &Port, file: &str, rows: &Pipe) {
    let file = group("file", &[("name", file)])
        .fixed("add_to_result_filenames=N do_not_open_newfile_init=N");
    let step = canvas.add(Element::new("CubeOutput").child(file), &[rows]).step;
    canvas.steps[step].name = canvas.names.claim(&format!("{port}: save"));
}

pub fn deserialize(canvas: &mut Canvas, port: &Port, file: &str, like: &Pipe) -> Pipe {
    let input = Element::new("CubeInput").fixed("limit=0 addfilenameresult=N");
    let step = canvas.add(input.child(group("file", &[("name", file)])), &[]).step;
    canvas.steps[step].name = canvas.names.claim(&format!("{port}: saved"));
    Pipe { step, ..like.clone() }
}
