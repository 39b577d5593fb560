//! Finds the names that SQL gives to columns.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Select, SelectItem, Visit, Visitor};

/// A name, and the column that it stands for unless it stands for something computed.
pub type Alias = (String, Option<String>);

/// The column that an expression consists of.
pub fn column_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.clone()),
        Expr::Nested(inner) => column_of(inner),
        _ => None,
    }
}

/// The aliases of each SELECT, inner ones first.
pub fn aliases_in(sql: &impl Visit) -> Vec<Vec<Alias>> {
    struct Found(Vec<Vec<Alias>>);

    impl Visitor for Found {
        type Break = ();

        fn post_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
            let alias = |item: &SelectItem| match item {
                SelectItem::ExprWithAlias { expr, alias } => {
                    Some((alias.value.clone(), column_of(expr)))
                }
                _ => None,
            };
            self.0.push(select.projection.iter().filter_map(alias).collect());
            ControlFlow::Continue(())
        }
    }
    let mut found = Found(Vec::new());
    let _ = sql.visit(&mut found);
    found.0
}
