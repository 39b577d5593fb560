//! Late nights and wrong nights: restatements and removals, and the facts that follow them.

use std::process::Stdio;

use itertools::Itertools;
use serde_json::Value;

use super::faults::crashes;
use super::{Maker, Site};
use crate::support::{Finished, counts};

const ITEM: &str = "item: {key: [id], history: all, surrogate_key: sk}";
const VERSIONS: &str = "select id, v, _valid_from, _valid_to from item";

impl Site {
    #[track_caller]
    pub fn restate(&self, day: usize, csv: &str) -> Value {
        self.export("item", csv);
        self.run(day, &["--restate"]).json()["tables"].take()
    }

    pub fn remove(&self, run: u64) -> Finished {
        self.sandbox.run(&["undo", "plan.yaml", "--run", &run.to_string(), "--json"])
    }
}

#[track_caller]
fn assert_noted(table: &Value, words: &str) {
    assert!(table["notes"].to_string().contains(words), "{table}");
}

pub fn versions_split_and_merge_and_the_latest_keeps_its_key(maker: Maker) {
    let site = Site::new(maker, ITEM);
    let keyed = || site.lines("select v, sk, _valid_from, _valid_to from item");
    site.load(1, "id,v\n1,a\n");
    site.load(3, "id,v\n1,a\n");
    site.export("item", "id,v\n1,b\n");
    site.run(2, &[]).refused(&["already as of", "--restate"]);
    let dry = site.run(2, &["--restate", "--dry-run"]).json();
    assert_eq!((counts(&dry["tables"]["item"]), &dry["entry"]), ([0, 1, 0], &Value::Null));
    assert_eq!(keyed(), ["a|1|day 1|"]);

    assert_noted(&site.restate(2, "id,v\n1,b\n")["item"], "slotted in before 2031-01-03");
    let split = ["a|1|day 3|", "a|2|day 1|day 2", "b|3|day 2|day 3"];
    assert_eq!(keyed(), split);
    site.sandbox.json(&["undo", "plan.yaml", "--run", "1", "--dry-run"]);
    assert_eq!(keyed(), split);
    site.load(4, "id,v\n1,a\n");
    assert_eq!(site.remove(3).json()["undone"], 3);
    assert_eq!(keyed(), ["a|1|day 1|"]);
    assert_eq!(site.rows("item", &["--run", "3"]).len(), 3);
    site.remove(3).refused(&["undone already"]);
    site.remove(9).refused(&["has no run 9"]);
    site.undo().success();
    assert_eq!(keyed(), split);
    site.remove(6).refused(&["run 6 is no load"]);

    site.restate(2, "id,v\n1,c\n");
    assert_eq!(keyed()[2], "c|3|day 2|day 3");
    site.remove(3).refused(&["run 7 has replaced", "--run 7"]);
    // A second snapshot for the newest time needs no flag to take back the first.
    site.load(5, "id,v\n1,wrong\n");
    site.load(5, "id,v\n1,a\n");
    assert_eq!(keyed().len(), 3);
    site.assert_tidy();
}

pub fn what_history_cannot_tell_keeps_its_newer_value(maker: Maker) {
    let site = Site::new(maker, "item: {key: [id], deletes: soft, previous: [v]}");
    site.load(1, "id,v\n1,a\n2,a\n3,a\n");
    site.load(3, "id,v\n1,c\n5,c\n");
    assert_noted(&site.restate(2, "id,v\n1,b\n2,b\n4,b\n")["item"], "keeps no history");
    assert_eq!(
        site.lines("select id, v, previous_v, _deleted_at from item"),
        ["1|c|b|", "2|b|a|day 3", "3|a||day 2", "4|b||day 3", "5|c||"]
    );
    site.load(5, "id,v\n1,c\n");
    site.restate(4, "id,v\n1,c\n3,d\n");
    assert_eq!(site.lines("select v, _deleted_at from item where id = 3"), ["d|day 5"]);

    let site = Site::new(maker, "item: {key: [id], history: [v]}");
    site.load(1, "id,v,mail\n1,a,first\n");
    site.load(3, "id,v,mail,added\n1,a,third,x\n");
    assert_noted(&site.restate(2, "id,v,mail\n1,b,second\n")["item"], "`mail`");
    assert_eq!(
        site.lines("select _valid_from, v, mail from item"),
        ["day 1|a|third", "day 2|b|second", "day 3|a|third"]
    );
    site.export("item", "id,v\n1,b\n");
    site.run(2, &["--restate"]).refused(&["lacks the column `mail`"]);
}

pub fn each_night_is_repaired_under_its_own_where(maker: Maker) {
    let plan = |first: u32| format!("item: {{key: [id], history: all, where: 'id >= {first}'}}");
    let site = Site::new(maker, &plan(1));
    site.load(1, "id,v\n1,a\n2,a\n3,a\n");
    site.plan(&plan(3));
    site.load(3, "id,v\n3,a\n");
    site.plan(&plan(2));
    site.restate(2, "id,v\n0,stray\n2,b\n3,b\n");
    site.restate(2, "id,v\n2,b\n3,b\n");
    assert_eq!(
        site.lines(VERSIONS),
        [
            "1|a|day 1|",
            "2|a|day 1|day 2",
            "2|b|day 2|",
            "3|a|day 1|day 2",
            "3|a|day 3|",
            "3|b|day 2|day 3"
        ]
    );
}

pub fn one_days_part_of_a_table_without_history_is_restated(maker: Maker) {
    let site = Site::new(maker, "");
    let deliver = |day: usize, rows: &str| {
        site.plan(&format!("item: {{key: [id], where: 'day = {day}'}}"));
        site.restate(day, &format!("id,day,v\n{rows}"));
        site.lines("select id, v from item")
    };
    deliver(1, "1,1,a\n");
    deliver(2, "2,2,wrong\n3,2,wrong\n4,2,wrong\n");
    deliver(3, "4,3,c\n");
    assert_eq!(deliver(2, "2,2,b\n4,2,b\n5,2,b\n"), ["1|a", "2|b", "4|c", "5|b"]);
    // This night writes outside its part, so any stored value may be its own.
    deliver(4, "2,2,d\n");
    assert_eq!(deliver(2, "2,2,b\n4,2,b\n5,2,b\n"), ["1|a", "2|d", "4|c", "5|b"]);
}

pub fn a_repair_reaches_back_past_a_rename_and_a_backfill(maker: Maker) {
    let site = Site::new(maker, ITEM);
    site.load(1, "id,n\n1,a\n");
    site.load(2, "id,n\n1,wrong\n");
    site.load(3, "id,n\n1,wrong\n");
    site.plan(&ITEM.replace('}', ", renamed_from: {v: n}, backfill: [size]}"));
    site.load(5, "id,v,size\n1,wrong,7\n");
    site.remove(2).success();
    site.restate(3, "id,v\n1,a\n");
    site.restate(4, "id,v\n1,wrong\n");
    let versions = site.lines("select v, size, _valid_from, _valid_to from item");
    assert_eq!(versions, ["a||day 1|day 4", "wrong|7|day 4|"]);
}

const SALES: &str = "nodes:
  sales: {op: read, from: exports/sale.csv}
  keyed: {op: surrogate_key, input: sales, table: item, on: {item: id}, at: day}
  named: {op: project, input: keyed, columns: {id: id, sold_on: day, item_sk: sk}}
";
const SOLD: &str = "select sale.id, v from sale left join item on item_sk = sk";

fn write_plan(site: &Site, name: &str, tables: &str) {
    let head = format!("name: {name}\nsource: exports\nwarehouse: '{}'\n", site.warehouse);
    site.sandbox.write(&format!("{name}.yaml"), format!("{head}{SALES}tables: {{{tables}}}\n"));
}

pub fn facts_follow_a_repair(maker: Maker) {
    for sale in ["where: 'false'", "history: all"] {
        let site = Site::new(maker, "");
        let is_incremental = sale.starts_with("where");
        write_plan(&site, "plan", &format!("{ITEM}, sale: {{input: named, key: [id], {sale}}}"));
        let sell = |days: &[usize]| {
            let days = &days[if is_incremental { days.len() - 1 } else { 0 }..];
            let lines = days.iter().map(|day| format!("{day},1,2031-01-0{day}\n")).join("");
            site.export("sale", &format!("id,item,day\n{lines}"));
        };
        let sold = || site.lines(&SOLD.replace("select", "select distinct"));
        sell(&[1]);
        site.load(1, "id,v\n1,a\n");
        sell(&[1, 2, 3, 4]);
        site.load(4, "id,v\n1,a\n");
        sell(&[1, 2]);
        assert_noted(&site.restate(2, "id,v\n1,b\n")["sale"], "another version of item");
        let third = |v: &str| Vec::from_iter((!is_incremental).then(|| format!("3|{v}")));
        let expected =
            |v: &str| [vec!["1|a".into(), format!("2|{v}")], third(v), vec!["4|a".into()]].concat();
        assert_eq!(sold(), expected("b"));
        let right = "select count(*) from sale join item on item_sk = sk \
            where sold_on < item._valid_from or sold_on >= item._valid_to";
        assert_eq!(site.lines(right), ["0"]);
        site.load(5, "id,v\n1,a\n");
        site.remove(3).success();
        assert_eq!(sold(), expected("a"));
    }
}

pub fn facts_without_a_time_follow_as_if_loaded_in_order(maker: Maker) {
    let nodes = "nodes:
  sales: {op: read, from: exports/sale.csv}
  keyed: {op: id_resolve, input: sales, table: item, on: {item: id}}
  named: {op: sql, input: keyed, query: 'select id, k.sk as item_sk from input k'}
";
    let nights = [(1, "a", 1), (2, "b", 9), (3, "a", 1)];
    let histories = [[0, 1, 2], [0, 2, 1]].map(|order| {
        let site =
            Site::new(maker, &format!("{ITEM}, sale: {{input: named, key: [id], history: all}}"));
        site.sandbox.write("plan.yaml", site.sandbox.read("plan.yaml") + nodes);
        for (day, v, other) in order.map(|at| nights[at]) {
            site.export("sale", &format!("id,item\n1,1\n2,{other}\n"));
            site.restate(day, &format!("id,v\n1,{v}\n"));
        }
        site.lines(
            "select sale.id, sale._valid_from as sold, item.id as item, item._valid_from
             from sale left join item on item_sk = sk",
        )
    });
    assert_eq!(histories[0].len(), 6);
    assert_eq!(histories[0], histories[1]);
}

pub fn another_plans_facts_follow_and_never_dangle(maker: Maker) {
    let site = Site::new(maker, ITEM);
    site.load(1, "id,v\n1,a\n");
    site.load(2, "id,v\n1,wrong\n2,wrong\n");
    site.load(3, "id,v\n1,a\n");
    write_plan(&site, "facts", "sale: {input: named, key: [id]}");
    let sell = |lines: &str| {
        site.export("sale", &format!("id,item,day\n{lines}"));
        site.sandbox.run(&["run", "facts.yaml"]).success();
    };
    sell("1,1,2031-01-01\n2,1,2031-01-02\n3,2,2031-01-02\n");
    site.remove(2).refused(&["table sale", "id = 3", "no version left"]);
    sell("1,1,2031-01-01\n2,1,2031-01-02\n");
    assert_eq!(counts(&site.remove(2).json()["tables"]["sale"]), [0, 2, 0]);
    assert_eq!(site.lines(SOLD), ["1|a", "2|a"]);
    assert_eq!(counts(&site.restate(2, "id,v\n1,b\n")["sale"]), [0, 2, 0]);
    assert_eq!(site.lines(SOLD), ["1|a", "2|b"]);
    site.undo().success();
    site.undo().success();
    assert_eq!(site.lines(SOLD), ["1|a", "2|wrong"]);
}

pub fn references_are_judged_as_of_the_restated_night(maker: Maker) {
    for settings in ["", ", history: all", ", history: all, tolerance: 0"] {
        let item = format!("item: {{key: [id], references: {{shelf: shelf}}{settings}}}");
        let site = Site::new(maker, &format!("shelf: {{key: [id], history: all}}, {item}"));
        for (day, shelf) in [(1, 1), (3, 3)] {
            site.export("shelf", &format!("id\n0\n{shelf}\n"));
            site.load(day, &format!("id,shelf\n7,{shelf}\n"));
        }
        site.export("shelf", "id\n0\n2\n");
        site.export("item", "id,shelf\n7,3\n");
        site.run(2, &["--restate"]).refused(&["shelf = 3", "no parent"]);
        site.restate(2, "id,shelf\n7,2\n");
        if !settings.is_empty() {
            site.plan(&item.replace("references: {shelf: shelf}, ", ""));
            site.export("item", "id,shelf\n7,1\n");
            site.run(2, &["--restate"]).refused(&["shelf = 1", "no parent"]);
        }
    }

    // The newest shelves cannot go while a current item stands on one.
    let item = "item: {key: [id], references: {shelf: shelf}}";
    let site = Site::new(maker, &format!("shelf: {{key: [id], history: all}}, {item}"));
    site.export("shelf", "id\n1\n");
    site.load(1, "id,shelf\n7,1\n");
    site.plan("shelf: {key: [id], history: all}");
    site.export("shelf", "id\n1\n2\n");
    site.run(2, &[]).success();
    site.plan("item: {key: [id]}");
    site.load(3, "id,shelf\n7,2\n");
    site.remove(2).refused(&["shelf = 2", "no parent"]);
}

pub fn a_repair_happens_whole_and_once(maker: Maker) {
    let site = Site::new(maker, ITEM);
    site.load(1, "id,v\n1,a\n2,a\n");
    site.load(3, "id,v\n1,c\n2,a\n");
    site.load(4, "id,v\n1,a\n2,a\n");
    site.export("item", "id,v\n1,c\n2,b\n");
    let before = site.lines(VERSIONS);
    let restate = || site.command(2, &["--restate"]);
    let remove = || site.sandbox.command(&["undo", "plan.yaml", "--run", "2"]);
    for command in [&restate as &dyn Fn() -> _, &remove] {
        let mut seen = Vec::new();
        for step in 1.. {
            let has_crashed = crashes(command(), step);
            seen.push(site.lines(VERSIONS));
            if seen.last() != Some(&before) {
                site.undo().success();
            }
            if !has_crashed {
                break;
            }
        }
        assert_eq!(seen.iter().dedup().collect_vec(), [&before, &seen[seen.len() - 1]]);
    }

    let runs = [(restate(), "one"), (remove(), "other")].map(|(mut command, state)| {
        command.env("LOCKSTEP_STATE", site.sandbox.path(state));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    });
    runs.into_iter()
        .for_each(|run| drop(Finished::from(run.wait_with_output().unwrap()).success()));
    assert_eq!(
        site.lines(VERSIONS),
        [
            "1|a|day 1|day 2",
            "1|a|day 4|",
            "1|c|day 2|day 4",
            "2|a|day 1|day 2",
            "2|a|day 4|",
            "2|b|day 2|day 4"
        ]
    );
    site.assert_tidy();
}

/// The table is large enough for stored fingerprints, and the memory holds a part of the changes.
pub fn a_repair_larger_than_memory_gives_the_same_history(maker: Maker) {
    let night = |day: usize| {
        let value = |id: usize| if id % 7 == day { day } else { usize::from(id % 11 < day) };
        let ids = (0..36_000).filter(|id| id % 101 != day);
        format!("id,v\n{}", ids.map(|id| format!("{id},{}\n", value(id))).join(""))
    };
    let summary = "select _valid_from, _valid_to, count(*), sum(id * (v + 1)), count(distinct sk) \
        from item group by 1, 2";
    let [site, twin] = [(); 2].map(|()| Site::new(maker, ITEM));
    [1, 2, 4].into_iter().for_each(|day| _ = twin.load(day, &night(day)));
    [1, 3, 4].into_iter().for_each(|day| _ = site.load(day, &night(day)));
    site.export("item", &night(2));
    site.run(2, &["--restate", "--memory", "4MiB"]).success();
    site.sandbox.run(&["undo", "plan.yaml", "--run", "2", "--memory", "4MiB"]).success();
    assert_eq!(site.lines(summary), twin.lines(summary));
    assert_eq!(site.load(5, &night(4)), [0, 0, 0]);
}
