//! What a person is told about a plan that is wrong.

use lockstep_formats::{Surroundings, parse_plan};
use lockstep_plan::ErrorKind;

use crate::parse;

#[track_caller]
fn refusal(text: &str) -> String {
    let error = parse(text).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Input);
    [Some(error.message), error.hint].into_iter().flatten().collect::<Vec<_>>().join("\n")
}

#[test]
fn every_mistake_is_reported_at_once() {
    let plan = "name: sales
sorce: exports
warehouse: ${EMPTY}/warehouse
objectives: {freshness: soon}
tables:
  city: {key: [id], histry: all}
  customer:
    key: [id, ID]
    references: {city_id: cty}
    types: {zip: txet}
    max_deletes: many
    history: tier
  order: [id]
  city: {}
";
    insta::assert_snapshot!(refusal(plan), @r"
    plan.yaml has 11 mistakes
      plan.yaml, line 2, column 1: unknown setting `sorce`
        hint: did you mean `source`?
      plan.yaml, line 3, column 12: the variable `EMPTY` is not set
        hint: set it in the environment, or write ${EMPTY:-DEFAULT}
      plan.yaml, line 4, column 25: `soon` is no value of freshness
        hint: give a length of time with its unit, such as 15min
      plan.yaml, line 6, column 21: unknown setting `histry`
        hint: did you mean `history`?
      plan.yaml, line 8, column 10: the key names `ID` twice
        hint: name each column once
      plan.yaml, line 9, column 27: the reference names `cty`, which is no table of this plan
        hint: did you mean `city`?
      plan.yaml, line 10, column 18: unknown type `txet`
        hint: did you mean `text`?
      plan.yaml, line 11, column 18: `many` is not a number of rows or a share
        hint: for example: 100 or 10%
      plan.yaml, line 12, column 14: unknown kind of history `tier`
        hint: use `all`, `none`, or a list of columns such as [tier]
      plan.yaml, line 13, column 10: expected a mapping, found a list
        hint: for example: {key: [id]}
      plan.yaml, line 14, column 3: `city` is given twice
        hint: remove one of them
    ");
}

#[test]
fn each_kind_of_mistake_names_its_line_and_the_way_out() {
    let cases = [
        ("", "line 1", "no tables"),
        ("source: .\ntables:\n\tcity: {}", "line 3", "not tabs"),
        ("source: .\ntables: {a: {key:[id]}}", "line 2", "a space after"),
        ("source: .\ntables: {a: {from: ${NIGHT}}}", "line 2", "quotes round"),
        ("source: .\ntables: {a: {}}\n---\nname: b", "line 4", "second document"),
        ("tables:\n  a: {}", "line 2", "add `source: FOLDER`"),
        ("sources: {crm: a}\ntables: {a: {source: cmr}}", "line 2", "did you mean `crm`?"),
        ("source: .\ntables: {a: {from: b, query: c}}", "line 2", "not both"),
        ("source: .\ntables: {a: {}, A: {}}", "line 2", "the same table"),
        ("source: .\ntables: {a: {key: id, ignore: [id]}}", "line 2", "part of the key"),
        ("source: .\ntables: {a: {tolerance: nan}}", "line 2", "from zero up"),
        ("source: .\ntables: {a: {max_deletes: 101%}}", "line 2", "100%"),
        ("source: .\ntables: {a: {references: [{parent: a}]}}", "line 2", "`columns` and"),
        ("source: ${\ntables: {a: {}}", "line 1", "$${"),
        ("tables: &t {a: *t}", "line 1", "anchor"),
    ];
    for (plan, line, words) in cases {
        let refusal = refusal(plan);
        assert!(refusal.contains(line) && refusal.contains(words), "{plan:?}: {refusal}");
    }
}

#[test]
fn no_mistake_shows_a_password() {
    let url = "postgres://loader:hunter2@db/erp";
    for plan in
        [format!("warehouse:{url}: x"), format!("tables: {{a: {{from: '{url}'}}}}"), url.into()]
    {
        assert!(!refusal(&plan).contains("hunter2"), "{plan}");
    }
}

#[test]
fn a_coordinator_expands_no_variables_and_has_no_folder() {
    let text = "source: exports\nwarehouse: /w/${PATH}\ntables: {a: {}}";
    let error = parse_plan("plan.yaml", text, Surroundings::default()).unwrap_err().message;
    assert!(error.contains("`PATH` is not expanded") && error.contains("no folder"), "{error}");
}

#[test]
fn a_plan_past_a_limit_is_refused() {
    let mut bomb = "x-0: &l0 [a, a, a, a, a, a, a, a, a]\n".to_owned();
    let mut tower = "x-0: &l0 []\n".to_owned();
    for level in 1..40 {
        let below = format!("*l{}, ", level - 1);
        bomb += &format!("x-{level}: &l{level} [{}]\n", below.repeat(9));
        tower += &format!("x-{level}: &l{level} [{below}]\n");
    }
    let many: String = (0..10_001).map(|table| format!("  t{table}:\n")).collect();
    assert!(refusal(&bomb).contains("limit of 32 MiB"));
    assert!(refusal(&tower).contains("limit of 32 levels"));
    assert!(refusal(&"- ".repeat(100_000)).contains("limit of 32 levels"));
    assert!(refusal(&"[".repeat(100_000)).contains("line 1"));
    assert!(refusal(&"#".repeat(5 << 20)).contains("limit of 4.0 MiB"));
    assert!(refusal(&format!("source: .\ntables:\n{many}")).contains("at most 10000 tables"));
}

#[test]
fn no_damage_causes_a_panic() {
    let plan = "name: é\nsource: &s ${NIGHT:-x}\ndefaults: {<<: {key: [id]}}\ntables:\n  a:\n    \
                types: {p: decimal(3,1)}\n    references:\n      - {columns: [b], parent: a}\n";
    let pieces =
        ["{", "}", "[", "]", ": ", "\n", "- ", "*s", "&t ", "'", "\"", "${", "? ", "|", "é", "\0"];
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = plan.to_owned();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..text.len()));
            let end = text.floor_char_boundary(start + random.usize(..6)).max(start);
            text.replace_range(start..end, pieces[random.usize(..pieces.len())]);
        }
        if let Err(error) = parse(&text) {
            assert!(error.message.contains("plan.yaml, line "), "seed {seed}: {error}");
        }
    }
}
