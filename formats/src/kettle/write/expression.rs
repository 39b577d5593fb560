//! Parses as much of SQL's expressions as Kettle's steps can compute.

use lockstep_plan::ColumnType;

use crate::kettle::kind::Kind;
use crate::kettle::{Outcome, unsupported};

/// These bound the depth of every walk over an expression, and the steps that it can become.
const MAX_TOKENS: usize = 500;
const MAX_DEPTH: usize = 40;

#[derive(Clone, PartialEq)]
pub enum Expr {
    Column(String),
    /// `None` is NULL.
    Literal(Option<String>, Kind),
    /// A function or an operator, in lower case. `is null`, `in` and `not` count as operators.
    Call(String, Vec<Expr>),
    Cast(Box<Expr>, ColumnType),
    /// A condition, and the values for when it holds and when it does not.
    Case(Box<[Expr; 3]>),
}

pub const NULL: Expr = Expr::Literal(None, Kind::Unknown);

pub fn call(name: &str, arguments: impl Into<Vec<Expr>>) -> Expr {
    Expr::Call(name.to_owned(), arguments.into())
}

pub fn column(name: &str) -> Expr {
    Expr::Column(name.to_owned())
}

pub fn literal(text: impl ToString, kind: Kind) -> Expr {
    Expr::Literal(Some(text.to_string()), kind)
}

pub fn case(test: Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr::Case(Box::new([test, then, otherwise]))
}

/// A copy of a value that is compared several times. Copies within copies would multiply.
fn repeated(value: &Expr) -> Outcome<Expr> {
    fn size(expr: &Expr) -> usize {
        1 + match expr {
            Expr::Column(_) | Expr::Literal(..) => 0,
            Expr::Call(_, parts) => parts.iter().map(size).sum(),
            Expr::Cast(value, _) => size(value),
            Expr::Case(parts) => parts.iter().map(size).sum(),
        }
    }
    if size(value) > MAX_DEPTH {
        unsupported!("a value that is compared several times is too long; give it a column");
    }
    Ok(value.clone())
}

#[derive(Clone, PartialEq)]
enum Token {
    /// A keyword, a plain name or a symbol.
    Word(String),
    Name(String),
    Text(String),
    Number(String),
}

pub fn parse(sql: &str) -> Outcome<Expr> {
    match parse_start(sql)? {
        (expr, rest) if rest.is_empty() => Ok(expr),
        (_, rest) => unsupported!("it has nothing for `{rest}` in `{sql}`"),
    }
}

/// The expression that `sql` starts with, and the words after it.
pub fn parse_start(sql: &str) -> Outcome<(Expr, String)> {
    let mut parser = Parser { tokens: tokens(sql)?, depth: 0 };
    parser.tokens.reverse();
    let expr = parser.binary(0)?;
    let rest: Vec<_> =
        parser.tokens.iter().rev().map(|token| token.text().to_lowercase()).collect();
    Ok((expr, rest.join(" ")))
}

impl Token {
    fn text(&self) -> &str {
        let (Self::Word(text) | Self::Name(text) | Self::Text(text) | Self::Number(text)) = self;
        text
    }
}

fn tokens(sql: &str) -> Outcome<Vec<Token>> {
    let (mut rest, mut tokens) = (sql.trim_start(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let run = |is_part: fn(char) -> bool| rest.find(|c| !is_part(c)).unwrap_or(rest.len());
        let (length, make): (_, fn(String) -> Token) = match first {
            _ if tokens.len() == MAX_TOKENS => {
                unsupported!("an expression has over {MAX_TOKENS} words")
            }

            '\'' | '"' => {
                // A doubled quote stands for one.
                let mut ends = rest.match_indices(first).map(|(at, _)| at + 1).skip(1).step_by(2);
                let Some(end) = ends.find(|&end| !rest[end..].starts_with(first)) else {
                    unsupported!("a quote in `{sql}` is not closed");
                };
                let text = rest[1..end - 1].replace(&format!("{first}{first}"), &first.to_string());
                tokens.push(if first == '"' { Token::Name(text) } else { Token::Text(text) });
                rest = rest[end..].trim_start();
                continue;
            }
            '0'..='9' => (run(|c| c.is_alphanumeric() || c == '.'), Token::Number),
            _ if first.is_alphabetic() || first == '_' => {
                (run(|c| c.is_alphanumeric() || c == '_'), Token::Word)
            }
            _ if ["<=", ">=", "<>", "!=", "||", "::", "--"]
                .iter()
                .any(|it| rest.starts_with(it)) =>
            {
                (2, Token::Word)
            }
            _ => (first.len_utf8(), Token::Word),
        };
        tokens.push(make(rest[..length].to_owned()));
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

/// From the loosest.
const LEVELS: [&[&str]; 6] = [
    &["or"],
    &["and"],
    &[],
    &["=", "<>", "!=", "<", "<=", ">", ">="],
    &["+", "-"],
    &["*", "/", "%", "||"],
];
const NOT: usize = 2;
const COMPARISON: usize = 3;

struct Parser {
    /// Those left, the next one last.
    tokens: Vec<Token>,
    depth: usize,
}

impl Parser {
    /// Takes these words, if they all come next.
    fn take(&mut self, words: &str) -> bool {
        let mut next = self.tokens.iter().rev();
        let is_next =
            |word| matches!(next.next(), Some(Token::Word(it)) if it.eq_ignore_ascii_case(word));
        let are_next = words.split(' ').all(is_next);
        if are_next {
            self.tokens.truncate(self.tokens.len() - words.split(' ').count());
        }
        are_next
    }

    fn expect(&mut self, word: &str) -> Outcome<()> {
        if !self.take(word) {
            let found = self.tokens.last().map_or("the end", Token::text);
            unsupported!("an expression has `{found}` where `{word}` should be");
        }
        Ok(())
    }

    fn binary(&mut self, level: usize) -> Outcome<Expr> {
        let Some(operators) = LEVELS.get(level) else { return self.operand() };
        if level == NOT && self.take("not") {
            return Ok(call("not", [self.binary(NOT)?]));
        }
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = operators.iter().find(|it| self.take(it)) {
            left = call(&operator.replace("!=", "<>"), [left, self.binary(level + 1)?]);
        }
        if level == COMPARISON { self.test(left) } else { Ok(left) }
    }

    /// What may follow a value to make it a condition.
    fn test(&mut self, value: Expr) -> Outcome<Expr> {
        let is_negated = self.take("is not") || self.take("not");
        let test = if self.take("is null") || is_negated && self.take("null") {
            call("is null", [value])
        } else if self.take("is true") || is_negated && self.take("true") {
            call("is true", [value])
        } else if self.take("is distinct from") || is_negated && self.take("distinct from") {
            call("is distinct from", [value, self.binary(COMPARISON + 1)?])
        } else if self.take("like") {
            call("like", [value, self.operand()?])
        } else if self.take("in (") {
            call(
                "or",
                self.list()?
                    .into_iter()
                    .map(|it| Ok(call("=", [repeated(&value)?, it])))
                    .collect::<Outcome<Vec<_>>>()?,
            )
        } else if self.take("between") {
            let low = call(">=", [repeated(&value)?, self.binary(COMPARISON + 1)?]);
            self.expect("and")?;
            call("and", [low, call("<=", [value, self.binary(COMPARISON + 1)?])])
        } else if is_negated {
            unsupported!("it has nothing for this use of `not`")
        } else {
            value
        };
        Ok(if is_negated { call("not", [test]) } else { test })
    }

    fn list(&mut self) -> Outcome<Vec<Expr>> {
        let mut items = vec![self.binary(0)?];
        while self.take(",") {
            items.push(self.binary(0)?);
        }
        self.expect(")").map(|()| items)
    }

    fn operand(&mut self) -> Outcome<Expr> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            unsupported!("an expression is nested over {MAX_DEPTH} deep");
        }
        let mut expr = match self.tokens.pop() {
            None => unsupported!("an expression ends too soon"),
            Some(Token::Name(name)) => Expr::Column(name),
            Some(Token::Text(text)) => literal(text, Kind::Text),
            Some(Token::Number(text)) if text.parse::<i64>().is_ok() => {
                literal(text, Kind::Integer)
            }
            Some(Token::Number(text)) => match text.parse::<f64>() {
                Ok(_) if !text.contains(['e', 'E']) => literal(text, Kind::Decimal),
                _ => unsupported!("it has nothing for the number `{text}`"),
            },
            Some(Token::Word(word)) => self.word(word)?,
        };
        while self.take("::") {
            expr = Expr::Cast(expr.into(), self.column_type()?);
        }
        self.depth -= 1;
        Ok(expr)
    }

    fn word(&mut self, word: String) -> Outcome<Expr> {
        let lower = word.to_lowercase();
        let is_before_text = matches!(self.tokens.last(), Some(Token::Text(_)));
        Ok(match lower.as_str() {
            "null" => NULL,
            "true" | "false" => literal(lower, Kind::Boolean),
            "date" | "timestamp" if is_before_text => {
                Expr::Cast(self.operand()?.into(), lower.parse()?)
            }
            "(" => self.binary(0).and_then(|inner| self.expect(")").map(|()| inner))?,
            "-" => match self.operand()? {
                Expr::Literal(Some(text), kind) if kind.is_number() && !text.starts_with('-') => {
                    literal(format!("-{text}"), kind)
                }
                other => call("-", [literal(0, Kind::Integer), other]),
            },
            "case" => self.case()?,
            _ if !word.starts_with(|c: char| c.is_alphabetic() || c == '_') => {
                unsupported!("it has nothing for `{word}`")
            }
            _ if !self.take("(") => Expr::Column(word),
            "cast" => {
                let value = self.binary(0)?;
                self.expect("as")?;
                let to = self.column_type()?;
                self.expect(")").map(|()| Expr::Cast(value.into(), to))?
            }
            _ if self.take("* )") || self.take(")") => call(&lower, []),
            _ if self.take("distinct") => call(&format!("{lower} distinct"), self.list()?),
            _ => call(&lower, self.list()?),
        })
    }

    fn case(&mut self) -> Outcome<Expr> {
        let subject = if self.take("when") { None } else { Some(repeated(&self.binary(0)?)?) };
        subject.iter().try_for_each(|_| self.expect("when"))?;
        let mut branches = Vec::new();
        while branches.is_empty() || self.take("when") {
            let test = self.binary(0)?;
            self.expect("then")?;
            branches.push((
                subject.iter().fold(test, |test, it| call("=", [it.clone(), test])),
                self.binary(0)?,
            ));
        }
        let otherwise = if self.take("else") { self.binary(0)? } else { NULL };
        self.expect("end")?;
        Ok(branches.into_iter().rfold(otherwise, |rest, (test, then)| case(test, then, rest)))
    }

    fn column_type(&mut self) -> Outcome<ColumnType> {
        let mut text =
            self.tokens.pop().map(|token| token.text().to_lowercase()).unwrap_or_default();
        self.take("precision");
        if self.take("(") {
            let sizes = self.list()?.into_iter().map(|size| match size {
                Expr::Literal(Some(size), _) => size,
                _ => String::new(),
            });
            text += &format!("({})", sizes.collect::<Vec<_>>().join(","));
        }
        if text == "float" {
            unsupported!("it has no floats of 32 bits; cast to double");
        }
        Ok(text.parse()?)
    }
}
