//! Kills and races. Readers see one whole run, and nothing is applied twice.

use std::process::{Command, Stdio};

use super::{Maker, Site};
use crate::support::{Finished, counts};

const TABLES: &str = "shelf: {key: [id]}, \
    box: {key: [id], references: {shelf: shelf}, history: all, surrogate_key: sk}";
const EVERYTHING: &str = "select 'shelf', id, 0 as a, 0 as b, null as c, null as d from shelf \
    union all select 'box', id, shelf, sk, _valid_from, _valid_to from box";
const FIRST: [&str; 3] = ["box|7|1|1|day 1|", "shelf|1|0|0||", "shelf|2|0|0||"];
const SECOND: [&str; 4] =
    ["box|7|1|1|day 1|day 2", "box|7|3|2|day 2|", "shelf|2|0|0||", "shelf|3|0|0||"];

/// After the first night, with the second's exports in place.
fn site(maker: Maker) -> Site {
    let site = Site::new(maker, TABLES);
    site.export("shelf", "id\n1\n2\n");
    site.export("box", "id,shelf\n7,1\n");
    site.run(1, &[]).success();
    site.export("shelf", "id\n2\n3\n");
    site.export("box", "id,shelf\n7,3\n");
    site
}

/// Whether the command met that many durable steps, and so was ended at the last.
pub fn crashes(mut command: Command, step: usize) -> bool {
    let ended =
        Finished::from(command.env("LOCKSTEP_CRASH_AT", step.to_string()).output().unwrap());
    if ended.code == Some(0) {
        return false;
    }
    assert!(ended.code == Some(137) && ended.stderr.contains("crashing"), "{ended:?}");
    true
}

pub fn a_kill_at_any_step_leaves_one_whole_run(maker: Maker) {
    let mut committed = Vec::new();
    for step in 1.. {
        let site = site(maker);
        if !crashes(site.command(2, &[]), step) {
            break;
        }
        let seen = site.lines(EVERYTHING);
        assert!(seen == FIRST || seen == SECOND, "after step {step}: {seen:?}");
        committed.push(seen == SECOND);

        let expected = if seen == SECOND { [0, 0, 0] } else { [0, 1, 0] };
        assert_eq!(counts(&site.run(2, &[]).json()["tables"]["box"]), expected, "step {step}");
        assert_eq!(site.lines(EVERYTHING), SECOND, "step {step}");
        site.assert_tidy();
    }
    assert!(committed.is_sorted(), "a commit was taken back: {committed:?}");
    assert!(committed.contains(&false) && committed.contains(&true), "{committed:?}");
}

pub fn a_killed_undo_happens_once_or_not_at_all(maker: Maker) {
    let site = site(maker);
    let mut undone = Vec::new();
    for step in 1.. {
        site.run(2, &[]).success();
        let before = site.lines(EVERYTHING);
        if !crashes(site.sandbox.command(&["undo", "plan.yaml"]), step) {
            break;
        }
        let seen = site.lines(EVERYTHING);
        assert!(seen == FIRST || seen == before, "after step {step}: {seen:?}");
        undone.push(seen == FIRST);
        if seen != FIRST {
            site.undo().success();
        }
    }
    assert_eq!(site.lines(EVERYTHING), FIRST);
    assert!(undone.contains(&false) && undone.contains(&true), "{undone:?}");
}

pub fn of_two_runs_at_once_one_wins(maker: Maker) {
    for _ in 0..3 {
        let site = site(maker);
        let start = |state: &str| {
            let mut command = site.command(2, &[]);
            command.env("LOCKSTEP_STATE", site.sandbox.path(state));
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        };
        let reports = [start("one"), start("other")]
            .map(|run| Finished::from(run.wait_with_output().unwrap()).json());
        let changed = super::sorted(reports.iter().map(|report| counts(&report["tables"]["box"])));
        assert_eq!(changed, [[0, 0, 0], [0, 1, 0]]);
        assert_eq!(site.lines(EVERYTHING), SECOND);
        site.assert_tidy();
    }
}
