//! Reduces SQL expressions to the few forms that Kettle's steps can compute.

use lockstep_plan::ColumnType;
use sqlparser::ast::{
    self, CastKind, CeilFloorKind, DataType, DateTimeField, DuplicateTreatment, FunctionArg,
    FunctionArgExpr, FunctionArguments, OrderByOptions, UnaryOperator, Value,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::kettle::field_type::FieldType;
use crate::kettle::{Outcome, Unsupported, unsupported};

/// This bounds the depth of every walk over an expression, and the steps that it can become.
const MAX_TOKENS: usize = 500;
/// The most parts that a value may have if it is copied.
const MAX_REPEATED: usize = 40;

#[derive(Clone, PartialEq)]
pub enum Expr {
    Column(String),
    /// `None` is NULL.
    Literal(Option<String>, FieldType),
    /// A function or an operator, in lower case. `is null`, `in` and `not` count as operators.
    Call(String, Vec<Expr>),
    Cast(Box<Expr>, ColumnType),
    /// A condition, and the values for when it holds and when it does not.
    Case(Box<[Expr; 3]>),
}

pub const NULL: Expr = Expr::Literal(None, FieldType::Unknown);

pub fn call(name: &str, arguments: impl Into<Vec<Expr>>) -> Expr {
    Expr::Call(name.to_owned(), arguments.into())
}

pub fn column(name: &str) -> Expr {
    Expr::Column(name.to_owned())
}

pub fn literal(text: impl ToString, kind: FieldType) -> Expr {
    Expr::Literal(Some(text.to_string()), kind)
}

pub fn case(test: Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr::Case(Box::new([test, then, otherwise]))
}

/// Copies a value that is compared several times, within a limit, since nested copies multiply.
fn repeated(value: &Expr) -> Outcome<Expr> {
    fn size(expr: &Expr) -> usize {
        1 + match expr {
            Expr::Column(_) | Expr::Literal(..) => 0,
            Expr::Call(_, parts) => parts.iter().map(size).sum(),
            Expr::Cast(value, _) => size(value),
            Expr::Case(parts) => parts.iter().map(size).sum(),
        }
    }
    if size(value) > MAX_REPEATED {
        unsupported!("a value that is compared several times is too long; give it a column");
    }
    Ok(value.clone())
}

pub fn parse(sql: &str) -> Outcome<Expr> {
    reduce(&parse_whole(sql, |parser| parser.parse_expr())?)
}

/// Parses one term of an `order by`.
pub fn parse_sort_key(sql: &str) -> Outcome<(Expr, OrderByOptions)> {
    let key = parse_whole(sql, |parser| parser.parse_order_by_expr())?;
    Ok((reduce(&key.expr)?, key.options))
}

/// Uses the dialect that the engine does, so that an expression means the same in both.
fn parse_whole<T>(sql: &str, parse: fn(&mut Parser) -> Result<T, ParserError>) -> Outcome<T> {
    let invalid = |error: ParserError| Unsupported(format!("it cannot read `{sql}`: {error}"));
    let tokens =
        Tokenizer::new(&GenericDialect, sql).tokenize().map_err(|it| invalid(it.into()))?;
    if tokens.iter().filter(|token| !matches!(token, Token::Whitespace(_))).count() > MAX_TOKENS {
        unsupported!("an expression has over {MAX_TOKENS} words");
    }
    let mut parser = Parser::new(&GenericDialect).with_tokens(tokens);
    let parsed = parse(&mut parser).map_err(invalid)?;
    parser.expect_token(&Token::EOF).map(|_| parsed).map_err(invalid)
}

fn reduce(sql: &ast::Expr) -> Outcome<Expr> {
    use ast::Expr as Sql;
    const WHOLE: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
    let apply = |name: &str, arguments: &[&Sql]| -> Outcome<_> {
        Ok(call(name, arguments.iter().map(|it| reduce(it)).collect::<Outcome<Vec<_>>>()?))
    };
    let test = match sql {
        Sql::Identifier(name) => column(&name.value),
        Sql::Value(value) => constant(&value.value)?,
        Sql::Nested(inner) => reduce(inner)?,
        Sql::TypedString(typed) => cast(constant(&typed.value.value)?, &typed.data_type)?,
        Sql::Cast {
            kind: CastKind::Cast | CastKind::DoubleColon,
            expr,
            data_type,
            array: false,
            format: None,
        } => cast(reduce(expr)?, data_type)?,
        Sql::UnaryOp { op: UnaryOperator::Not, expr } => apply("not", &[expr])?,
        Sql::UnaryOp { op: UnaryOperator::Minus, expr } => match reduce(expr)? {
            Expr::Literal(Some(text), kind) if kind.is_number() && !text.starts_with('-') => {
                literal(format!("-{text}"), kind)
            }
            other => call("-", [literal(0, FieldType::Integer), other]),
        },
        Sql::BinaryOp { left, op, right } => apply(&op.to_string().to_lowercase(), &[left, right])?,
        Sql::IsNull(value) | Sql::IsNotNull(value) => apply("is null", &[value])?,
        Sql::IsTrue(value) | Sql::IsNotTrue(value) => apply("is true", &[value])?,
        Sql::IsDistinctFrom(a, b) | Sql::IsNotDistinctFrom(a, b) => {
            apply("is distinct from", &[a, b])?
        }
        Sql::Like { any: false, expr, pattern, escape_char: None, .. } => {
            apply("like", &[expr, pattern])?
        }
        Sql::InList { expr, list, .. } => {
            let value = reduce(expr)?;
            let tests = list.iter().map(|item| Ok(call("=", [repeated(&value)?, reduce(item)?])));
            call("or", tests.collect::<Outcome<Vec<_>>>()?)
        }
        Sql::Between { expr, low, high, .. } => {
            let value = reduce(expr)?;
            let above = call(">=", [repeated(&value)?, reduce(low)?]);
            call("and", [above, call("<=", [value, reduce(high)?])])
        }
        Sql::Case { operand, conditions, else_result, .. } => {
            let subject = operand.as_deref().map(|it| repeated(&reduce(it)?)).transpose()?;
            let otherwise = else_result.as_deref().map_or(Ok(NULL), reduce)?;
            conditions.iter().try_rfold(otherwise, |rest, when| -> Outcome<_> {
                let equals = |value, subject: &Expr| call("=", [subject.clone(), value]);
                let test = subject.iter().fold(reduce(&when.condition)?, equals);
                Ok(case(test, reduce(&when.result)?, rest))
            })?
        }
        Sql::Ceil { expr, field } if *field == WHOLE => apply("ceil", &[expr])?,
        Sql::Floor { expr, field } if *field == WHOLE => apply("floor", &[expr])?,
        Sql::Function(function) => reduce_function(function)?,
        other => unsupported!("it has nothing for `{other}`"),
    };
    Ok(match sql {
        Sql::IsNotNull(_)
        | Sql::IsNotTrue(_)
        | Sql::IsNotDistinctFrom(..)
        | Sql::Like { negated: true, .. }
        | Sql::InList { negated: true, .. }
        | Sql::Between { negated: true, .. } => call("not", [test]),
        _ => test,
    })
}

fn reduce_function(function: &ast::Function) -> Outcome<Expr> {
    use FunctionArguments::{List, None as Absent};
    let list = match function {
        ast::Function {
            args: List(list),
            parameters: Absent,
            filter: None,
            null_treatment: None,
            over: None,
            ..
        } if list.clauses.is_empty() && function.within_group.is_empty() => list,
        _ => unsupported!("it has nothing for `{function}`"),
    };
    let mut arguments = Vec::new();
    for argument in &list.args {
        match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => arguments.push(reduce(value)?),
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if list.args.len() == 1 => {}
            other => unsupported!("it has nothing for the argument `{other}`"),
        }
    }
    let is_distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
    let name =
        function.name.to_string().to_lowercase() + if is_distinct { " distinct" } else { "" };
    Ok(call(&name, arguments))
}

fn constant(value: &Value) -> Outcome<Expr> {
    Ok(match value {
        Value::Null => NULL,
        Value::Boolean(value) => literal(value, FieldType::Boolean),
        Value::SingleQuotedString(text) => literal(text, FieldType::Text),
        Value::Number(text, false) if text.parse::<i64>().is_ok() => {
            literal(text, FieldType::Integer)
        }
        Value::Number(text, false) if !text.contains(['e', 'E']) => {
            literal(text, FieldType::Decimal)
        }
        other => unsupported!("it has nothing for the value `{other}`"),
    })
}

fn cast(value: Expr, to: &DataType) -> Outcome<Expr> {
    let to = match to {
        DataType::Float(_) => unsupported!("it has no floats of 32 bits; cast to double"),
        DataType::DoublePrecision => ColumnType::Float,
        other => other.to_string().to_lowercase().parse()?,
    };
    Ok(Expr::Cast(value.into(), to))
}
