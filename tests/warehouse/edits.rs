//! The rules of history, below the command line.

use chrono::{DateTime, Utc};
use itertools::{Itertools, iproduct};
use lockstep_warehouse::history::{Edit, Fact, Facts, Role, Value};
use lockstep_warehouse::{History, Layout};

#[test]
fn no_combination_of_settings_and_facts_breaks_a_version() {
    use lockstep_plan::History as Tracking;
    let (supplied, now) = (["id", "n", "m"].map(String::from), DateTime::<Utc>::UNIX_EPOCH);
    let trackings = [Tracking::None, Tracking::All, Tracking::Columns(vec!["n".into()])];
    for (tracking, soft_deletes, facts) in
        iproduct!(trackings, [false, true], Facts::all().collect_vec())
    {
        let layout = Layout {
            key: vec!["id".into()],
            versioned: tracking != Tracking::None,
            soft_deletes,
            previous: vec!["m".into()],
            surrogate_key: Some("sk".into()),
        };
        let names = [&supplied[..], &layout.own_columns()].concat();
        let columns = names.iter().map(|name| (name.as_str(), false)).collect_vec();
        let history = History::new(&layout, &tracking, &supplied, &columns, now);
        let has = |fact: Fact| facts.0 & fact.bit() != 0;
        let edits = history.decide(facts).map(|(_, edits)| edits).unwrap_or_default();
        let addressing = edits.iter().filter(|edit| !matches!(edit, Edit::Insert(_))).count();
        assert_eq!(addressing, usize::from(has(Fact::Stored) && !edits.is_empty()));
        let surrogate = history.column(Role::SurrogateKey).unwrap();
        for edit in edits {
            match edit {
                Edit::Close(end) => {
                    assert!(layout.versioned && !has(Fact::StartsNow) && end == now)
                }
                Edit::Remove => assert!(!soft_deletes && !has(Fact::Incoming)),
                Edit::Overwrite(values) => assert_eq!(values[surrogate], Value::Stored),
                Edit::Insert(values) => {
                    assert_eq!(values[surrogate], Value::NextKey);
                    assert!(has(Fact::Stored) || !values.contains(&Value::Stored));
                    assert!(has(Fact::Incoming) || !values.contains(&Value::Incoming));
                }
            }
        }
    }
}
