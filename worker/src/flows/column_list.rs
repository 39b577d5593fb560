//! The visible columns of a relation, which are found by name in constant time.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use datafusion::logical_expr::Expr;
use lockstep_plan::fold_name;

#[derive(Clone, Debug)]
pub(super) struct NamedExpr {
    /// The name as the user spelled it. DataFusion sees it folded.
    pub name: String,
    /// An expression over the columns of the plan.
    pub value: Expr,
    /// Whether this node added or changed the column.
    pub is_computed: bool,
}

impl NamedExpr {
    pub fn new(name: impl Into<String>, value: Expr) -> Self {
        Self { name: name.into(), value, is_computed: true }
    }

    pub fn shown(&self) -> (String, Expr) {
        (self.name.clone(), self.value.clone())
    }
}

/// Columns in their order. Change a column's value in place, but never its name.
#[derive(Clone, Debug, Default)]
pub(super) struct ColumnList {
    list: Vec<NamedExpr>,
    /// The position of the first column of each folded name.
    positions: HashMap<String, usize>,
}

impl ColumnList {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(&fold_name(name)).copied()
    }

    pub fn find(&self, name: &str) -> Option<&NamedExpr> {
        self.position(name).map(|at| &self.list[at])
    }

    pub fn push(&mut self, column: NamedExpr) {
        self.positions.entry(fold_name(&column.name)).or_insert(self.list.len());
        self.list.push(column);
    }

    pub fn split_off(&mut self, first: usize) -> Vec<NamedExpr> {
        self.positions.retain(|_, at| *at < first);
        self.list.split_off(first)
    }

    pub fn without(&self, dropped: &[NamedExpr]) -> Self {
        let dropped: Self = dropped.iter().cloned().collect();
        self.iter().filter(|column| dropped.find(&column.name).is_none()).cloned().collect()
    }
}

impl FromIterator<NamedExpr> for ColumnList {
    fn from_iter<I: IntoIterator<Item = NamedExpr>>(columns: I) -> Self {
        let mut all = Self::default();
        columns.into_iter().for_each(|column| all.push(column));
        all
    }
}

impl Deref for ColumnList {
    type Target = [NamedExpr];

    fn deref(&self) -> &[NamedExpr] {
        &self.list
    }
}

impl DerefMut for ColumnList {
    fn deref_mut(&mut self) -> &mut [NamedExpr] {
        &mut self.list
    }
}
