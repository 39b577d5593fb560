//! What an operator is given when it builds a node: its inputs, and its settings resolved on them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, cast, ident};
use itertools::Itertools;
use lockstep_diff::values::type_name;
use lockstep_plan::{Error, Op, Result, Setting, ValueKind, fold_name};

use super::algebra::KeyPair;
use super::column_list::NamedExpr;
use super::expression::{contains, is_safe, parse};
use super::relation::Relation;
use super::step::FlowStep;

pub(super) struct Call<'a> {
    pub step: &'a FlowStep,
    pub state: &'a SessionState,
    pub inputs: Vec<Relation>,
    pub outlets: RefCell<Vec<(String, Relation)>>,
    /// The folded names of the columns that its settings have named.
    pub uses: RefCell<BTreeSet<String>>,
    pub is_volatile: Cell<bool>,
    /// Whether some value could make one of the node's expressions fail.
    pub may_fail: Cell<bool>,
}

impl<'a> Call<'a> {
    pub fn new(step: &'a FlowStep, state: &'a SessionState, inputs: Vec<Relation>) -> Self {
        let (outlets, uses, is_volatile, may_fail) = Default::default();
        Self { step, state, inputs, outlets, uses, is_volatile, may_fail }
    }

    pub fn input(&self, number: usize) -> Relation {
        self.inputs[number].clone()
    }

    /// Whether some node reads the outlet.
    pub fn is_wired(&self, outlet: &str) -> bool {
        self.step.wired.iter().any(|wired| wired == outlet)
    }

    /// Builds the outlet, if some node reads it.
    pub fn outlet(&self, name: &str, rows: impl FnOnce() -> Result<Relation>) -> Result<()> {
        if self.is_wired(name) {
            let rows = rows()?;
            self.outlets.borrow_mut().push((name.to_owned(), rows));
        }
        Ok(())
    }

    /// An error for bad rows, which names this node and its line.
    pub fn error(&self, message: impl std::fmt::Display, hint: impl std::fmt::Display) -> Error {
        self.step.blame(Error::input(message.to_string()).hint(hint))
    }

    pub fn optional(&self, setting: &str) -> Option<&'a str> {
        self.step.settings.text(setting)
    }

    pub fn text(&self, setting: &str) -> &'a str {
        self.optional(setting).unwrap_or_default()
    }

    pub fn flag(&self, setting: &str) -> bool {
        self.text(setting) == "true"
    }

    /// The word that a setting holds, or its default. YAML reads the word `null` as no value.
    pub fn word(&self, setting: &str) -> &'a str {
        let spec = Op::named(&self.step.op).and_then(|op| op.spec().setting(setting));
        match (self.step.settings.get(setting), spec.map(|it| it.kind)) {
            (Some(Setting::Text(word)), _) => word,
            (Some(_), Some(ValueKind::Word(words))) if words.contains(&"null") => "null",
            (_, Some(ValueKind::Word(words))) => words[0],
            _ => "",
        }
    }

    /// A map's entries. A list's names each stand for themselves.
    pub fn entries(&self, setting: &str) -> Vec<(&'a str, Option<&'a str>)> {
        match self.step.settings.get(setting) {
            Some(Setting::Map(map)) => {
                map.0.iter().map(|(key, it)| (&**key, it.as_text())).collect()
            }
            Some(list) => {
                list.items().iter().filter_map(|it| Some((it.as_text()?, it.as_text()))).collect()
            }
            None => Vec::new(),
        }
    }

    /// The entries of a map of SQL, where no value is SQL's NULL.
    pub fn pairs(&self, setting: &str) -> Vec<(&'a str, &'a str)> {
        self.entries(setting).into_iter().map(|(key, it)| (key, it.unwrap_or("null"))).collect()
    }

    pub fn is_map(&self, setting: &str) -> bool {
        matches!(self.step.settings.get(setting), Some(Setting::Map(_)))
    }

    /// The name of an input in error messages.
    pub fn label(&self, input: usize) -> String {
        match (self.step.inputs.get(input), &self.step.table) {
            (_, Some(table)) if input + 1 == self.inputs.len() => format!("table {table}"),
            (Some(port), _) => format!("its input `{port}`"),
            (None, _) => "its input".to_owned(),
        }
    }

    /// A column of an input, which the `setting` has named.
    pub fn named(&self, setting: &str, input: usize, name: &str) -> Result<NamedExpr> {
        self.uses.borrow_mut().insert(fold_name(name));
        let column = self.inputs[input].column(&self.label(input), name);
        column.cloned().map_err(|error| error.within(format_args!("`{setting}`")))
    }

    /// The column of the first input that a setting names.
    pub fn column(&self, setting: &str) -> Result<NamedExpr> {
        self.named(setting, 0, self.text(setting))
    }

    /// The columns of the first input that a setting lists.
    pub fn columns(&self, setting: &str) -> Result<Vec<NamedExpr>> {
        self.entries(setting).into_iter().map(|(name, _)| self.named(setting, 0, name)).collect()
    }

    /// The columns that `on` pairs: of the first input, and of another.
    pub fn keys(&self, other: usize) -> Result<Vec<KeyPair>> {
        let pair = |(a, b)| Ok((self.named("on", 0, a)?, self.named("on", other, b)?));
        match self.pairs("on") {
            pairs if pairs.is_empty() => Err(Error::input("`on` names no column")
                .hint("name the columns that must be equal, as [id] or {customer_id: id}")),
            pairs => pairs.into_iter().map(pair).collect(),
        }
    }

    /// Parses SQL over the columns of `rows`, which may contain aggregates.
    pub fn aggregate(&self, rows: &mut Relation, place: &str, text: &str) -> Result<Expr> {
        let within = |error: Error| error.within(format_args!("`{place}`"));
        // The scope has only the columns that the text names, since a node may have an expression
        // for each of thousands. An error comes from a second try with all, for its hint.
        let named = crate::sql::words(text).filter_map(|word| rows.find(&word));
        let scope = rows.scope(named.unique_by(|column| column.name.clone()))?;
        let with_all = |_| parse(self.state, text, &rows.scope(rows.columns.iter())?);
        let expr = parse(self.state, text, &scope).or_else(with_all).map_err(within)?;
        if contains(&expr, |part| matches!(part, Expr::WindowFunction(_) | Expr::Placeholder(_))) {
            let error = Error::input("a window function or parameter cannot stand here");
            return Err(within(error.hint("use a `sql` node")));
        }
        let used: Vec<_> = expr.column_refs().into_iter().map(|it| it.name.clone()).collect();
        let is_pending = |name: &String| rows.find(name).is_some_and(|it| it.value != ident(name));
        if used.iter().any(is_pending) {
            *rows = rows.clone().materialise()?;
        }
        self.uses.borrow_mut().extend(used);
        self.is_volatile.set(self.is_volatile.get() || expr.is_volatile());
        self.may_fail.set(self.may_fail.get() || !is_safe(&expr));
        rows.type_of(&expr).map_err(within)?;
        Ok(expr)
    }

    /// Parses SQL over one row at a time. `place` names it in errors.
    pub fn expression(&self, rows: &mut Relation, place: &str, text: &str) -> Result<Expr> {
        let expr = self.aggregate(rows, place, text)?;
        if contains(&expr, |part| matches!(part, Expr::AggregateFunction(_))) {
            return Err(Error::input(format!("`{place}`: an aggregate cannot stand here"))
                .hint("use an `aggregate` node"));
        }
        Ok(expr)
    }

    pub fn condition(&self, rows: &mut Relation, place: &str, text: &str) -> Result<Expr> {
        let expr = self.expression(rows, place, text)?;
        if expr.is_volatile() && !self.step.wired.is_empty() {
            return Err(Error::input(format!(
                "`{place}` could send one row both ways, or neither"
            ))
            .hint("put the random value in a column first, with a `function` node"));
        }
        match rows.type_of(&expr)? {
            DataType::Boolean => Ok(expr),
            DataType::Null => Ok(cast(expr, DataType::Boolean)),
            other => Err(Error::input(format!(
                "type mismatch: `{place}` is {}, not true or false",
                type_name(&other)
            ))
            .hint("write a condition, such as amount > 0")),
        }
    }
}
