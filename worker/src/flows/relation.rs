//! The rows inside a node: a logical plan, its visible columns, and their order.
//!
//! Order is data. Every row carries keys that say where it belongs, which survive any shuffle, and
//! which DataFusion drops unread unless some node asks for the order. So a result is the same on
//! any number of cores, and a `sort` costs nothing until its order matters.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Projection, SortExpr, cast, ident, lit,
};
use itertools::Itertools;
use lockstep_diff::values::type_name;
use lockstep_plan::{Error, Result, fold_name};
use lockstep_sources::source::require_columns;

use super::column_list::{ColumnList, NamedExpr};
use super::errors::planning_error;
use super::expression::{choose, flow_type, unify};
use super::meter::fence_unions;
use crate::sql::functions;

/// This prefix starts the name of every hidden column.
pub(super) const HIDDEN: &str = "_lockstep_";

#[derive(Clone, Debug)]
pub(super) struct Relation {
    pub plan: LogicalPlan,
    pub columns: ColumnList,
    pub order: Vec<SortExpr>,
    /// An estimate of the number of rows.
    pub estimate: u64,
    /// Whether a filter on columns that the node did not compute may move before the node.
    pub allows_pushdown: bool,
}

pub(super) fn order_key(number: usize) -> String {
    format!("{HIDDEN}order_{number}")
}

impl Relation {
    pub fn new(
        plan: LogicalPlan,
        columns: Vec<NamedExpr>,
        order: Vec<SortExpr>,
        estimate: u64,
    ) -> Self {
        let columns = columns.into_iter().collect();
        Self { plan, columns, order, estimate, allows_pushdown: false }
    }

    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    pub fn find(&self, name: &str) -> Option<&NamedExpr> {
        self.columns.find(name)
    }

    /// `owner` names these rows in the error.
    pub fn column(&self, owner: &str, name: &str) -> Result<&NamedExpr> {
        self.find(name).ok_or_else(|| {
            let missing = require_columns(owner, &[name.to_owned()], &self.names());
            missing.err().unwrap_or_else(|| Error::bug(format!("column `{name}` is lost")))
        })
    }

    pub fn type_of(&self, value: &Expr) -> Result<DataType> {
        value.get_type(self.plan.schema()).map_err(planning_error)
    }

    /// The visible columns, as the user spelled them.
    pub fn schema(&self) -> Result<Schema> {
        let field = |it: &NamedExpr| Ok(Field::new(&it.name, self.type_of(&it.value)?, true));
        Ok(Schema::new(self.columns.iter().map(field).collect::<Result<Vec<_>>>()?))
    }

    /// Some visible columns under their folded names, as expressions see them.
    pub fn scope<'a>(&self, columns: impl Iterator<Item = &'a NamedExpr>) -> Result<DFSchema> {
        let field =
            |it: &NamedExpr| Ok(Field::new(fold_name(&it.name), self.type_of(&it.value)?, true));
        let fields = columns.map(field).collect::<Result<Vec<_>>>()?;
        DFSchema::try_from(Schema::new(fields)).map_err(planning_error)
    }

    /// For the column `name`: `then` where `condition` holds, in a type that holds both values.
    pub fn either(&self, name: &str, condition: Expr, then: Expr, otherwise: Expr) -> Result<Expr> {
        let common =
            unify(format!("column `{name}`"), &self.type_of(&then)?, &self.type_of(&otherwise)?)?;
        Ok(choose([(condition, cast(then, common.clone()))], cast(otherwise, common)))
    }

    /// Adds a column, or replaces one in its place.
    pub fn set(&mut self, name: &str, value: Expr) {
        match self.columns.position(name) {
            Some(at) => self.columns[at] = NamedExpr::new(&self.columns[at].name, value),
            None => self.columns.push(NamedExpr::new(name, value)),
        }
    }

    /// Extends the plan beneath the same visible columns.
    pub fn then(
        self,
        step: impl FnOnce(LogicalPlanBuilder) -> datafusion::error::Result<LogicalPlanBuilder>,
    ) -> Result<Self> {
        let plan =
            step(self.plan.into()).and_then(LogicalPlanBuilder::build).map_err(planning_error)?;
        Ok(Self { plan, ..self })
    }

    pub fn filter(self, condition: Expr) -> Result<Self> {
        self.then(|plan| plan.filter(condition))
    }

    /// Fails the run with `error` if any row is `bad`.
    pub fn refuse(self, bad: Expr, error: &Error, shown: Vec<(String, Expr)>) -> Result<Self> {
        let checked = self.then(|plan| plan.filter(functions::refuse(bad, error, shown)?))?;
        Ok(Self { allows_pushdown: false, ..checked })
    }

    /// Computes `values` beside all that the plan has, and gives the columns that hold them.
    pub fn add_hidden(&mut self, purpose: &str, values: Vec<Expr>) -> Result<Vec<Expr>> {
        let known = self.plan.schema().columns();
        let names = (0..values.len()).map(|at| format!("{HIDDEN}{purpose}_{}", known.len() + at));
        let names = names.collect_vec();
        let added = values.into_iter().zip(&names).map(|(value, name)| value.alias(name));
        self.project(known.into_iter().map(Expr::Column).chain(added).collect())?;
        Ok(names.into_iter().map(ident).collect())
    }

    fn project(&mut self, values: Vec<Expr>) -> Result<()> {
        let input = Arc::new(std::mem::take(&mut self.plan));
        self.plan =
            LogicalPlan::Projection(Projection::try_new(values, input).map_err(planning_error)?);
        Ok(())
    }

    /// Makes each column and each order key a column of the plan, and drops the plan's others.
    /// With a `prefix`, their names clash with those of no other rows.
    pub fn materialise_as(mut self, prefix: &str) -> Result<Self> {
        if let Some(twice) = self.columns.iter().duplicates_by(|it| fold_name(&it.name)).next() {
            return Err(Error::input(format!("two columns are named `{}`", twice.name))
                .hint("give one of them another name"));
        }
        let columns = self.columns.iter_mut().map(|it| (fold_name(&it.name), &mut it.value));
        let keys = self.order.iter_mut().enumerate().map(|(at, it)| (order_key(at), &mut it.expr));
        let mut values = Vec::new();
        for (name, value) in columns.chain(keys) {
            let name = format!("{prefix}{name}");
            values.push(std::mem::replace(value, ident(&name)).alias(name));
        }
        if values.is_empty() {
            values.push(lit(true).alias(format!("{prefix}{HIDDEN}row")));
        }
        self.project(values)?;
        Ok(self)
    }

    pub fn materialise(self) -> Result<Self> {
        self.materialise_as("")
    }

    /// Prepares a node's output, in types that scratch files can hold. So a result does not depend
    /// on where a flow is cut into stages.
    pub fn finish(mut self) -> Result<Self> {
        self.plan = fence_unions(self.plan, self.estimate).map_err(planning_error)?;
        let schema = self.plan.schema().clone();
        let columns =
            self.columns.iter_mut().map(|it| (it.name.as_str(), it.is_computed, &mut it.value));
        let keys = self.order.iter_mut().map(|key| ("the sort key", false, &mut key.expr));
        for (name, is_computed, value) in columns.chain(keys) {
            let found = value.get_type(&schema).map_err(planning_error)?;
            let wanted = match flow_type(&found) {
                DataType::Interval(_) => {
                    let message = format!("`{name}` has the type {}", type_name(&found));
                    return Err(Error::input(message).hint(
                        "a column cannot hold an interval: make it a number with date_diff",
                    ));
                }
                _ if is_computed && fold_name(name).starts_with(HIDDEN) => {
                    return Err(
                        Error::input(format!("the name `{name}` is reserved")).hint("rename it")
                    );
                }
                other => other,
            };
            if wanted != found {
                *value = cast(std::mem::take(value), wanted);
            }
        }
        self.materialise()
    }

    /// Orders rows that have no order of their own by all their values.
    pub fn order_by_values(&mut self) -> Result<()> {
        for column in self.columns.iter() {
            let data_type = self.type_of(&column.value)?;
            if !data_type.is_nested() && !data_type.is_null() {
                self.order.push(column.value.clone().sort(true, false));
            }
        }
        Ok(())
    }
}
