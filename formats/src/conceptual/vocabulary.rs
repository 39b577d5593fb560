//! The words that may follow `op:` in a diagram, beside the operators, and what patterns need to
//! know of the operators.

use lockstep_plan::{Activity, Op};

/// Reads a business event, from its table or as it is pushed.
pub const EXTRACT: &str = "extract";
/// An entry of `tables:`.
pub const LOAD: &str = "load";
/// Does nothing to rows.
pub const NONE: &str = "none";

const TEMPLATES: [(&str, Op); 7] = [
    ("idResolve", Op::IdResolve),
    ("lkupTable", Op::Lookup),
    ("dateDiff", Op::DateDiff),
    ("currCvt", Op::Currency),
    ("appendFile", Op::AppendFile),
    ("rollUp", Op::Rollup),
    ("SKassign", Op::SurrogateKey),
];

/// Returns the operator that implements a template. Any other word stays.
pub fn operator_for(word: &str) -> &str {
    let template = TEMPLATES.iter().find(|(template, _)| template.eq_ignore_ascii_case(word));
    template.map_or(word, |(_, op)| op.spec().name)
}

/// An arrow to such a step only says when it runs.
pub fn takes_no_rows(op: &str) -> bool {
    matches!(op, EXTRACT | "read") || Op::named(op).is_some_and(|op| *op.spec().inputs.end() == 0)
}

/// An arrow from such a step only says what runs next.
pub fn gives_no_rows(op: &str) -> bool {
    matches!(op, LOAD | "apply")
}

/// Tells whether the operator takes any number of inputs, and treats them alike.
pub fn gathers(op: &str) -> bool {
    matches!(op, "union" | Activity::PLACEHOLDER)
}

pub fn takes_several(op: &str) -> bool {
    gathers(op) || Op::named(op).is_some_and(|op| *op.spec().inputs.end() > 1)
}

pub fn adds_columns(op: &str) -> bool {
    Op::named(op).is_some_and(|op| op.spec().adds_columns)
}

/// Returns the digits of a label such as `in2`.
pub fn input_number(label: &str) -> Option<&str> {
    let (word, number) = label.split_at_checked(2)?;
    Some(number.trim()).filter(|it| word.eq_ignore_ascii_case("in") && it.parse::<u16>().is_ok())
}

/// Tells whether a timer holds a cron expression, not a period or a date.
pub fn is_cron(timer: &str) -> bool {
    timer.starts_with('@') || timer.split_whitespace().count() >= 5
}

/// Turns `DailyRevenue` and `Daily revenue` into `daily_revenue`.
pub fn table_name(label: &str) -> String {
    let mut spaced = String::new();
    for letter in label.chars() {
        let starts_word = letter.is_uppercase() && spaced.ends_with(char::is_lowercase);
        spaced.extend(starts_word.then_some(' ').into_iter().chain([letter]));
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect::<Vec<_>>().join("_")
}
