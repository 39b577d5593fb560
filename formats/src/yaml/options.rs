//! The settings of a read, a compare and an apply, leaving out those that have their default.

use itertools::Itertools;
use lockstep_plan::{
    Algorithm, Apply, CompareOptions, DeleteLimit, Deletes, Duplicates, History, ReadOptions,
    Reference, Setting, Settings,
};

pub fn read(options: &ReadOptions) -> Settings {
    present([
        ("types", map(options.types.iter().map(|(column, kind)| (column, kind.to_string())))),
        ("text", options.text.then(|| "true".into())),
        ("format", options.format.map(word)),
        ("delimiter", options.delimiter.map(word)),
        ("encoding", options.encoding.as_deref().map(text)),
        ("null", options.null.as_deref().map(text)),
        ("date_format", options.date_format.as_deref().map(text)),
        ("sheet", options.sheet.as_deref().map(text)),
        ("record", options.record.as_deref().map(text)),
        ("version", options.version.map(word)),
    ])
}

pub fn compare(options: &CompareOptions) -> Settings {
    let CompareOptions { key, ignore, tolerance, duplicates, algorithm } = options;
    present([
        ("key", list(key)),
        ("duplicates", (*duplicates != Duplicates::Refuse).then(|| word(duplicates))),
        ("ignore", list(ignore)),
        ("tolerance", tolerance.map(word)),
        ("algorithm", (*algorithm != Algorithm::Auto).then(|| word(algorithm))),
    ])
}

/// References to tables that are not `in_plan` are left out.
pub fn apply(name: &str, apply: &Apply, in_plan: impl Fn(&str) -> bool) -> Settings {
    let history = match &apply.history {
        History::None => None,
        History::All => Some("all".into()),
        History::Columns(columns) => list(columns),
    };
    let max_deletes = apply.max_deletes.map(|limit| match limit {
        DeleteLimit::Rows(rows) => word(rows),
        DeleteLimit::Percent(share) => word(format!("{share}%")),
    });
    let inside = apply.references.iter().filter(|reference| in_plan(&reference.parent));
    present([
        ("table", (apply.table != name).then(|| text(&apply.table))),
        ("references", references(&inside.collect_vec())),
        ("where", apply.covers.as_deref().map(text)),
        ("history", history),
        ("previous", list(&apply.previous)),
        ("surrogate_key", apply.surrogate_key.as_deref().map(text)),
        ("deletes", (apply.deletes != Deletes::Hard).then(|| word(apply.deletes))),
        ("max_deletes", max_deletes),
        ("allow_missing_columns", apply.allow_missing_columns.then(|| "true".into())),
    ])
}

fn references(references: &[&Reference]) -> Option<Setting> {
    let is_short =
        |it: &&Reference| it.columns.len() == 1 && it.parent_columns.is_empty() && !it.unchecked;
    if references.iter().all(is_short) && references.iter().map(|it| &it.columns).all_unique() {
        return map(references.iter().map(|it| (&it.columns[0], &it.parent)));
    }
    let long = references.iter().map(|reference| {
        present([
            ("columns", list(&reference.columns)),
            ("parent", Some(text(&reference.parent))),
            ("parent_columns", list(&reference.parent_columns)),
            ("check", reference.unchecked.then(|| "false".into())),
        ])
    });
    Some(long.collect_vec().into())
}

pub fn present<const N: usize>(settings: [(&str, Option<Setting>); N]) -> Settings {
    settings.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn list(names: &[String]) -> Option<Setting> {
    (!names.is_empty()).then(|| names.iter().map(|name| text(name)).collect_vec().into())
}

pub fn map(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Option<Setting> {
    let pairs = pairs.into_iter().map(|(name, it)| (escape(name.as_ref()), text(it.as_ref())));
    Some(pairs.collect_vec()).filter(|all| !all.is_empty()).map(|all| Settings(all).into())
}

fn word(value: impl ToString) -> Setting {
    text(&value.to_string())
}

pub fn text(text: &str) -> Setting {
    escape(text).into()
}

/// So that nothing in it is read as a variable.
pub fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

pub fn escaped(setting: &Setting) -> Setting {
    match setting {
        Setting::Null => Setting::Null,
        Setting::Text(own) => text(own),
        Setting::List(items) => Setting::List(items.iter().map(escaped).collect()),
        Setting::Map(Settings(entries)) => {
            Settings(entries.iter().map(|(name, it)| (escape(name), escaped(it))).collect()).into()
        }
    }
}
