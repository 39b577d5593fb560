//! The operators that work on the rows of one input, and `union`.

use itertools::Itertools;
use lockstep_plan::{REJECTED, Setting, same_name};

use super::NodeArgs;
use super::canvas::{Canvas, FieldMeta, Pipe};
use super::elements::{ElementExt, flag, group};
use super::expression::{Expr, NULL, call, case, column, literal, parse, parse_sort_key};
use super::formulas::Compiler;
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, unsupported};
use crate::xml::Element;

pub const REASON: &str = "_reason";

/// Keeps the rows that meet a condition.
pub fn keep(canvas: &mut Canvas, input: &Pipe, test: &Expr) -> Outcome<Pipe> {
    let mut compiler = Compiler::new(canvas, input);
    compiler.keep(test)?;
    compiler.finish()
}

/// Splits the rows into those that meet a condition, and the others.
pub fn split(canvas: &mut Canvas, input: &Pipe, test: &Expr) -> Outcome<[Pipe; 2]> {
    let [met, others] = Compiler::new(canvas, input).split(test)?;
    Ok([canvas.select(&met, &input.kept())?, canvas.select(&others, &input.kept())?])
}

pub fn with_column(canvas: &mut Canvas, input: &Pipe, name: &str, value: &Expr) -> Outcome<Pipe> {
    let mut compiler = Compiler::new(canvas, input);
    compiler.set(name, value)?;
    compiler.finish()
}

pub fn filter(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (input, test) = (node.input(0)?, parse(node.text("where")?)?);
    if node.wired.is_empty() {
        return keep(canvas, &input, &test);
    }
    let [met, others] = split(canvas, &input, &test)?;
    node.outlets.push((REJECTED.to_owned(), others));
    Ok(met)
}

pub fn router(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    node.pairs("routes").into_iter().try_fold(node.input(0)?, |rest, (outlet, test)| {
        let [met, others] = split(canvas, &rest, &parse(test)?)?;
        node.outlets.push((outlet.to_owned(), met));
        Ok(others)
    })
}

pub fn validate(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (input, rules) = (node.input(0)?, node.pairs("rules"));
    let tests: Vec<_> = rules.iter().map(|(_, test)| parse(test)).try_collect()?;
    if node.wired.is_empty() {
        return rules.iter().zip(&tests).try_fold(input, |rows, ((reason, _), test)| {
            let [good, bad] = split(canvas, &rows, test)?;
            canvas.abort(&bad, reason);
            Ok(good)
        });
    }
    let [good, bad] = split(canvas, &input, &call("and", tests.clone()))?;
    // A row gets the reason of every rule that it breaks.
    let mut compiler = Compiler::new(canvas, &bad);
    compiler.set(REASON, &NULL)?;
    for ((reason, _), test) in rules.into_iter().zip(tests) {
        let longer = call("||", [column(REASON), literal(format!("; {reason}"), FieldType::Text)]);
        let broken = call("coalesce", [longer, literal(reason, FieldType::Text)]);
        compiler.set(REASON, &case(test, column(REASON), broken))?;
    }
    node.outlets.push((REJECTED.to_owned(), compiler.finish()?));
    Ok(good)
}

pub fn function(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let mut compiler = Compiler::new(canvas, &node.input(0)?);
    node.pairs("set").into_iter().try_for_each(|(name, sql)| compiler.set(name, &parse(sql)?))?;
    compiler.finish()
}

pub fn project(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (mut compiler, mut columns) = (Compiler::new(canvas, &node.input(0)?), Vec::new());
    for (name, sql) in node.pairs("columns") {
        let value = if node.is_map("columns") { parse(sql)? } else { column(name) };
        columns.push((name.to_owned(), compiler.named(name, &value)?.name));
    }
    if !columns.is_empty() {
        compiler.visible = columns;
    }
    let dropped = node.list("drop");
    compiler.visible.retain(|(name, _)| !dropped.iter().any(|it| same_name(it, name)));
    compiler.finish()
}

pub fn slice(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (input, mut tests) = (node.input(0)?, Vec::new());
    let at = match node.settings.get("at") {
        Some(Setting::Map(at)) => &at.0[..],
        _ => &[],
    };
    for (name, value) in at {
        tests.push(match value.as_text() {
            Some(text) => call("=", [column(name), literal(text, FieldType::Text)]),
            None => call("is null", [column(name)]),
        });
    }
    let mut kept: Vec<_> =
        node.list("columns").iter().map(|&it| (it.to_owned(), it.to_owned())).collect();
    if kept.is_empty() {
        kept = input.kept();
    }
    let rows = if tests.is_empty() { input } else { keep(canvas, &input, &call("and", tests))? };
    canvas.select(&rows, &kept)
}

pub fn date_diff(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let unit = literal(node.text("unit").unwrap_or("days"), FieldType::Text);
    let value = call("date diff", [unit, column(node.text("to")?), column(node.text("from")?)]);
    with_column(canvas, &node.input(0)?, node.text("as")?, &value)
}

pub fn distinct(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (input, by) = (node.input(0)?, node.list("by"));
    if !by.is_empty() {
        input.in_order()?;
    }
    canvas.unique(&input, &by, None)
}

pub fn number(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let input = node.input(0)?;
    input.in_order()?;
    sequence(canvas, &input, node.text("column")?)
}

pub fn sequence(canvas: &mut Canvas, input: &Pipe, name: &str) -> Outcome<Pipe> {
    if input.find(name).is_some() {
        unsupported!("its input already has a column `{name}`");
    }
    // Steps whose counters have one name would share them.
    let counter = format!("counter {}", canvas.steps.len());
    let step = group("Sequence", &[("valuename", name), ("counter_name", &counter)])
        .fixed("use_database=N use_counter=Y start_at=1 increment_by=1");
    let mut rows = canvas.add(step.option("max_value", i64::MAX), &[input]);
    rows.columns.push(FieldMeta::new(name, FieldType::Integer));
    Ok(rows)
}

pub fn sort(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (input, mut keys) = (node.input(0)?, Vec::new());
    let mut compiler = Compiler::new(canvas, &input);
    for term in node.list("by") {
        let (value, order) = match input.find(term) {
            Some(_) => (column(term), Default::default()),
            None => parse_sort_key(term)?,
        };
        let ascends = order.asc.unwrap_or(true);
        // To Kettle NULL is the least value.
        if order.nulls_first.unwrap_or(!ascends) != ascends {
            let [yes, no] = [1, 0].map(|it| literal(it, FieldType::Integer));
            let is_null = case(call("is null", [value.clone()]), yes, no);
            keys.push((compiler.value(&is_null)?.name, ascends));
        }
        // A field that was sorted downwards would compare backwards ever after.
        let field = compiler.value(&value)?;
        let field = if ascends {
            field
        } else {
            compiler.calculate("COPY_FIELD", &[&field.name], field.kind)
        };
        keys.push((field.name, ascends));
    }
    compiler.flush(|_| true);
    let keyed = compiler.pipe;
    let sorted = Pipe { is_shuffled: false, ..canvas.sort(&keyed, &keys) };
    canvas.select(&sorted, &input.kept())
}

pub fn union(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let all = node.inputs.iter().flat_map(|input| &input.columns);
    let names =
        all.map(|it| &it.name).unique_by(|name| lockstep_plan::fold_name(name)).collect_vec();
    let mut aligned = Vec::<Pipe>::new();
    for input in &node.inputs {
        let (mut compiler, mut columns) = (Compiler::new(canvas, input), Vec::new());
        for &name in &names {
            let kinds =
                node.inputs.iter().filter_map(|it| Some(Expr::Literal(None, it.find(name)?.kind)));
            let kind = compiler.common_kind(&kinds.collect_vec())?;
            let value = input.find(name).map_or(NULL, |_| column(name));
            columns.push((name.clone(), compiler.value_as(&value, kind)?.name));
        }
        compiler.visible = columns;
        let rows = compiler.finish()?;
        // Two steps can have only one hop between them.
        let is_repeated = aligned.iter().any(|it| it.step == rows.step);
        aligned.push(if is_repeated { canvas.dummy(&[&rows]) } else { rows });
    }
    Ok(canvas.dummy(&aligned.iter().collect_vec()))
}

pub fn unpivot(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (input, pairs) = (node.input(0)?, node.pairs("columns"));
    let (name, value) =
        (node.text("name").unwrap_or("name"), node.text("value").unwrap_or("value"));
    let kinds: Vec<_> =
        pairs.iter().map(|(own, _)| input.column(own).map(|it| it.kind)).try_collect()?;
    let Ok(&kind) = kinds.iter().all_equal_value() else {
        unsupported!("its columns differ in type")
    };
    if input.find(name).or(input.find(value)).is_some() {
        unsupported!("its input already has a column `{name}` or `{value}`");
    }
    let fields = pairs
        .iter()
        .map(|(own, label)| group("field", &[("name", own), ("value", label), ("norm", value)]));
    let step = group("Normaliser", &[("typefield", name)]).list("fields", fields);
    let mut rows = canvas.add(step, &[&input]);
    rows.columns.retain(|it| !pairs.iter().any(|(own, _)| same_name(own, &it.name)));
    rows.columns.extend([FieldMeta::new(name, FieldType::Text), FieldMeta::new(value, kind)]);
    Ok(rows)
}

/// Computes the aggregates' arguments, groups, and then computes what surrounds the aggregates.
pub fn aggregate(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let input = node.input(0)?;
    let columns: Vec<_> = node.list("by").into_iter().map(|it| input.column(it)).try_collect()?;
    let by = Element::new("group")
        .children(columns.iter().map(|it| group("field", &[("name", &it.name)])));
    let mut kept = Pipe { columns, ..Pipe::default() };
    let mut grouping = Grouping {
        compiler: Compiler::new(canvas, &input),
        rows: kept.clone(),
        fields: Vec::new(),
    };
    let mut results = Vec::new();
    for (name, sql) in node.pairs("set") {
        results.push((name, grouping.extract(name, parse(sql)?)?));
    }
    let Grouping { mut compiler, rows, fields } = grouping;
    compiler.flush(|name| fields.iter().any(|it| it.children[1].text == name));
    let step = group("MemoryGroupBy", &[("give_back_row", flag(kept.columns.is_empty()))]);
    let prepared = compiler.pipe;
    kept.step = canvas.add(step.child(by).list("fields", fields), &[&prepared]).step;
    let mut compiler = Compiler::new(canvas, &Pipe { step: kept.step, is_shuffled: true, ..rows });
    let mut visible = kept.kept();
    for (name, value) in results {
        visible.push((name.to_owned(), compiler.named(name, &value)?.name));
    }
    compiler.visible = visible;
    compiler.finish()
}

struct Grouping<'a, 'b> {
    compiler: Compiler<'a, 'b>,
    /// The columns after grouping.
    rows: Pipe,
    fields: Vec<Element>,
}

impl Grouping<'_, '_> {
    /// Replaces each aggregate in `expr` by its field, which is called `name` if that is free.
    fn extract(&mut self, name: &str, expr: Expr) -> Outcome<Expr> {
        let inner = format!("_{name}");
        let mut all = |parts: Vec<Expr>| {
            parts.into_iter().map(|it| self.extract(&inner, it)).collect::<Outcome<Vec<_>>>()
        };
        let (function, arguments) = match expr {
            Expr::Call(function, arguments) => (function, arguments),
            Expr::Cast(value, to) => {
                return Ok(Expr::Cast(all(vec![*value])?.remove(0).into(), to));
            }
            Expr::Case(parts) => {
                let mut parts = all(parts.to_vec())?;
                return Ok(case(parts.remove(0), parts.remove(0), parts.remove(0)));
            }
            plain => return Ok(plain),
        };
        let word = match (function.as_str(), arguments.len()) {
            ("count", 0) => "COUNT_ANY",
            ("count", 1) => "COUNT_ALL",
            ("count distinct", 1) => "COUNT_DISTINCT",
            ("sum", 1) => "SUM",
            ("avg", 1) => "AVERAGE",
            ("min", 1) => "MIN",
            ("max", 1) => "MAX",
            ("stddev_pop", 1) => "STD_DEV",
            _ => return Ok(Expr::Call(function, all(arguments)?)),
        };
        let subject = match arguments.first() {
            // Kettle's mean of integers is an integer.
            Some(value)
                if word == "STD_DEV"
                    || word == "AVERAGE" && self.compiler.kind(value)? == FieldType::Integer =>
            {
                self.compiler.value_as(value, FieldType::Float)?
            }
            Some(value) => self.compiler.value(value)?,
            None => self.compiler.pipe.columns[0].clone(),
        };
        let name = self.rows.free(name);
        let kind = if word.starts_with("COUNT") { FieldType::Integer } else { subject.kind };
        self.rows.columns.push(FieldMeta::new(&name, kind));
        let field = group("field", &[("aggregate", &name), ("subject", &subject.name)]);
        self.fields.push(field.option("type", word).fixed("valuefield="));
        Ok(column(&name))
    }
}
