//! Writes a plan as a Kettle job and its transformations, of native steps only.
//!
//! Kettle needs each field's type before it runs, and has no SQL between steps. So columns are
//! followed from the sources on, and expressions become calculations, filters and branches.

mod canvas;
mod conditions;
mod document;
mod elements;
mod expression;
mod formulas;
mod joins;
mod parts;
mod rows;
mod sources;
mod tables;
mod variables;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use lockstep_plan::{Edge, Error, Node, Op, Operator, Plan, Port, Result, Setting, Settings};

use self::canvas::{Canvas, Pipe};
pub use self::sources::declare_columns;
use self::variables::Parameters;
use super::{Outcome, StepNames, Unsupported, unsupported};
use crate::variables::UNEXPANDED;

/// The settings and inputs of the node that is being written.
struct NodeArgs<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    inputs: Vec<Pipe>,
    /// What messages call each input.
    labels: Vec<String>,
    /// The outlets that something reads.
    wired: Vec<&'a str>,
    outlets: Vec<(String, Pipe)>,
}

impl<'a> NodeArgs<'a> {
    fn input(&self, place: usize) -> Outcome<Pipe> {
        self.inputs.get(place).cloned().ok_or_else(|| Unsupported("it lacks an input".to_owned()))
    }

    fn text(&self, name: &str) -> Outcome<&'a str> {
        self.settings
            .text(name)
            .ok_or_else(|| Unsupported(format!("it lacks the setting `{name}`")))
    }

    fn flag(&self, name: &str) -> bool {
        self.settings.text(name) == Some("true")
    }

    fn is_map(&self, name: &str) -> bool {
        matches!(self.settings.get(name), Some(Setting::Map(_)))
    }

    /// Returns a map's entries, or each item of a list with itself.
    fn pairs(&self, name: &str) -> Vec<(&'a str, &'a str)> {
        match self.settings.get(name) {
            Some(Setting::Map(map)) => {
                map.0.iter().map(|(key, it)| (&**key, it.as_text().unwrap_or("null"))).collect()
            }
            Some(list) => {
                list.items().iter().filter_map(Setting::as_text).map(|it| (it, it)).collect()
            }
            None => Vec::new(),
        }
    }

    fn list(&self, name: &str) -> Vec<&'a str> {
        self.pairs(name).into_iter().map(|(key, _)| key).collect()
    }
}

type Writer = fn(&mut Canvas, &mut NodeArgs) -> Outcome<Pipe>;

/// Returns the settings that Kettle can express of an operator, and the function that writes its steps.
fn writer(op: Op) -> Option<(&'static str, Writer)> {
    let found: (_, Writer) = match op {
        Op::Aggregate => ("by set", rows::aggregate),
        Op::AppendFile => ("file replace delimiter raw_text", sources::file_output),
        Op::Currency => ("amount currency to on rate as missing", joins::currency),
        Op::DateDiff => ("from to unit as", rows::date_diff),
        Op::Distinct => ("by", rows::distinct),
        Op::Filter => ("where", rows::filter),
        Op::Function => ("set", rows::function),
        Op::IdResolve => ("table on as alias at missing", tables::id_resolve),
        Op::Join => ("kind on nulls_equal suffix", joins::join),
        Op::Lookup => ("on take missing default duplicates nulls_equal", joins::lookup),
        Op::Number => ("column", rows::number),
        Op::Project => ("columns drop", rows::project),
        Op::Rollup => ("by set", rows::aggregate),
        Op::Router => ("routes", rows::router),
        Op::Series => ("column count", sources::series),
        Op::Slice => ("at columns", rows::slice),
        Op::Sort => ("by", rows::sort),
        Op::Splitter => ("", |canvas, call| Ok(canvas.dummy(&[&call.input(0)?]))),
        Op::SurrogateKey => ("table on as at missing", tables::surrogate_key),
        Op::Union => ("", rows::union),
        Op::Unpivot => ("columns name value", rows::unpivot),
        Op::Validate => ("rules", rows::validate),
        Op::Values => ("columns rows", sources::values),
        Op::Warehouse => ("table", tables::warehouse),
        Op::Diff | Op::Events | Op::Pivot | Op::Sql => return None,
    };
    Some(found)
}

/// Returns the job at `path` and its transformations, or for `.ktr` one transformation.
pub fn write_files(plan: &Plan, path: &Path) -> Result<Vec<(PathBuf, String)>> {
    plan.targets()?;
    plan.refuse_placeholders(None)?;
    let is_job = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("kjb"));
    let parts = parts::split(plan, is_job)?;
    if !is_job && parts.len() > 1 {
        return Err(Error::input("a table must be loaded before other nodes of this plan can run")
            .hint("write a job: give a name that ends in .kjb"));
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let variables = Parameters::new(path.parent().unwrap_or(path));
    let mut export = Export::new(plan, &stem);
    let (mut names, mut entries, mut files) = (StepNames::default(), Vec::new(), Vec::new());
    for part in &parts {
        let mut canvas = Canvas::new(&variables, std::mem::take(&mut export.tables));
        export.draw(&mut canvas, &part.nodes)?;
        let name = names.claim(&file_safe(part.flow.map_or("main", |flow| &flow.name)));
        let about = part.flow.filter(|_| is_job).map_or(&plan.about, |flow| &flow.about);
        let text =
            document::transformation(if is_job { &name } else { &plan.name }, about, &canvas)?;
        export.tables = canvas.tables;
        let file = format!("{stem}-{}.ktr", name.replace(' ', "."));
        files.push((if is_job { path.with_file_name(&file) } else { path.to_owned() }, text));
        entries.push((name, file));
    }
    if is_job {
        files.insert(0, (path.to_owned(), document::job(plan, &entries, &variables)?));
    }
    Ok(files)
}

fn file_safe(name: &str) -> String {
    name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-").chars().take(60).collect()
}

/// The state that lasts from one transformation to the next.
struct Export<'a> {
    plan: &'a Plan,
    stem: &'a str,
    inputs: HashMap<&'a str, Vec<&'a Edge>>,
    outputs: HashMap<&'a str, Vec<&'a Edge>>,
    /// Rows that wait in a serialized file, with its name.
    saved: HashMap<Port, (String, Pipe)>,
    files: StepNames,
    tables: canvas::Tables,
}

impl<'a> Export<'a> {
    fn new(plan: &'a Plan, stem: &'a str) -> Self {
        let (inputs, outputs, saved, files, tables) = Default::default();
        let mut export = Self { plan, stem, inputs, outputs, saved, files, tables };
        for edge in plan.edges.iter().filter(|edge| !edge.disabled) {
            export.inputs.entry(&edge.to).or_default().push(edge);
            export.outputs.entry(&edge.from).or_default().push(edge);
        }
        export
    }

    fn draw(&mut self, canvas: &mut Canvas, nodes: &[&'a Node]) -> Result<()> {
        let is_here: HashMap<_, _> = nodes.iter().map(|node| (&*node.name, *node)).collect();
        let mut pipes = HashMap::<Port, Pipe>::new();
        for &node in nodes {
            let [inputs, outputs] = [&self.inputs, &self.outputs]
                .map(|it| it.get(&*node.name).cloned().unwrap_or_default());
            let mut call = NodeArgs {
                plan: self.plan,
                settings: &Settings::default(),
                inputs: Vec::new(),
                labels: inputs
                    .iter()
                    .map(|&edge| format!("its input `{}`", Port::from(edge)))
                    .collect(),
                wired: outputs.iter().filter_map(|edge| edge.outlet.as_deref()).collect(),
                outlets: Vec::new(),
            };
            for port in inputs.iter().map(|&edge| Port::from(edge)) {
                if let (false, Some((file, like))) =
                    (pipes.contains_key(&port), self.saved.get(&port))
                {
                    pipes.insert(port.clone(), sources::deserialize(canvas, &port, file, like));
                }
                let missing = || node.blame(Error::input(format!("there is no outlet `{port}`")));
                call.inputs.push(pipes.get(&port).cloned().ok_or_else(missing)?);
            }
            let first = canvas.steps.len();
            let compare = inputs.first().and_then(|edge| is_here.get(&*edge.from));
            let main = write_node(canvas, node, compare.copied(), &mut call).map_err(
                |Unsupported(reason)| {
                    node.blame(Error::input(format!(
                        "Kettle cannot express this `{}`: {reason}",
                        node.operator.word()
                    )))
                    .hint("rewrite the node with what docs/kettle.md lists, or run the plan in Lockstep")
                },
            )?;
            let partitioning = inputs.first().and_then(|edge| edge.partitioning.as_deref());
            canvas.name_steps(first, main.step, node, parts::copies(self.plan, node), partitioning);
            pipes.insert(Port::main(&node.name), main);
            for (outlet, pipe) in call.outlets {
                pipes.insert(Port { node: node.name.clone(), outlet: Some(outlet) }, pipe);
            }
            for port in outputs
                .iter()
                .filter(|edge| !is_here.contains_key(&*edge.to))
                .map(|&edge| Port::from(edge))
            {
                if let (false, Some(pipe)) = (self.saved.contains_key(&port), pipes.get(&port)) {
                    let name = self.files.claim(&file_safe(&port.to_string()));
                    let file = format!("{}/{}-{name}.cube", variables::HERE, self.stem);
                    sources::serialize(canvas, &port, &file, pipe);
                    self.saved.insert(port, (file, pipe.clone()));
                }
            }
        }
        Ok(())
    }
}

fn write_node<'a>(
    canvas: &mut Canvas,
    node: &'a Node,
    before: Option<&Node>,
    call: &mut NodeArgs<'a>,
) -> Outcome<Pipe> {
    let activity = match (&node.operator, before.map(|node| &node.operator)) {
        (Operator::Read(read), _) => return sources::read(canvas, read, &node.schemata.output),
        (Operator::Apply(apply), Some(Operator::Diff(compare))) => {
            return tables::load(canvas, call, compare, apply);
        }
        (Operator::Diff(_) | Operator::Apply(_), _) => return call.input(0),
        (Operator::Activity(activity), _) => activity,
    };
    let Some((known, writer)) = Op::named(&activity.op).and_then(writer) else {
        unsupported!("it has no step for that");
    };
    for (name, value) in &activity.settings.0 {
        let is_off = *value == Setting::Null || value.as_text() == Some("false");
        if !is_off && !known.split(' ').any(|known| known == name) {
            unsupported!("it has nothing for `{name}`");
        }
        if !["file", "count"].contains(&&**name) && has_variable(value) {
            unsupported!("it fills in no variable in `{name}`");
        }
    }
    call.settings = &activity.settings;
    writer(canvas, call)
}

fn has_variable(setting: &Setting) -> bool {
    match setting {
        Setting::Null => false,
        Setting::Text(text) => text.contains(UNEXPANDED),
        Setting::List(items) => items.iter().any(has_variable),
        Setting::Map(map) => map.0.iter().any(|(_, value)| has_variable(value)),
    }
}
