//! Quality objectives, each of the form `f(metric) θ value`.

use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::options::words;
use crate::{Error, Result, fold_name};

words! {
    /// The first nine metrics are measured. The others are only kept with the plan, and marked so.
    Metric, "metric" {
        Freshness = "freshness",
        Cycle = "cycle",
        Mttr = "mttr",
        ToleratedFailures = "tolerated_failures",
        FailureProbability = "failure_probability",
        ExecutionWindow = "execution_window",
        Memory = "memory",
        Cpus = "cpus",
        Cost = "cost",
        Affordability = "affordability",
        Auditability = "auditability",
        Availability = "availability",
        Consistency = "consistency",
        Flexibility = "flexibility",
        Integrity = "integrity",
        Maintainability = "maintainability",
        Parallelism = "parallelism",
        Performance = "performance",
        Recoverability = "recoverability",
        Reliability = "reliability",
        Robustness = "robustness",
        Scalability = "scalability",
        Traceability = "traceability",
        Uptime = "uptime",
    }
}

words! {
    /// How the measures of several runs become one.
    Statistic, "function" {
        Min = "min",
        Max = "max",
        Avg = "avg",
    }
}

words! {
    Comparison, "comparison" {
        Less = "<",
        AtMost = "<=",
        Equal = "=",
        NotEqual = "!=",
        AtLeast = ">=",
        Greater = ">",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    pub statistic: Option<Statistic>,
    pub metric: Metric,
    pub comparison: Comparison,
    /// The value as it was written, with its unit.
    pub value: String,
}

impl Objective {
    /// Returns the value in seconds, core-seconds, bytes or plain numbers. `None` if there is no
    /// measure.
    pub fn amount(&self) -> Result<Option<f64>> {
        use Metric::*;
        let text = self.value.as_str();
        let number = |text: &str| text.trim().parse::<f64>().ok().filter(|it| it.is_finite());
        let (amount, example) = match self.metric {
            Freshness | Cycle | Mttr | ExecutionWindow | Cost => {
                let length = humantime::parse_duration(text).ok();
                let seconds = length.map(|it| it.as_secs_f64()).filter(|it| *it > 0.0);
                (seconds, "a length of time with its unit, such as 15min")
            }
            Memory => {
                let size = text.parse::<ByteSize>().ok().filter(|_| number(text).is_none());
                (size.map(|size| size.as_u64() as f64), "a size with its unit, such as 2GiB")
            }
            ToleratedFailures => (text.parse::<u16>().ok().map(f64::from), "a count, such as 2"),
            Cpus => (text.parse::<u16>().ok().filter(|it| *it > 0).map(f64::from), "a count"),
            FailureProbability => {
                let share = text.strip_suffix('%').and_then(number).map(|share| share / 100.0);
                let share = share.or_else(|| number(text)).filter(|it| (0.0..=1.0).contains(it));
                (share, "a number from 0 to 1, such as 0.001")
            }
            _ => return Ok(None),
        };
        amount.map(Some).ok_or_else(|| {
            Error::input(format!("`{text}` is no value of {}", self.metric))
                .hint(format!("give {example}"))
        })
    }
}

impl FromStr for Objective {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            Error::input(format!("`{text}` is not an objective"))
                .hint("write METRIC <= VALUE, such as freshness <= 15min")
        };
        let plain = text.replace('≤', "<=").replace('≥', ">=").replace('≠', "!=");
        let (subject, rest) =
            plain.split_at(plain.find(['<', '>', '=', '!']).ok_or_else(malformed)?);
        let value = rest.trim_start_matches(['<', '>', '=', '!']);
        let (statistic, metric) = match subject.trim().strip_suffix(')') {
            Some(call) => {
                call.split_once('(').map(|(f, it)| (Some(f), it)).ok_or_else(malformed)?
            }
            None => (None, subject),
        };
        let metric = fold_name(metric).replace([' ', '-'], "_").replace("tolerable", "tolerated");
        if value.trim().is_empty() {
            return Err(malformed());
        }
        let objective = Self {
            statistic: statistic.map(str::parse).transpose()?,
            metric: metric.parse()?,
            comparison: rest[..rest.len() - value.len()].parse()?,
            value: value.trim().to_owned(),
        };
        objective.amount()?;
        Ok(objective)
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { statistic, metric, comparison, value } = self;
        match statistic {
            Some(statistic) => write!(f, "{statistic}({metric}) {comparison} {value}"),
            None => write!(f, "{metric} {comparison} {value}"),
        }
    }
}
