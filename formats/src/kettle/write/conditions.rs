//! SQL's conditions as those of Filter rows.
//!
//! Kettle's have two values, and compare NULL like any other. So negations are pushed down to the
//! comparisons, and each of those first asks that its fields are not NULL.

use super::canvas::Pipe;
use super::elements::{ElementExt, flag, group};
use super::expression::{Expr, call, literal};
use super::formulas::{Compiler, format_literal};
use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, unsupported};
use crate::xml::Element;

const OPPOSITES: [(&str, &str); 3] = [("=", "<>"), ("<", ">="), (">", "<=")];

enum Condition {
    /// A field, a function, and the `rightvalue` or `value` that it takes.
    Compare(String, &'static str, Vec<Element>),
    Not(Box<Condition>),
    /// `AND` or `OR`.
    Several(&'static str, Vec<Condition>),
}

impl Condition {
    fn element(self, operator: Option<&str>, is_negated: bool) -> Element {
        let start = group("condition", &[("negated", flag(is_negated))])
            .children(operator.map(|it| Element::text("operator", it)));
        match self {
            Self::Not(test) => test.element(operator, !is_negated),
            Self::Compare(field, function, right) => {
                start.option("leftvalue", field).option("function", function).children(right)
            }
            Self::Several(joiner, tests) => {
                let tests = tests
                    .into_iter()
                    .enumerate()
                    .map(|(at, it)| it.element((at > 0).then_some(joiner), false));
                start.list("conditions", tests)
            }
        }
    }

    fn unary(field: &str, function: &'static str) -> Self {
        Self::Compare(field.to_owned(), function, vec![Element::new("rightvalue")])
    }

    fn holds(self, holds: bool) -> Self {
        if holds { self } else { Self::Not(self.into()) }
    }
}

impl Compiler<'_, '_> {
    /// Keeps the rows for which a condition is true.
    pub fn keep(&mut self, expr: &Expr) -> Outcome<()> {
        self.filter(expr, "send_true_to= send_false_to=")
    }

    /// Splits the rows into those for which a condition is true, and all others.
    pub fn split(&mut self, expr: &Expr) -> Outcome<[Pipe; 2]> {
        self.filter(expr, "")?;
        Ok(["send_true_to", "send_false_to"].map(|option| {
            let branch = self.canvas.dummy(&[&self.pipe]);
            self.canvas.refer(&self.pipe, option, &branch);
            branch
        }))
    }

    fn filter(&mut self, expr: &Expr, targets: &'static str) -> Outcome<()> {
        let test = self.test(expr, true)?;
        self.flush(|_| true);
        let filter =
            Element::new("FilterRows").fixed(targets).list("compare", [test.element(None, false)]);
        self.pipe = self.canvas.add(filter, &[&self.pipe]);
        Ok(())
    }

    /// Builds a condition that holds just where `expr` is `wanted`, and so never where it is NULL.
    fn test(&mut self, expr: &Expr, wanted: bool) -> Outcome<Condition> {
        let (name, arguments) = match expr {
            Expr::Call(name, arguments) if name != "coalesce" && name != "nullif" => {
                (name.as_str(), &arguments[..])
            }
            _ => {
                return self
                    .test(&call("=", [expr.clone(), literal(true, FieldType::Boolean)]), wanted);
            }
        };
        Ok(match (name, arguments) {
            ("not", [inner]) => self.test(inner, !wanted)?,
            ("is true", [inner]) => self.test(inner, true)?.holds(wanted),
            ("and" | "or", _) => {
                let tests =
                    arguments.iter().map(|it| self.test(it, wanted)).collect::<Outcome<_>>()?;
                Condition::Several(if (name == "and") == wanted { "AND" } else { "OR" }, tests)
            }
            ("is null", [value]) => Condition::unary(
                &self.value(value)?.name,
                if wanted { "IS NULL" } else { "IS NOT NULL" },
            ),
            ("is distinct from", [a, b]) => self.compare(a, if wanted { "<>" } else { "=" }, b)?.0,
            ("like", [value, Expr::Literal(Some(pattern), _)]) => {
                let (test, fields) =
                    self.compare(value, "REGEXP", &literal(regex(pattern)?, FieldType::Text))?;
                if_not_null(&fields, test.holds(wanted))
            }
            ("starts_with" | "ends_with", [a, b]) => {
                let function = if name == "ends_with" { "ENDS WITH" } else { "STARTS WITH" };
                let (test, fields) = self.compare(a, function, b)?;
                if_not_null(&fields, test.holds(wanted))
            }
            (_, [a, b]) => {
                let mut pairs = OPPOSITES.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]);
                let Some((own, opposite)) = pairs.find(|(own, _)| *own == name) else {
                    unsupported!("`{name}` is no condition that it has");
                };
                let function = if wanted { own } else { opposite };
                let (test, fields) = self.compare(a, function, b)?;
                // Against a constant, only `<>` is true of NULL.
                if fields.len() == 1 && function != "<>" {
                    test
                } else {
                    if_not_null(&fields, test)
                }
            }
            _ => unsupported!("`{name}` is no condition that it has"),
        })
    }

    /// Returns Kettle's own comparison, and the fields in it.
    fn compare(
        &mut self,
        a: &Expr,
        function: &'static str,
        b: &Expr,
    ) -> Outcome<(Condition, Vec<String>)> {
        let kind = self.common_kind(&[a.clone(), b.clone()])?;
        let mut fields = vec![self.value_as(a, kind)?.name];
        let right = match b {
            Expr::Literal(Some(text), own) if !kind.is_temporal() => {
                let text = format_literal(Some(text), *own, kind)?;
                let value = group("value", &[("type", kind.word()), ("text", &text)])
                    .fixed("name=constant length=-1 precision=-1 isnull=N mask=");
                vec![Element::new("rightvalue"), value]
            }
            _ => {
                fields.push(self.value_as(b, kind)?.name);
                vec![Element::text("rightvalue", &fields[1])]
            }
        };
        Ok((Condition::Compare(fields[0].clone(), function, right), fields))
    }
}

fn if_not_null(fields: &[String], test: Condition) -> Condition {
    let not_null = fields.iter().map(|field| Condition::unary(field, "IS NOT NULL"));
    Condition::Several("AND", not_null.chain([test]).collect())
}

/// Rewrites a `like` pattern as a regular expression, since Kettle's LIKE has other wildcards.
fn regex(pattern: &str) -> Outcome<String> {
    if pattern.contains('\\') {
        unsupported!("it has nothing for an escape in `like`");
    }
    let piece = |c: char| match c {
        '%' => ".*".to_owned(),
        '_' => ".".to_owned(),
        _ if ".+*?()|[]{}^$".contains(c) => format!("\\{c}"),
        _ => c.to_string(),
    };
    Ok(format!("(?s){}", pattern.chars().map(piece).collect::<String>()))
}
