//! Expressions as Calculator steps. A `case` becomes a filter whose two branches meet again.

use lockstep_plan::{ColumnType, same_name};

use super::canvas::{Canvas, FieldMeta, Pipe, mask};
use super::elements::{ElementExt, flag, group};
use super::expression::{Expr, NULL, call, case, literal};
use crate::kettle::field_type::FieldType::{self, *};
use crate::kettle::{Outcome, unsupported};
use crate::xml::Element;

/// The steps are limited, since rewriting one function as others can repeat its arguments.
const MAX_STEPS: usize = 5000;

struct Calculation {
    function: &'static str,
    fields: Vec<String>,
    result: FieldMeta,
}

/// Compiles expressions into the steps that compute them for the rows of one pipe.
pub struct Compiler<'a, 'b> {
    pub canvas: &'b mut Canvas<'a>,
    /// The current rows. Their columns include the results of `pending`.
    pub pipe: Pipe,
    pending: Vec<Calculation>,
    /// Each column as the plan now sees it, with the field that holds it.
    pub visible: Vec<(String, String)>,
}

impl<'a, 'b> Compiler<'a, 'b> {
    pub fn new(canvas: &'b mut Canvas<'a>, pipe: &Pipe) -> Self {
        Self { canvas, pipe: pipe.clone(), pending: Vec::new(), visible: pipe.kept() }
    }

    /// Adds or replaces a column.
    pub fn set(&mut self, name: &str, expr: &Expr) -> Outcome<()> {
        let field = self.named(name, expr)?.name;
        show(&mut self.visible, name, field);
        Ok(())
    }

    /// Works as [`Self::value`] does, and gives a new field `name` if that is free.
    pub fn named(&mut self, name: &str, expr: &Expr) -> Outcome<FieldMeta> {
        let before = self.pipe.columns.len();
        let mut value = self.value(expr)?;
        let is_new = self.pipe.columns.len() > before && self.pipe.find(name).is_none();
        let last = self.pending.last_mut().zip(self.pipe.columns.last_mut());
        if let Some((last, column)) = last.filter(|(last, _)| is_new && last.result == value) {
            value.name = name.to_owned();
            (last.result, *column) = (value.clone(), value.clone());
        }
        Ok(value)
    }

    /// Returns the rows with only the visible columns.
    pub fn finish(mut self) -> Outcome<Pipe> {
        let visible = std::mem::take(&mut self.visible);
        self.flush(|name| visible.iter().any(|(_, field)| field == name));
        self.canvas.select(&self.pipe, &visible)
    }

    /// Draws the pending calculations, and keeps those of their results that are `wanted`.
    pub fn flush(&mut self, wanted: impl Fn(&str) -> bool) {
        let pending = std::mem::take(&mut self.pending);
        let is_removed =
            |name: &str| pending.iter().any(|it| it.result.name == name) && !wanted(name);
        let calculations = pending.iter().map(|Calculation { function, fields, result }| {
            let field = |at: usize| fields.get(at).map_or("", String::as_str);
            let is_constant = *function == "CONSTANT";
            let pattern = if is_constant || result.kind == Date {
                mask(result.kind)
            } else if result.kind == Text && *function == "COPY_FIELD" {
                "0"
            } else {
                ""
            };
            group("calculation", &[("field_name", &result.name), ("calc_type", function)])
                .option("field_a", field(0))
                .option("field_b", field(1))
                .option("value_type", result.kind.word())
                .option("remove", flag(is_removed(&result.name)))
                .option("conversion_mask", pattern)
                .option("decimal_symbol", if result.kind.is_number() { "." } else { "" })
                .fixed("field_c= value_length=-1 value_precision=-1")
                .fixed("grouping_symbol= currency_symbol=")
        });
        if !pending.is_empty() {
            let calculator = Element::new("Calculator").children(calculations);
            self.pipe = self.canvas.add(calculator, &[&self.pipe]);
            self.pipe.columns.retain(|column| !is_removed(&column.name));
        }
    }

    pub fn calculate(
        &mut self,
        function: &'static str,
        fields: &[&str],
        kind: FieldType,
    ) -> FieldMeta {
        let result = FieldMeta::new(self.pipe.free("_step"), kind);
        self.pipe.columns.push(result.clone());
        let fields = fields.iter().map(|&it| it.to_owned()).collect();
        self.pending.push(Calculation { function, fields, result: result.clone() });
        result
    }

    /// Returns the field that holds a value.
    pub fn value(&mut self, expr: &Expr) -> Outcome<FieldMeta> {
        let kind = self.kind(expr)?;
        self.value_as(expr, if kind == Unknown { Text } else { kind })
    }

    /// A calculation works in the type of its first field, so all are first brought to one.
    pub fn value_as(&mut self, expr: &Expr, kind: FieldType) -> Outcome<FieldMeta> {
        if self.canvas.steps.len() + self.pending.len() > MAX_STEPS {
            unsupported!("it would take over {MAX_STEPS} steps");
        }
        let own = self.kind(expr)?;
        let value = match expr {
            Expr::Literal(text, _) => {
                let text = format_literal(text.as_deref(), own, kind)?;
                return Ok(self.calculate("CONSTANT", &[&text], kind));
            }
            Expr::Column(name) => self.field(name)?,
            Expr::Cast(value, to) => match (&**value, self.kind(value)?, *to) {
                (_, Float | Decimal, ColumnType::Decimal { scale, .. }) => {
                    let exact = self.value_as(value, Decimal)?;
                    let scale = self.value(&literal(scale, Integer))?;
                    self.calculate("ROUND_STD_2", &[&exact.name, &scale.name], Decimal)
                }
                (_, Timestamp, ColumnType::Date) => {
                    self.apply("REMOVE_TIME_FROM_DATE", &[(**value).clone()], Timestamp, Date)?
                }
                _ => self.value_as(value, own)?,
            },
            Expr::Case(parts) => self.branch(parts, kind)?,
            Expr::Call(name, arguments) => self.function(expr, name, arguments, own)?,
        };
        match (value.kind, kind) {
            (Date | Timestamp, Date | Timestamp) => Ok(value),
            (same, _) if same == kind => Ok(value),
            (Integer, Float | Decimal | Text) | (Decimal, Float | Integer) | (Float, Decimal) => {
                Ok(self.calculate("COPY_FIELD", &[&value.name], kind))
            }
            (from, to) => {
                unsupported!("it turns a {} into a {} by other rules", from.word(), to.word())
            }
        }
    }

    fn field(&self, name: &str) -> Outcome<FieldMeta> {
        match self.visible.iter().find(|(own, _)| same_name(own, name)) {
            Some((_, field)) => self.pipe.column(field),
            None => unsupported!("its input has no column `{name}`"),
        }
    }

    pub fn kind(&self, expr: &Expr) -> Outcome<FieldType> {
        let (name, arguments) = match expr {
            Expr::Column(name) => return Ok(self.field(name)?.kind),
            Expr::Literal(_, kind) => return Ok(*kind),
            Expr::Cast(_, to) => return FieldType::of(*to),
            Expr::Case(parts) => return self.common_kind(&parts[1..]),
            Expr::Call(name, arguments) => (name.as_str(), arguments),
        };
        Ok(match name {
            "+" | "-" | "*" | "/" | "%" | "coalesce" | "nullif" => self.common_kind(arguments)?,
            "abs" | "round" | "ceil" | "floor" => {
                self.common_kind(&arguments[..arguments.len().min(1)])?
            }
            "||" | "upper" | "lower" => Text,
            "sqrt" => Float,
            "date_part" | "length" | "character_length" | "date diff" => Integer,
            "and" | "or" | "not" | "like" | "starts_with" | "ends_with" => Boolean,
            _ if name.starts_with(['=', '<', '>']) || name.starts_with("is ") => Boolean,
            _ => unsupported!("it has no function `{name}`"),
        })
    }

    pub fn common_kind(&self, values: &[Expr]) -> Outcome<FieldType> {
        let kinds = values.iter().map(|value| self.kind(value)).collect::<Outcome<Vec<_>>>()?;
        let widest = [Timestamp, Date, Float, Decimal, Integer, Boolean, Text];
        Ok(widest.into_iter().find(|kind| kinds.contains(kind)).unwrap_or(Unknown))
    }

    fn apply(
        &mut self,
        function: &'static str,
        values: &[Expr],
        from: FieldType,
        to: FieldType,
    ) -> Outcome<FieldMeta> {
        let fields =
            values.iter().map(|it| self.value_as(it, from)).collect::<Outcome<Vec<_>>>()?;
        Ok(self.calculate(function, &fields.iter().map(|it| &*it.name).collect::<Vec<_>>(), to))
    }

    fn function(
        &mut self,
        whole: &Expr,
        name: &str,
        arguments: &[Expr],
        kind: FieldType,
    ) -> Outcome<FieldMeta> {
        let function = match (name, arguments) {
            ("+", [_, _]) if kind.is_number() => "ADD",
            ("-", [_, _]) if kind.is_number() => "SUBTRACT",
            ("*", [_, _]) if kind.is_number() => "MULTIPLY",
            ("/", [_, _]) if kind.is_number() => "DIVIDE",
            ("%", [_, _]) if kind.is_number() => "REMAINDER",
            ("||", [_, _]) => "ADD",
            ("abs", [_]) => "ABS",
            ("ceil", [_]) => "CEIL",
            ("floor", [_]) => "FLOOR",
            ("round", [_]) => "ROUND_STD_1",
            ("sqrt", [_]) => "SQUARE_ROOT",
            ("upper", [_]) => "UPPER_CASE",
            ("lower", [_]) => "LOWER_CASE",
            ("coalesce", [_, _]) => "NVL",
            ("coalesce", [first, rest @ ..]) if rest.len() > 1 => {
                return self.value_as(&call(name, [first.clone(), call(name, rest)]), kind);
            }
            // To Kettle, empty text is NULL already.
            ("nullif", [value, empty]) if *empty == literal("", Text) => return self.value(value),
            ("nullif", [value, _]) => {
                return self.value_as(&case(call("=", arguments), NULL, value.clone()), kind);
            }
            ("length" | "character_length", [_]) => {
                return self.apply("STRING_LEN", arguments, Text, Integer);
            }
            ("round", [value, digits]) => {
                let (value, digits) = (self.value(value)?, self.value_as(digits, Integer)?);
                return Ok(self.calculate("ROUND_STD_2", &[&value.name, &digits.name], kind));
            }
            ("date_part" | "date diff", [Expr::Literal(Some(unit), _), dates @ ..]) => {
                let function = date_function(&unit.to_lowercase(), dates.len())?;
                return self.apply(function, dates, Timestamp, Integer);
            }
            _ if kind == Boolean => {
                let is_false = case(call("not", [whole.clone()]), literal(false, Boolean), NULL);
                return self
                    .value_as(&case(whole.clone(), literal(true, Boolean), is_false), Boolean);
            }
            _ => unsupported!("it has nothing for `{name}` on these values"),
        };
        self.apply(function, arguments, kind, kind)
    }

    fn branch(
        &mut self,
        [test, then, otherwise]: &[Expr; 3],
        kind: FieldType,
    ) -> Outcome<FieldMeta> {
        let branches = self.split(test)?;
        let result = FieldMeta::new(self.pipe.free("_step"), kind);
        let mut ends = Vec::new();
        for (pipe, value) in branches.iter().zip([then, otherwise]) {
            let mut compiler =
                Compiler { visible: self.visible.clone(), ..Compiler::new(self.canvas, pipe) };
            let value = compiler.value_as(value, kind)?;
            compiler.visible = [pipe.kept(), vec![(result.name.clone(), value.name)]].concat();
            ends.push(compiler.finish()?);
        }
        self.pipe = self.canvas.dummy(&[&ends[0], &ends[1]]);
        Ok(result)
    }
}

/// Makes `field` the one that holds the visible column `name`.
pub fn show(visible: &mut Vec<(String, String)>, name: &str, field: String) {
    match visible.iter_mut().find(|(own, _)| same_name(own, name)) {
        Some((_, own)) => *own = field,
        None => visible.push((name.to_owned(), field)),
    }
}

fn date_function(unit: &str, count: usize) -> Outcome<&'static str> {
    Ok(match (unit, count) {
        ("year", 1) => "YEAR_OF_DATE",
        ("quarter", 1) => "QUARTER_OF_DATE",
        ("month", 1) => "MONTH_OF_DATE",
        ("week", 1) => "WEEK_OF_YEAR_ISO8601",
        ("doy", 1) => "DAY_OF_YEAR",
        ("day", 1) => "DAY_OF_MONTH",
        ("hour", 1) => "HOUR_OF_DAY",
        ("minute", 1) => "MINUTE_OF_HOUR",
        ("days", 2) => "DATE_DIFF",
        ("hours", 2) => "DATE_DIFF_HR",
        ("minutes", 2) => "DATE_DIFF_MN",
        ("seconds", 2) => "DATE_DIFF_SEC",
        _ => unsupported!("it has no calculation for the unit `{unit}`"),
    })
}

/// Formats a literal of the type `own` as a value of `kind`, in its [`mask`]. NULL is empty.
pub fn format_literal(text: Option<&str>, own: FieldType, kind: FieldType) -> Outcome<String> {
    let Some(text) = text else { return Ok(String::new()) };
    let day = || text.parse::<chrono::NaiveDate>().ok();
    let timestamp =
        || text.replacen(' ', "T", 1).parse().ok().or_else(|| day()?.and_hms_opt(0, 0, 0));
    let value = match kind {
        Text if text.is_empty() => unsupported!("it takes empty text for NULL"),
        Text | Unknown => Some(text.to_owned()),
        Boolean => text.parse().ok().map(|it| flag(it).to_owned()),
        Integer => text.parse::<i64>().ok().map(|it| it.to_string()),
        Float | Decimal => text
            .parse::<f64>()
            .ok()
            .filter(|_| !text.contains(char::is_alphabetic))
            .map(|_| text.to_owned()),
        Date => day().map(|it| it.to_string()),
        Timestamp => timestamp().map(|it| it.to_string()).filter(|it| !it.contains('.')),
    };
    match value {
        Some(value) => Ok(value),
        None => unsupported!("it cannot take the {} `{text}` for a {}", own.word(), kind.word()),
    }
}
