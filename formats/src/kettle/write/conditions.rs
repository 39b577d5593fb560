//! SQL's conditions as those of Filter rows.
//!
//! Kettle's have two values, and compare NULL like any other. So negations are pushed down to the
//! comparisons, and each of those first asks that its fields are not NULL.

use super::canvas::Pipe;
use super::elements::{Options, flag, group};
use super::expression::{Expr, call, literal};
use super::formulas::{Bench, spelled};
use crate::kettle::kind::Kind;
use crate::kettle::{Outcome, unsupported};
use crate::xml::Element;

const OPPOSITES: [(&str, &str); 3] = [("=", "<>"), ("<", ">="), (">", "<=")];

enum Test {
    /// A field, a function, and the `rightvalue` or `value` that it takes.
    Compare(String, &'static str, Vec<Element>),
    Not(Box<Test>),
    /// `AND` or `OR`.
    Several(&'static str, Vec<Test>),
}

impl Test {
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

impl Bench<'_, '_> {
    /// Keeps the rows for which a condition is true.
    pub fn keep(&mut self, expr: &Expr) -> Outcome<()> {
        self.filter(expr, "send_true_to= send_false_to=")
    }

    /// The rows for which a condition is true, and all others.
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

    /// True just where `expr` is `wanted`, and so never where it is NULL.
    fn test(&mut self, expr: &Expr, wanted: bool) -> Outcome<Test> {
        let (name, arguments) = match expr {
            Expr::Call(name, arguments) if name != "coalesce" && name != "nullif" => {
                (name.as_str(), &arguments[..])
            }
            _ => {
                return self.test(&call("=", [expr.clone(), literal(true, Kind::Boolean)]), wanted);
            }
        };
        Ok(match (name, arguments) {
            ("not", [inner]) => self.test(inner, !wanted)?,
            ("is true", [inner]) => self.test(inner, true)?.holds(wanted),
            ("and" | "or", _) => {
                let tests =
                    arguments.iter().map(|it| self.test(it, wanted)).collect::<Outcome<_>>()?;
                Test::Several(if (name == "and") == wanted { "AND" } else { "OR" }, tests)
            }
            ("is null", [value]) => Test::unary(
                &self.value(value)?.name,
                if wanted { "IS NULL" } else { "IS NOT NULL" },
            ),
            ("is distinct from", [a, b]) => self.compare(a, if wanted { "<>" } else { "=" }, b)?.0,
            ("like", [value, Expr::Literal(Some(pattern), _)]) => {
                let (test, fields) =
                    self.compare(value, "REGEXP", &literal(regex(pattern)?, Kind::Text))?;
                when_filled(&fields, test.holds(wanted))
            }
            ("starts_with" | "ends_with", [a, b]) => {
                let function = if name == "ends_with" { "ENDS WITH" } else { "STARTS WITH" };
                let (test, fields) = self.compare(a, function, b)?;
                when_filled(&fields, test.holds(wanted))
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
                    when_filled(&fields, test)
                }
            }
            _ => unsupported!("`{name}` is no condition that it has"),
        })
    }

    /// Kettle's own comparison, and the fields in it.
    fn compare(
        &mut self,
        a: &Expr,
        function: &'static str,
        b: &Expr,
    ) -> Outcome<(Test, Vec<String>)> {
        let kind = self.common_kind(&[a.clone(), b.clone()])?;
        let mut fields = vec![self.value_as(a, kind)?.name];
        let right = match b {
            Expr::Literal(Some(text), own) if !kind.is_moment() => {
                let text = spelled(Some(text), *own, kind)?;
                let value = group("value", &[("type", kind.word()), ("text", &text)])
                    .fixed("name=constant length=-1 precision=-1 isnull=N mask=");
                vec![Element::new("rightvalue"), value]
            }
            _ => {
                fields.push(self.value_as(b, kind)?.name);
                vec![Element::text("rightvalue", &fields[1])]
            }
        };
        Ok((Test::Compare(fields[0].clone(), function, right), fields))
    }
}

fn when_filled(fields: &[String], test: Test) -> Test {
    let filled = fields.iter().map(|field| Test::unary(field, "IS NOT NULL"));
    Test::Several("AND", filled.chain([test]).collect())
}

/// Kettle's own LIKE has other wildcards.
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
