//! One transformation being drawn: its steps, its hops, and the fields on each.

use std::collections::HashMap;

use lockstep_plan::{Node, same_name};

use super::elements::{ElementExt, flag, group};
use super::variables::Parameters;
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, StepNames, free_name, unsupported};
use crate::xml::Element;

#[derive(Clone, PartialEq)]
pub struct FieldMeta {
    pub name: String,
    pub kind: FieldType,
}

impl FieldMeta {
    pub fn new(name: impl Into<String>, kind: FieldType) -> Self {
        Self { name: name.into(), kind }
    }
}

/// The rows that leave a step.
#[derive(Clone, Default)]
pub struct Pipe {
    pub step: usize,
    pub columns: Vec<FieldMeta>,
    /// Kettle has the rows in another order than Lockstep would.
    pub is_shuffled: bool,
}

impl Pipe {
    pub fn find(&self, name: &str) -> Option<&FieldMeta> {
        self.columns.iter().find(|column| same_name(&column.name, name))
    }

    pub fn column(&self, name: &str) -> Outcome<FieldMeta> {
        match self.find(name) {
            Some(column) => Ok(column.clone()),
            None => unsupported!("its input has no column `{name}`"),
        }
    }

    pub fn free(&self, name: &str) -> String {
        free_name(name, |name| self.find(name).is_some())
    }

    /// Returns each column under its own name, as [`Canvas::select`] takes them.
    pub fn kept(&self) -> Vec<(String, String)> {
        self.columns.iter().map(|it| (it.name.clone(), it.name.clone())).collect()
    }

    pub fn in_order(&self) -> Outcome<()> {
        if self.is_shuffled {
            unsupported!(
                "it depends on the order of rows that Kettle does not keep; sort them first"
            );
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct KettleStep {
    pub name: String,
    /// This element is named after the step's type, and holds its options.
    pub options: Element,
    /// The options that name other steps.
    pub references: Vec<(&'static str, usize)>,
    pub description: String,
    pub position: Option<(i64, i64)>,
    pub copies: u32,
    pub partition_by: Option<String>,
}

/// The columns of each table loaded so far, by its folded name.
pub type Tables = HashMap<String, Vec<FieldMeta>>;

pub struct Canvas<'a> {
    pub variables: &'a Parameters<'a>,
    pub tables: Tables,
    pub steps: Vec<KettleStep>,
    pub hops: Vec<(usize, usize)>,
    /// Those of the hops that carry rejected rows.
    pub error_hops: Vec<(usize, usize)>,
    /// Each connection with its URL.
    pub connections: Vec<(Option<String>, Element)>,
    pub notes: Vec<String>,
    pub names: StepNames,
}

impl<'a> Canvas<'a> {
    pub fn new(variables: &'a Parameters<'a>, tables: Tables) -> Self {
        let (steps, hops, error_hops, connections, notes, names) = Default::default();
        Self { variables, tables, steps, hops, error_hops, connections, notes, names }
    }

    /// Adds a step whose rows are like those of its first input.
    pub fn add(&mut self, options: Element, inputs: &[&Pipe]) -> Pipe {
        let step = self.steps.len();
        self.steps.push(KettleStep { options, copies: 1, ..KettleStep::default() });
        self.hops.extend(inputs.iter().map(|input| (input.step, step)));
        Pipe { step, ..inputs.first().map(|&it| it.clone()).unwrap_or_default() }
    }

    pub fn refer(&mut self, from: &Pipe, option: &'static str, to: &Pipe) {
        self.steps[from.step].references.push((option, to.step));
    }

    /// Passes rows on. Those of several inputs, which must have the same fields, are mixed.
    pub fn dummy(&mut self, inputs: &[&Pipe]) -> Pipe {
        let pipe = self.add(Element::new("Dummy"), inputs);
        Pipe { is_shuffled: pipe.is_shuffled || inputs.len() > 1, ..pipe }
    }

    /// Keeps some fields, each as `(new name, old name)`.
    pub fn select(&mut self, input: &Pipe, kept: &[(String, String)]) -> Outcome<Pipe> {
        if kept == input.kept() {
            return Ok(input.clone());
        }
        if kept.is_empty() {
            unsupported!("it leaves no column");
        }
        let columns =
            kept.iter().map(|(new, old)| Ok(FieldMeta::new(new, input.column(old)?.kind)));
        let columns = columns.collect::<Outcome<_>>()?;
        let fields = kept.iter().map(|(new, old)| {
            group("field", &[("name", old), ("rename", if new == old { "" } else { new })])
        });
        let fields = Element::new("fields").children(fields).fixed("select_unspecified=N");
        Ok(Pipe { columns, ..self.add(Element::new("SelectValues").child(fields), &[input]) })
    }

    /// Fails the run if a row comes.
    pub fn abort(&mut self, input: &Pipe, message: &str) -> Pipe {
        let abort = group("Abort", &[("message", message)])
            .fixed("row_threshold=0 always_log_rows=N abort_option=ABORT_WITH_ERROR");
        self.add(abort, &[input])
    }

    /// Keeps the first row of each key. With a `message`, a second fails the run.
    pub fn unique(&mut self, input: &Pipe, key: &[&str], message: Option<&str>) -> Outcome<Pipe> {
        let fields =
            key.iter().map(|name| Ok(group("field", &[("name", &input.column(name)?.name)])));
        let unique =
            group("UniqueRowsByHashSet", &[("reject_duplicate_row", flag(message.is_some()))])
                .fixed("store_values=Y error_description=")
                .list("fields", fields.collect::<Outcome<Vec<_>>>()?);
        let unique = self.add(unique, &[input]);
        if let Some(message) = message {
            let abort = self.abort(&unique, message);
            self.error_hops.push((unique.step, abort.step));
        }
        Ok(unique)
    }

    /// Sorts by fields, each with whether it ascends.
    pub fn sort(&mut self, input: &Pipe, keys: &[(String, bool)]) -> Pipe {
        let fields = keys.iter().map(|(name, ascends)| {
            group("field", &[("name", name), ("ascending", flag(*ascends))])
                .fixed("case_sensitive=Y collator_enabled=N collator_strength=0 presorted=N")
        });
        let sort = Element::new("SortRows")
            .fixed("directory=%%java.io.tmpdir%% prefix=out sort_size=1000000 free_memory=")
            .fixed("compress=N compress_variable= unique_rows=N");
        self.add(sort.list("fields", fields), &[input])
    }

    /// Returns the name of the connection to `url`, which is added if it is new.
    pub fn connect(&mut self, name: &str, url: Option<&str>) -> Outcome<String> {
        let name_of = |connection: &Element| connection.children[0].text.clone();
        if let Some((_, known)) = self.connections.iter().find(|(own, _)| own.as_deref() == url) {
            return Ok(name_of(known));
        }
        let name =
            free_name(name, |name| self.connections.iter().any(|(_, it)| name_of(it) == name));
        self.connections.push((url.map(Into::into), self.variables.connection(&name, url)?));
        Ok(name)
    }

    /// Names and places the steps from `first` on, which stand for `node`. `main` gives its rows.
    pub fn name_steps(
        &mut self,
        first: usize,
        main: usize,
        node: &Node,
        copies: u32,
        partitioning: Option<&str>,
    ) {
        let place = |axis| node.about.layout.get(axis)?.parse::<f64>().ok().map(|it| it as i64);
        let position = place("x").zip(place("y"));
        let by =
            partitioning.and_then(|it| it.strip_prefix("hash(")?.strip_suffix(')')).map(str::trim);
        let mut helpers = 0;
        for (at, step) in self.steps.iter_mut().enumerate().skip(first) {
            if at == main {
                (step.name, step.description) =
                    (self.names.claim(&node.name), node.about.notes.join("\n"));
                step.position = position;
            } else {
                helpers += 1;
                step.name = self.names.claim(&format!("{}: {}", node.name, step.options.name));
                step.position = position.map(|(x, y)| (x, y + 64 * helpers));
            }
            let lists =
                |list: &Element| list.children.iter().any(|it| Some(&*it.children[0].text) == by);
            let groups_by = step.options.children.iter().any(|it| it.name == "group" && lists(it));
            if copies > 1 && (step.options.name == "Calculator" || groups_by) {
                step.copies = copies;
                step.partition_by = by.filter(|_| groups_by).map(Into::into);
            }
        }
    }
}

/// Returns the pattern in which values of a kind are spelled in the files that this writes.
pub fn mask(kind: FieldType) -> &'static str {
    match kind {
        FieldType::Integer => "0",
        FieldType::Float | FieldType::Decimal => "0.####################",
        FieldType::Date => "yyyy-MM-dd",
        FieldType::Timestamp => "yyyy-MM-dd HH:mm:ss",
        FieldType::Unknown | FieldType::Text | FieldType::Boolean => "",
    }
}
