//! The settings of a read, a compare and an apply, leaving out those that have their default.

use itertools::Itertools;
use lockstep_plan::{Apply, Reference, Setting, Settings, TableSettings};

pub fn given(settings: &impl TableSettings) -> Settings {
    settings.given().map(|(name, value)| (name, escaped(&value))).collect()
}

/// References to tables that are not `in_plan` are left out.
pub fn apply(name: &str, apply: &Apply, in_plan: impl Fn(&str) -> bool) -> Settings {
    let inside = apply.references.iter().filter(|reference| in_plan(&reference.parent));
    let names = present([
        ("table", (apply.table != name).then(|| text(&apply.table))),
        ("references", references(&inside.collect_vec())),
    ]);
    Settings([names.0, given(apply).0].concat())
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

pub fn text(text: &str) -> Setting {
    escape(text).into()
}

/// Escapes `${`, so that nothing in the text is read as a variable.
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
