//! Finds the deliveries whose names a pattern such as `item_{date}.csv` describes.

use chrono::{DateTime, Utc};
use glob::{MatchOptions, Pattern};
use itertools::Itertools;
use lockstep_plan::{DATE_PLACEHOLDER, Error, Result};
use lockstep_storage::Location;

use super::file_names::split_name;
use super::folder::{entries, find_inside};
use super::name_date::NameDate;

/// One date's file, folder or archive.
pub struct DatedDelivery {
    pub date: DateTime<Utc>,
    pub location: String,
    /// The table's path inside it, if the pattern goes on.
    inside: Option<String>,
}

impl DatedDelivery {
    /// Where the table's snapshot is, or `None` if this date's folder or archive lacks it.
    pub fn snapshot(&self) -> Result<Option<String>> {
        match &self.inside {
            None => Ok(Some(self.location.clone())),
            Some(inside) => find_inside(&self.location, inside),
        }
    }
}

/// The deliveries, oldest first. A pattern may leave out their extensions.
pub fn dated_deliveries(pattern: &str, date_format: Option<&str>) -> Result<Vec<DatedDelivery>> {
    let (before, after) = pattern.split_once(DATE_PLACEHOLDER).unwrap_or((pattern, ""));
    let (folder, prefix) = before.rsplit_once('/').unwrap_or((".", before));
    let (suffix, inside) =
        after.split_once('/').map_or((after, None), |(it, rest)| (it, Some(rest)));
    let is_glob = suffix.contains(['*', '?']);
    let ending = Pattern::new(&if is_glob { suffix.to_owned() } else { Pattern::escape(suffix) });
    let ending = ending.map_err(|error| Error::input(format!("{pattern}: {}", error.msg)))?;
    let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    let mut found = Vec::new();
    for entry in entries(&Location::parse(folder)?)? {
        let (name, (stem, format)) = (entry.name(), split_name(entry.name()));
        let start = name.get(..prefix.len()).filter(|start| start.eq_ignore_ascii_case(prefix));
        let Some(rest) = start.map(|start| &name[start.len()..]) else { continue };
        let Some((date, length)) = NameDate::leading(rest) else {
            let is_numeric =
                |text: &str| text.chars().all(|it| it.is_ascii_digit() || "-_.".contains(it));
            let middle = rest.strip_suffix(suffix).filter(|it| it.len() >= 6 && is_numeric(it));
            match middle {
                None => continue,
                Some(middle) => {
                    return Err(Error::input(format!("{entry}: `{middle}` is no date"))
                        .hint("write it as 2031-01-31, 20310131 or 31.01.2031, and perhaps a time after it"));
                }
            }
        };
        let is_data = format.is_some() || super::archive::is_archive(name);
        let bare = stem.get(prefix.len() + length..).filter(|_| is_data);
        if [Some(&rest[length..]), bare]
            .iter()
            .flatten()
            .any(|it| ending.matches_with(it, any_case))
        {
            let spelled = &rest[..length];
            let glob = || format!("{folder}/{}{spelled}{suffix}", &name[..prefix.len()]);
            let location = if is_glob { glob() } else { entry.to_string() };
            let inside = inside.map(|inside| inside.replace(DATE_PLACEHOLDER, spelled));
            found.push((date, location, inside));
        }
    }
    let is_day_first = NameDate::is_day_first(date_format, found.iter().map(|(date, ..)| *date));
    let settle = |(date, location, inside): (NameDate, String, _)| {
        let date = date.settle(&location, is_day_first)?;
        Ok(DatedDelivery { date, location, inside })
    };
    let mut deliveries = found.into_iter().map(settle).collect::<Result<Vec<_>>>()?;
    deliveries.sort_by(|a, b| (a.date, &a.location).cmp(&(b.date, &b.location)));
    deliveries.dedup_by(|a, b| a.location == b.location);
    match deliveries.iter().tuple_windows().find(|(a, b)| a.date == b.date) {
        None => Ok(deliveries),
        Some((a, b)) => {
            Err(Error::input(format!("{} and {} have the same date", a.location, b.location))
                .hint("remove one of them"))
        }
    }
}
