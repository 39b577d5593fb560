//! Rewrites the expressions for which DataFusion would silently give a wrong answer.
//!
//! Its integers wrap around, its floats compare bit for bit, it compares text with numbers, and it
//! copies a date pattern that it does not know.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StringBuilder};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::expr_rewriter::FunctionRewrite;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, binary_expr, cast, lit,
};
use datafusion::physical_expr_common::datum::apply;
use itertools::Itertools;
use lockstep_diff::values::{cell_text, type_name};
use lockstep_plan::Error;

use super::date_patterns::{Purpose, to_strftime};
use crate::errors::to_datafusion;

pub(crate) const CAST_OR_DECLARE: &str =
    "cast the value, or declare the column's type where it is read";
/// How many of a refused row's values its message shows.
const SHOWN_VALUES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum StrictUdf {
    /// Takes signs as text, and one more integer than those, which it works through from the left.
    /// Nested calls would take DataFusion minutes to plan for a long sum.
    Integers,
    /// Maps -0.0 to 0.0, and every NaN to one NaN.
    Canonical,
    /// Takes a condition, an error with column names as JSON, and those columns. It fails if any
    /// row meets the condition.
    Refuse,
    /// Translates a date pattern that is no constant.
    Pattern(Purpose),
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Implementation(StrictUdf, Signature);

impl StrictUdf {
    fn udf(self) -> ScalarUDF {
        let signature = match self {
            Self::Refuse => Signature::variadic_any(Volatility::Volatile),
            Self::Canonical => Signature::exact(vec![DataType::Float64], Volatility::Immutable),
            Self::Pattern(_) => Signature::exact(vec![DataType::Utf8], Volatility::Immutable),
            Self::Integers => Signature::variadic_any(Volatility::Immutable),
        };
        Implementation(self, signature).into()
    }

    /// The arguments of `expr`, if it is a call of this function.
    fn arguments(self, expr: &Expr) -> Option<&[Expr]> {
        let Expr::ScalarFunction(call) = expr else { return None };
        (*call.func == self.udf()).then_some(&call.args)
    }
}

pub(crate) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    use StrictUdf::*;
    let patterns = [Purpose::Format, Purpose::ParseDate, Purpose::ParseTime].map(Pattern);
    [Integers, Canonical, Refuse].into_iter().chain(patterns).map(|it| Arc::new(it.udf()))
}

impl ScalarUDFImpl for Implementation {
    fn name(&self) -> &str {
        match self.0 {
            StrictUdf::Integers => "_integers",
            StrictUdf::Canonical => "_canonical",
            StrictUdf::Refuse => "_refuse",
            StrictUdf::Pattern(Purpose::Format) => "_pattern_to_format",
            StrictUdf::Pattern(Purpose::ParseDate) => "_pattern_to_parse_date",
            StrictUdf::Pattern(Purpose::ParseTime) => "_pattern_to_parse_time",
        }
    }

    fn signature(&self) -> &Signature {
        &self.1
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match self.0 {
            StrictUdf::Refuse => DataType::Boolean,
            StrictUdf::Canonical => DataType::Float64,
            StrictUdf::Integers => DataType::Int64,
            StrictUdf::Pattern(_) => DataType::Utf8,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match (self.0, &call.args[..]) {
            (StrictUdf::Integers, [ColumnarValue::Scalar(signs), first, rest @ ..]) => {
                let signs = signs.try_as_str().flatten().unwrap_or_default().chars();
                signs.zip(rest).try_fold(first.clone(), |so_far, (sign, next)| match sign {
                    '+' => apply(&so_far, next, numeric::add),
                    '-' => apply(&so_far, next, numeric::sub),
                    _ => apply(&so_far, next, numeric::mul),
                })
            }
            (StrictUdf::Canonical, [floats]) => {
                let floats = floats.to_array(call.number_rows)?;
                let canonical = |x: f64| if x.is_nan() { f64::NAN } else { x + 0.0 };
                let floats =
                    floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical);
                Ok(ColumnarValue::Array(Arc::new(floats)))
            }
            (StrictUdf::Refuse, [bad, ColumnarValue::Scalar(json), shown @ ..]) => {
                let bad = bad.to_array(call.number_rows)?;
                if bad.as_boolean().true_count() == 0 {
                    return Ok(ColumnarValue::Scalar(ScalarValue::Boolean(Some(true))));
                }
                let shown: Vec<_> = shown.iter().map(|it| it.to_array(bad.len())).try_collect()?;
                let rows = bad.as_boolean().iter().positions(|bad| bad == Some(true));
                let rows = rows.map(|row| shown.iter().map(|it| cell_text(it, row)).collect());
                Err(to_datafusion(refusal(json.try_as_str().flatten().unwrap_or_default(), rows)))
            }
            (StrictUdf::Pattern(purpose), [patterns]) => {
                let patterns = patterns.to_array(call.number_rows)?;
                let mut translated = StringBuilder::new();
                for (count, pattern) in patterns.as_string::<i32>().iter().dedup_with_count() {
                    let pattern = pattern.map(|it| to_strftime(it, purpose)).transpose();
                    let pattern = pattern.map_err(to_datafusion)?;
                    (0..count).for_each(|_| translated.append_option(pattern.as_ref()));
                }
                Ok(ColumnarValue::Array(Arc::new(translated.finish())))
            }
            _ => internal_err!("wrong arguments for {}", self.name()),
        }
    }
}

fn refusal(json: &str, rows: impl Iterator<Item = Vec<Option<String>>>) -> Error {
    let (mut error, names): (Error, Vec<String>) = match serde_json::from_str(json) {
        Ok(parsed) => parsed,
        Err(error) => return Error::bug(error),
    };
    let mut rows = rows.peekable();
    let cells = names.iter().zip(rows.peek().into_iter().flatten()).take(SHOWN_VALUES);
    let mut cells =
        cells.map(|(name, cell)| format!("{name} = {:.200}", cell.as_deref().unwrap_or("NULL")));
    error.message += &format!(": {}", cells.join(", "));
    error.offenders(names, rows)
}

/// True, unless `bad` is: then the query fails with `error`, followed by the `shown` values.
pub(crate) fn refuse(bad: Expr, error: &Error, shown: Vec<(String, Expr)>) -> Result<Expr> {
    let (names, values): (Vec<_>, Vec<_>) = shown.into_iter().unzip();
    let json =
        serde_json::to_string(&(error, names)).map_err(|it| to_datafusion(Error::bug(it)))?;
    Ok(StrictUdf::Refuse.udf().call([bad, lit(json)].into_iter().chain(values).collect()))
}

pub(crate) fn mismatch(what: impl std::fmt::Display, a: &DataType, b: &DataType) -> Error {
    let (a, b) = (type_name(a), type_name(b));
    Error::input(format!("type mismatch: {what} mixes {a} with {b}")).hint(CAST_OR_DECLARE)
}

/// Makes a value fit to be a key: values that are equal get equal bits.
pub(crate) fn canonical(value: Expr, data_type: &DataType) -> Expr {
    match data_type.is_floating() && StrictUdf::Canonical.arguments(&value).is_none() {
        true => StrictUdf::Canonical.udf().call(vec![cast(value, DataType::Float64)]),
        false => value,
    }
}

/// `left op right`, which fails if it overflows 64 bits or does not fit `result`.
fn checked(
    left: &Expr,
    op: Operator,
    right: &Expr,
    result: &DataType,
    schema: &DFSchema,
) -> Result<Expr> {
    let whole = |it: &Expr| it.clone().cast_to(&DataType::Int64, schema);
    let mut operands = match StrictUdf::Integers.arguments(left) {
        Some(earlier) => earlier.to_vec(),
        None => vec![lit(""), whole(left)?],
    };
    let signs = operands[0].as_literal().and_then(|it| it.try_as_str()?);
    operands[0] = lit(format!("{}{op}", signs.unwrap_or_default()));
    operands.push(whole(right)?);
    let value = StrictUdf::Integers.udf().call(operands);
    Ok(if *result == DataType::Int64 { value } else { cast(value, result.clone()) })
}

/// A call of `to_char`, `to_date` or the like, with its patterns in strftime's style.
fn with_strftime(call: &ScalarFunction, purpose: Purpose, schema: &DFSchema) -> Result<Expr> {
    let mut arguments = call.args.clone();
    let [value, patterns @ ..] = &mut arguments[..] else { return Ok(call.func.call(arguments)) };
    let value_type = value.get_type(schema)?;
    for pattern in patterns {
        // DataFusion would ignore the pattern, and take 20310115 for a count of days or seconds.
        if purpose != Purpose::Format && value.get_type(schema)?.is_numeric() {
            *value = cast(value.clone(), DataType::Utf8);
        }
        let text = pattern.as_literal().and_then(|it| it.try_as_str()?);
        *pattern = match (text, &value_type) {
            (Some(text), DataType::Duration(_))
                if ["pretty", "iso8601"].contains(&&*text.to_lowercase()) =>
            {
                continue;
            }
            (_, DataType::Duration(_)) => {
                let error =
                    Error::input(format!("a duration has no pattern {}", pattern.human_display()));
                return Err(to_datafusion(error.hint("give 'pretty' or 'ISO8601'")));
            }
            (Some(text), _) => lit(to_strftime(text, purpose).map_err(to_datafusion)?),
            _ if StrictUdf::Pattern(purpose).arguments(pattern).is_some() => continue,
            _ => {
                StrictUdf::Pattern(purpose).udf().call(vec![cast(pattern.clone(), DataType::Utf8)])
            }
        };
    }
    Ok(call.func.call(arguments))
}

/// Applies the rules above to every expression of a query.
#[derive(Debug)]
pub(crate) struct Strict;

impl Strict {
    /// Rewrites an expression that no query's analyser will see.
    pub fn throughout(expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let options = ConfigOptions::default();
        Ok(expr.transform_up(|part| Self.rewrite(part, schema, &options))?.data)
    }
}

impl FunctionRewrite for Strict {
    fn name(&self) -> &str {
        "strict"
    }

    fn rewrite(
        &self,
        expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> Result<Transformed<Expr>> {
        use Operator::*;
        // DataFusion's own checks report an expression that has no type.
        let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
        let check = |a: &Expr, b: &Expr| {
            // Quoted text stands for a value of whatever type it meets.
            let is_text = |it: &Expr| type_of(it).is_string() && !matches!(it, Expr::Literal(..));
            let is_other = |it: &Expr| !type_of(it).is_string() && !type_of(it).is_null();
            match (is_text(a) && is_other(b)) || (is_text(b) && is_other(a)) {
                true => {
                    let what = format!("`{}`", expr.human_display());
                    Err(to_datafusion(mismatch(what, &type_of(a), &type_of(b))))
                }
                false => Ok(()),
            }
        };
        if let Expr::ScalarFunction(call) = &expr
            && let Some(purpose) = Purpose::of(call.name())
        {
            return with_strftime(call, purpose, schema).map(Transformed::yes);
        }
        let (left, op, right) = match &expr {
            Expr::Negative(it) if type_of(it).is_signed_integer() => {
                return checked(&lit(0_i64), Minus, it, &type_of(it), schema).map(Transformed::yes);
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => (&**left, *op, &**right),
            Expr::InList(it) => {
                it.list.iter().try_for_each(|item| check(&it.expr, item))?;
                return Ok(Transformed::no(expr));
            }
            Expr::ScalarFunction(it)
                if ["coalesce", "nvl", "nullif", "greatest", "least"].contains(&it.name()) =>
            {
                it.args.iter().tuple_combinations().try_for_each(|(a, b)| check(a, b))?;
                return Ok(Transformed::no(expr));
            }
            // Were the analyser to cast the digits, `round` would no longer narrow a decimal's scale.
            Expr::ScalarFunction(it) if it.name() == "round" => {
                let [value, Expr::Literal(digits @ ScalarValue::Int64(_), _)] = &it.args[..] else {
                    return Ok(Transformed::no(expr));
                };
                let digits = lit(digits.cast_to(&DataType::Int32)?);
                return Ok(Transformed::yes(it.func.call(vec![value.clone(), digits])));
            }
            Expr::Between(it) => {
                check(&it.expr, &it.low).and_then(|()| check(&it.expr, &it.high))?;
                return Ok(Transformed::no(expr));
            }
            _ => return Ok(Transformed::no(expr)),
        };
        let types = [left, right].map(type_of);
        match op {
            Plus | Minus | Multiply if types.iter().all(DataType::is_integer) => {
                match type_of(&expr) {
                    result if result.is_integer() => {
                        checked(left, op, right, &result, schema).map(Transformed::yes)
                    }
                    _ => Ok(Transformed::no(expr)),
                }
            }
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => {
                check(left, right)?;
                if !types.iter().any(DataType::is_floating) {
                    return Ok(Transformed::no(expr));
                }
                let [left, right] =
                    [left, right].map(|it| canonical(it.clone(), &DataType::Float64));
                Ok(Transformed::yes(binary_expr(left, op, right)))
            }
            _ => Ok(Transformed::no(expr)),
        }
    }
}
