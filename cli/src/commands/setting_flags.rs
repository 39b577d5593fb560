//! The flags of `diff`, `sync` and `init` that stand for table settings, made from their definitions.
//!
//! A list is `A,B`, and a map takes one `NAME=VALUE` for each flag. Under `sync`, both belong to one
//! table: `TABLE=A,B` and `TABLE.NAME=VALUE`. Any other value goes for every table.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command};
use lockstep_diff::Side;
use lockstep_plan::{
    Commands, Error, Result, Setting, Settings, TableSetting, TableSettings, ValueKind, same_name,
};

pub type DiffFlags<T> = SettingFlags<T, false>;
pub type SyncFlags<T> = SettingFlags<T, true>;

/// The flags that were given for the settings of `T`, in their order.
#[derive(Clone)]
pub struct SettingFlags<T: 'static, const SYNC: bool>(Vec<(&'static TableSetting<T>, FlagValue)>);

#[derive(Clone)]
struct FlagValue {
    /// The side or the table that it is limited to.
    scope: Option<String>,
    value: Setting,
}

impl<T: TableSettings> DiffFlags<T> {
    /// A value for that side wins over one for both, whatever their order.
    pub fn options(&self, side: Side) -> Result<T> {
        let mut options = T::default();
        for scope in [None, Some(if side == Side::Old { "old" } else { "new" })] {
            for (setting, given) in self.0.iter().filter(|(_, it)| it.scope.as_deref() == scope) {
                (setting.set)(&mut options, &given.value)?;
            }
        }
        Ok(options)
    }
}

impl<T: TableSettings> SyncFlags<T> {
    pub fn apply_to(&self, table: &str, options: &mut T) -> Result<()> {
        let mut values =
            self.0.iter().filter_map(|(it, given)| Some((it, given.for_table(table)?)));
        values.try_for_each(|(setting, value)| (setting.set)(options, &value))
    }

    /// The tables that flags name, and that are not among `tables`.
    pub fn unknown_tables(&self, tables: &[&str]) -> Vec<&str> {
        let given = self.0.iter().map(|(_, given)| given);
        let unused = given.filter(|it| tables.iter().all(|table| it.for_table(table).is_none()));
        unused.filter_map(|it| it.scope.as_deref()).collect()
    }
}

impl FlagValue {
    fn for_table(&self, table: &str) -> Option<Setting> {
        let Setting::Map(Settings(entries)) = &self.value else {
            let applies = self.scope.as_ref().is_none_or(|scope| same_name(scope, table));
            return applies.then(|| self.value.clone());
        };
        // Both a table's name and a column's may hold dots.
        let (path, value) = entries.first()?;
        let (dot, _) = path.match_indices('.').find(|(dot, _)| same_name(&path[..*dot], table))?;
        Some(Settings::default().with(&path[dot + 1..], value.clone()).into())
    }
}

impl<T: TableSettings, const SYNC: bool> SettingFlags<T, SYNC> {
    /// The settings that this command has a flag for, each with the flag's name.
    fn settings() -> impl Iterator<Item = (&'static TableSetting<T>, String)> {
        let has_flag = |setting: &&TableSetting<T>| match setting.commands {
            Commands::Neither => false,
            Commands::Diff => !SYNC,
            Commands::DiffAndSync => true,
        };
        T::SETTINGS
            .iter()
            .filter(has_flag)
            .map(|it| (it, it.flag.unwrap_or(it.name).replace('_', "-")))
    }

    fn value_name(setting: &TableSetting<T>) -> String {
        let scope = match setting.kind {
            ValueKind::List if SYNC => "TABLE=",
            ValueKind::Map if SYNC => "TABLE.",
            _ if setting.per_side && !SYNC => "[SIDE=]",
            _ => "",
        };
        format!("{scope}{}", setting.value_name)
    }

    fn argument(setting: &'static TableSetting<T>, name: String) -> Arg {
        let per_side = setting.per_side && !SYNC;
        let mut help = setting.about.to_owned();
        if setting.kind == ValueKind::Map || SYNC && setting.kind == ValueKind::List {
            help += ". May be repeated";
        }
        help.extend(setting.default.map(|default| format!(" [default: {default}]")));
        // clap keeps names for as long as the process runs.
        let name: &str = name.leak();
        let argument = Arg::new(name).long(name);
        let parse = move |text: &str| Self::parse(setting, text).map_err(with_hint);
        let argument = match setting.kind {
            ValueKind::Flag => return argument.help(help).action(ArgAction::SetTrue),
            ValueKind::Word(words) if per_side => {
                help += &format!(" [possible values: {}]", words.join(", "));
                argument.value_parser(parse)
            }
            ValueKind::Word(words) => argument
                .value_parser(PossibleValuesParser::new(words).try_map(move |it| parse(&it))),
            _ => argument.value_parser(parse),
        };
        let repeats = per_side || matches!(setting.kind, ValueKind::List | ValueKind::Map);
        argument
            .help(help)
            .value_name(&*Self::value_name(setting).leak())
            .allow_hyphen_values(setting.allows_hyphen)
            .action(if repeats { ArgAction::Append } else { ArgAction::Set })
    }

    fn parse(setting: &TableSetting<T>, text: &str) -> Result<FlagValue> {
        let malformed = || Error::input(format!("write {}", Self::value_name(setting)));
        let (mut scope, text) = match text.split_once('=') {
            Some((side @ ("old" | "new"), rest)) if setting.per_side && !SYNC => (Some(side), rest),
            parts if SYNC && setting.kind == ValueKind::List => {
                parts.map(|(table, rest)| (Some(table), rest)).ok_or_else(malformed)?
            }
            _ => (None, text),
        };
        let value = match setting.kind {
            ValueKind::List => text.split(',').collect::<Vec<_>>().into(),
            ValueKind::Map => {
                let (name, value) = text.rsplit_once('=').ok_or_else(malformed)?;
                if SYNC {
                    scope = Some(name.split_once('.').ok_or_else(malformed)?.0);
                }
                Settings::default().with(name, value).into()
            }
            _ => text.into(),
        };
        (setting.set)(&mut T::default(), &value)?;
        Ok(FlagValue { scope: scope.map(str::to_owned), value })
    }
}

impl<T: TableSettings, const SYNC: bool> clap::Args for SettingFlags<T, SYNC> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::settings().map(|(setting, name)| Self::argument(setting, name)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<T: TableSettings, const SYNC: bool> clap::FromArgMatches for SettingFlags<T, SYNC> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut all = Vec::new();
        for (setting, name) in Self::settings() {
            let values = || matches.get_many::<FlagValue>(&name).into_iter().flatten();
            let unscoped = |value: Setting| (setting, FlagValue { scope: None, value });
            match setting.kind {
                ValueKind::Flag => {
                    all.extend(matches.get_flag(&name).then(|| unscoped("true".into())))
                }
                // For `diff`, `--key a --key b` is `--key a,b`.
                ValueKind::List if !SYNC && !setting.per_side && values().next().is_some() => {
                    let items = values().flat_map(|it| it.value.items()).cloned();
                    all.push(unscoped(Setting::List(items.collect())));
                }
                _ => all.extend(values().map(|value| (setting, value.clone()))),
            }
        }
        Ok(Self(all))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

/// clap shows one line, so the hint joins the message.
fn with_hint(error: Error) -> String {
    [Some(error.message), error.hint].into_iter().flatten().collect::<Vec<_>>().join("; ")
}
