//! Optimised equals unoptimised, for random flows under random objectives.
//! `LOCKSTEP_PLANS=100` tries more.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{choices, rows};
use crate::support::Sandbox;

const FLOWS: usize = 4;
const OBJECTIVES: [&str; 6] =
    ["mttr: 1ms", "mttr: 40ms", "execution_window: 1ms", "cost: 1ms", "cpus: 1", "memory: 32MiB"];

/// Each step takes and gives the columns `id`, `a` and `b`. `@` stands for its input, `#` for an
/// earlier node, and `?` for a small number.
const STEPS: [&str; 12] = [
    "op: filter, input: @, where: 'a % ? <> 1'",
    "op: filter, input: @, where: 'b > ? or b is null'",
    "op: filter, input: @, where: 'id % ? <> 0'",
    "op: function, input: @, set: {a: 'a * ? % 101'}",
    "op: function, input: @, set: {b: 'nullif((a + b) % 53, ?)'}",
    "op: sort, input: @, by: ['a desc', id, b]",
    "op: distinct, input: @",
    "op: union, input: [@, #]",
    "op: join, input: [@, #], kind: semi, on: [a]",
    "op: aggregate, input: @, by: [id], set: {a: max(a), b: sum(b)}",
    "op: sql, input: @, query: 'select id, a, count(*) over (partition by a) as b from input'",
    "op: splitter, input: @",
];

/// One flow's nodes and table.
fn flow(random: &mut Rng, name: &str) -> String {
    let mut steps = vec![
        format!("op: series, column: id, count: {}", random.u32(1..400)),
        format!(
            "op: function, input: {name}_0, set: {{a: 'id * 7 % 23', b: 'nullif(id % 11, 3)'}}"
        ),
    ];
    for at in 2..random.usize(5..10) {
        let step = STEPS[random.usize(..STEPS.len())].replace('@', &format!("{name}_{}", at - 1));
        let step = step.replace('#', &format!("{name}_{}", random.usize(1..at)));
        steps.push(step.replace('?', &random.u32(2..6).to_string()));
    }
    let last = steps.len() - 1;
    steps
        .push(format!("op: aggregate, input: {name}_{last}, by: [id, a, b], set: {{n: count(*)}}"));
    let nodes =
        steps.iter().enumerate().map(|(at, step)| format!("      {name}_{at}: {{{step}}}\n"));
    let table = format!("{name}: {{input: {name}_{}, key: [id, a, b]}}", last + 1);
    format!("    nodes:\n{}    tables: {{{table}}}\n", nodes.collect::<String>())
}

#[test]
fn optimised_equals_unoptimised() {
    let seeds = std::env::var("LOCKSTEP_PLANS").map_or(3, |count| count.parse().unwrap());
    let mut seen = BTreeSet::new();
    for seed in 0..seeds {
        let (mut random, sandbox) = (Rng::with_seed(seed), Sandbox::new());
        let [mut plain, mut optimised] = [(); 2].map(|()| "flows:\n".to_owned());
        let mut selects = Vec::new();
        for name in (0..FLOWS).map(|number| format!("f{number}")) {
            let body = flow(&mut random, &name);
            let mut aims = random.choose_multiple(OBJECTIVES, 2);
            aims.dedup_by_key(|aim| aim.split(':').next());
            plain += &format!("  {name}:\n{body}");
            optimised += &format!("  {name}:\n    objectives: {{{}}}\n{body}", aims.join(", "));
            selects.push(format!("select '{name}' as t, id, a, b, n from {name}"));
        }
        let sql = format!("{} order by 1, 2, 3, 4", selects.join(" union all "));
        let [expected, found] =
            [("plain", &plain), ("optimised", &optimised)].map(|(name, plan)| {
                sandbox.write("plan.yaml", plan);
                let report = sandbox.json(&["run", "plan.yaml", "--warehouse", name]);
                seen.extend(
                    ["recovery point", "order", "cores"]
                        .into_iter()
                        .filter(|it| !choices(&report, it).is_empty()),
                );
                rows(&sandbox, name, &sql)
            });
        assert!(found == expected, "seed {seed}:\n{optimised}");
    }
    assert_eq!(seen.len(), 3, "only these were chosen: {seen:?}");
}
