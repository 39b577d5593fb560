//! The operators that match the rows of two inputs. To Kettle, a NULL key matches a NULL key.

use std::collections::HashSet;

use itertools::Itertools;
use lockstep_plan::{REJECTED, same_name};

use super::NodeArgs;
use super::canvas::{Canvas, FieldMeta, Pipe};
use super::elements::{ElementExt, group};
use super::expression::{Expr, call, case, column, literal, parse};
use super::formulas::{Compiler, format_literal, show};
use super::rows::{REASON, keep, with_column};
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, unsupported};
use crate::xml::Element;

/// Each of the first input's key columns, and the second's.
type Keys<'a> = [(&'a str, &'a str)];

fn check_keys(left: &Pipe, right: &Pipe, keys: &Keys) -> Outcome<()> {
    if keys.is_empty() {
        unsupported!("it lacks the setting `on`");
    }
    for (own, theirs) in keys {
        if left.column(own)?.kind.word() != right.column(theirs)?.kind.word() {
            unsupported!("the keys `{own}` and `{theirs}` differ in type; cast one");
        }
    }
    Ok(())
}

fn not_null<'a>(names: impl IntoIterator<Item = &'a str>) -> Expr {
    let tests = names.into_iter().map(|it| call("not", [call("is null", [column(it)])]));
    call("and", tests.collect_vec())
}

/// A Stream lookup.
pub struct Lookup<'a> {
    pub keys: &'a Keys<'a>,
    pub nulls_equal: bool,
    /// `fail`, `first` or `last`.
    pub duplicates: &'a str,
    /// Each column to take, and its default.
    pub take: Vec<(&'a str, String)>,
}

impl Lookup<'_> {
    /// Returns the rows, and the name of the field that holds each taken column.
    pub fn draw(
        &self,
        canvas: &mut Canvas,
        input: &Pipe,
        table: &Pipe,
    ) -> Outcome<(Pipe, Vec<String>)> {
        check_keys(input, table, self.keys)?;
        let theirs = self.keys.iter().map(|(_, theirs)| *theirs).collect_vec();
        let mut table = match self.nulls_equal {
            true => table.clone(),
            false => keep(canvas, table, &not_null(theirs.iter().copied()))?,
        };
        if self.duplicates != "last" {
            let message =
                (self.duplicates == "fail").then_some("a lookup has several rows for one key");
            table = canvas.unique(&table, &theirs, message)?;
        }
        // The step reads its whole table first. A source that feeds both hops would stall it.
        let mut input = input.clone();
        if !ancestors(canvas, &input).is_disjoint(&ancestors(canvas, &table)) {
            let blocking = Element::new("BlockingStep")
                .fixed("pass_all_rows=Y directory=%%java.io.tmpdir%% prefix=block")
                .fixed("cache_size=5000 compress=Y");
            input = canvas.add(blocking, &[&input]);
        }
        let keys =
            self.keys.iter().map(|(own, theirs)| group("key", &[("name", own), ("field", theirs)]));
        let (mut lookup, mut names) = (Element::new("lookup").children(keys), Vec::new());
        for (theirs, default) in &self.take {
            let (kind, name) = (table.column(theirs)?.kind, input.free(theirs));
            let value =
                group("value", &[("name", theirs), ("rename", &name), ("default", default)]);
            lookup.children.push(value.option("type", kind.word()));
            input.columns.push(FieldMeta::new(&name, kind));
            names.push(name);
        }
        let step = Element::new("StreamLookup")
            .fixed("input_sorted=N preserve_memory=N sorted_list=N integer_pair=N");
        let rows = canvas.add(step.child(lookup), &[&input, &table]);
        canvas.refer(&rows, "from", &table);
        Ok((rows, names))
    }
}

fn ancestors(canvas: &Canvas, pipe: &Pipe) -> HashSet<usize> {
    // Hops are in the order of the steps that they lead to.
    canvas.hops.iter().rfold(HashSet::from([pipe.step]), |mut found, (from, to)| {
        found.extend(found.contains(to).then_some(*from));
        found
    })
}

fn rule<'a>(node: &NodeArgs<'a>) -> &'a str {
    let implied = if node.wired.is_empty() {
        node.settings.get("default").map_or("fail", |_| "null")
    } else {
        "reject"
    };
    node.text("missing").unwrap_or(implied)
}

/// Fails on the rows that are `missing`, rejects them or keeps them, as the node says.
pub fn handle_missing(
    canvas: &mut Canvas,
    node: &mut NodeArgs,
    rows: &Pipe,
    missing: &Expr,
    lack: &str,
) -> Outcome<Pipe> {
    if rule(node) == "null" {
        return Ok(rows.clone());
    }
    let [lacking, found] = Compiler::new(canvas, rows).split(missing)?;
    if rule(node) == "reject" {
        let lacking = canvas.select(&lacking, &node.input(0)?.kept())?;
        let rejected = with_column(canvas, &lacking, REASON, &literal(lack, FieldType::Text))?;
        node.outlets.push((REJECTED.to_owned(), rejected));
    } else {
        canvas.abort(&lacking, lack);
    }
    Ok(found)
}

/// Selects the columns of `input`, with those in `set` added or replaced from the fields of `rows`.
pub fn extended(
    canvas: &mut Canvas,
    rows: &Pipe,
    input: &Pipe,
    set: impl IntoIterator<Item = (impl AsRef<str>, Expr)>,
) -> Outcome<Pipe> {
    let (mut compiler, mut visible) = (Compiler::new(canvas, rows), input.kept());
    for (name, value) in set {
        show(&mut visible, name.as_ref(), compiler.named(name.as_ref(), &value)?.name);
    }
    compiler.visible = visible;
    compiler.finish()
}

pub fn lookup(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (input, original, keys) = (node.input(0)?, node.input(1)?, node.pairs("on"));
    let duplicates = node.text("duplicates").unwrap_or("fail");
    if duplicates != "fail" {
        original.in_order()?;
    }
    let mut taken = node.pairs("take");
    if node.settings.get("take").is_none() {
        let others =
            original.columns.iter().filter(|it| !keys.iter().any(|key| same_name(key.1, &it.name)));
        taken = others.map(|it| (&*it.name, &*it.name)).collect();
    }
    let mut lookup =
        Lookup { keys: &keys, nulls_equal: node.flag("nulls_equal"), duplicates, take: Vec::new() };
    for (name, theirs) in &taken {
        let kind = original.column(theirs)?.kind;
        let default = node.pairs("default").into_iter().find(|(own, _)| same_name(own, name));
        let default = match default.map(|(_, sql)| parse(sql)).transpose()? {
            Some(Expr::Literal(text, own)) if !kind.is_temporal() => {
                format_literal(text.as_deref(), own, kind)?
            }
            Some(_) => unsupported!("the default of `{name}` is no plain number or text"),
            None if kind == FieldType::Boolean && rule(node) == "null" => {
                unsupported!("`{name}` would be false, not NULL")
            }
            None => String::new(),
        };
        lookup.take.push((theirs, default));
    }
    let (mut table, marker) = (original.clone(), original.free("_found"));
    if rule(node) != "null" {
        table = with_column(canvas, &table, &marker, &literal(1, FieldType::Integer))?;
        lookup.take.push((&marker, String::new()));
    }
    let (rows, fields) = lookup.draw(canvas, &input, &table)?;
    let missing = call("is null", [column(fields.last().map_or("", String::as_str))]);
    let rows =
        handle_missing(canvas, node, &rows, &missing, &format!("no match in {}", node.labels[1]))?;
    let taken = taken.iter().zip(&fields).map(|((name, _), field)| (name, column(field)));
    extended(canvas, &rows, &input, taken)
}

pub fn currency(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (input, code, amount) = (node.input(0)?, node.text("currency")?, node.text("amount")?);
    let keys = [vec![(code, code)], node.pairs("on")].concat();
    let take = vec![(node.text("rate").unwrap_or("rate"), String::new())];
    let lookup = Lookup { keys: &keys, nulls_equal: false, duplicates: "fail", take };
    let (rows, rate) = lookup.draw(canvas, &input, &node.input(1)?)?;
    let (rate, home) =
        (column(&rate[0]), [column(code), literal(node.text("to")?, FieldType::Text)]);
    let is_foreign = call("is distinct from", home.clone());
    let missing = call("and", [is_foreign, call("is null", [rate.clone()]), not_null([amount])]);
    let rows =
        handle_missing(canvas, node, &rows, &missing, &format!("no rate in {}", node.labels[1]))?;
    let value =
        call("*", [column(amount), case(call("=", home), literal(1, FieldType::Integer), rate)]);
    extended(canvas, &rows, &input, vec![(node.text("as").unwrap_or(amount), value)])
}

pub fn join(canvas: &mut Canvas, node: &mut NodeArgs) -> Outcome<Pipe> {
    let (left, right, keys) = (node.input(0)?, node.input(1)?, node.pairs("on"));
    let (kind, nulls_equal) = (node.text("kind").unwrap_or("inner"), node.flag("nulls_equal"));
    let joined = match kind {
        "semi" | "anti" => {
            let marker = right.free("_found");
            let table = with_column(canvas, &right, &marker, &literal(1, FieldType::Integer))?;
            let take = vec![(&*marker, String::new())];
            let lookup = Lookup { keys: &keys, nulls_equal, duplicates: "last", take };
            let (rows, found) = lookup.draw(canvas, &left, &table)?;
            let found = not_null([&*found[0]]);
            let rows =
                keep(canvas, &rows, &if kind == "semi" { found } else { call("not", [found]) })?;
            return canvas.select(&rows, &left.kept());
        }
        "cross" => {
            let other = canvas.dummy(&[&right]);
            let always =
                Element::new("condition").fixed("negated=N leftvalue= function== rightvalue=");
            let step = Element::new("JoinRows")
                .fixed("directory=%%java.io.tmpdir%% prefix=out cache_size=500");
            let rows = canvas.add(step.list("compare", [always]), &[&left, &other]);
            canvas.refer(&rows, "main", &left);
            rows
        }
        _ => merge_join(canvas, [&left, &right], &keys, kind, nulls_equal)?,
    };
    // The right side's fields follow the left's, renamed where they clash.
    let (mut rows, mut set) = (Pipe { is_shuffled: true, ..joined }, Vec::<(String, Expr)>::new());
    for FieldMeta { name, kind: own } in &right.columns {
        let field = rows.free(name);
        rows.columns.push(FieldMeta::new(&field, *own));
        if !node.is_map("on") && keys.iter().any(|(key, _)| same_name(key, name)) {
            let either = call("coalesce", [column(name), column(&field)]);
            set.extend(["right", "full"].contains(&kind).then(|| (name.clone(), either)));
            continue;
        }
        let mut new = name.clone();
        let is_taken = |new: &str| {
            left.find(new).is_some()
                || new != name && right.find(new).is_some()
                || set.iter().any(|it| same_name(&it.0, new))
        };
        while is_taken(&new) {
            new += node.text("suffix").ok().filter(|it| !it.trim().is_empty()).unwrap_or("_1");
        }
        set.push((new, column(&field)));
    }
    if kind == "full" && !nulls_equal {
        // The right side's helper, which is last.
        rows.columns.push(FieldMeta::new(rows.free(APART), FieldType::Integer));
    }
    extended(canvas, &rows, &left, set)
}

/// A key that differs between the sides wherever a true key is NULL.
const APART: &str = "_apart";

fn merge_join(
    canvas: &mut Canvas,
    [left, right]: [&Pipe; 2],
    keys: &Keys,
    kind: &str,
    nulls_equal: bool,
) -> Outcome<Pipe> {
    check_keys(left, right, keys)?;
    let (mut own, mut theirs): (Vec<_>, Vec<_>) = keys.iter().copied().unzip();
    let (mut left, mut right) = (left.clone(), right.clone());
    let number = |number| literal(number, FieldType::Integer);
    let join_type = match kind {
        "inner" => "INNER",
        "left" => "LEFT OUTER",
        "right" => "RIGHT OUTER",
        "full" => "FULL OUTER",
        other => unsupported!("it has no join of the kind `{other}`"),
    };
    match kind {
        _ if nulls_equal => {}
        "right" => left = keep(canvas, &left, &not_null(own.iter().copied()))?,
        "full" => {
            left = with_column(canvas, &left, APART, &number(0))?;
            let apart = case(not_null(theirs.iter().copied()), number(0), number(1));
            right = with_column(canvas, &right, APART, &apart)?;
            own.push(APART);
            theirs.push(APART);
        }
        _ => right = keep(canvas, &right, &not_null(theirs.iter().copied()))?,
    }
    let [left, right] = [(&left, &own), (&right, &theirs)].map(|(rows, keys)| {
        canvas.sort(rows, &keys.iter().map(|&key| (key.to_owned(), true)).collect_vec())
    });
    let key = |key: &str| Element::text("key", key);
    let step = group("MergeJoin", &[("join_type", join_type)])
        .list("keys_1", own.into_iter().map(key))
        .list("keys_2", theirs.into_iter().map(key));
    let rows = canvas.add(step, &[&left, &right]);
    canvas.refer(&rows, "step1", &left);
    canvas.refer(&rows, "step2", &right);
    Ok(rows)
}
