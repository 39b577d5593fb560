//! Random graphs of operators give the same rows, in the same order, however they are run.

use lockstep_plan::JoinMethod;

use super::{ALONE, Run, SPREAD, Way, cluster};

const GRAPHS: u64 = 6;
/// Each takes one or two inputs, `A` and `B`, with the columns id, shop and qty, and keeps those.
const STEPS: [&str; 20] = [
    "{op: filter, input: A, where: id > 1}",
    "{op: filter, input: A, where: \"shop = 'a' or qty is null\"}",
    "{op: function, input: A, set: {qty: \"coalesce(qty, 0) + id\"}}",
    "{op: function, input: A, set: {shop: \"'a'\"}}",
    "{op: sort, input: A, by: [qty desc]}",
    "{op: sort, input: A, by: [shop]}",
    "{op: number, input: A, column: id}",
    "{op: distinct, input: A}",
    "{op: distinct, input: A, by: [shop]}",
    "{op: union, input: [A, B]}",
    "{op: aggregate, input: A, by: [shop], set: {id: first_value(id), qty: sum(qty)}}",
    "{op: aggregate, input: A, by: [id], set: {shop: last_value(shop), qty: count(*)}}",
    "{op: join, input: [A, B], on: [shop]}",
    "{op: join, input: [A, B], on: [id], kind: full}",
    "{op: join, input: [A, B], on: [shop, id], kind: left, nulls_equal: true}",
    "{op: join, input: [A, B], on: {id: qty}, kind: anti}",
    "{op: lookup, input: [A, B], on: [shop], take: [qty], duplicates: last, missing: null}",
    "{op: unpivot, input: A, columns: [qty], value: qty}",
    "{op: sql, input: A, query: select * from input order by qty desc}",
    "{op: sql, input: [A, B], query: select * from input union select * from input2}",
];

fn graph(seed: u64) -> String {
    let mut chance = fastrand::Rng::with_seed(seed);
    let keep = |name: &str, input: &str| {
        format!("{name}: {{op: project, input: {input}, columns: [id, shop, qty]}}")
    };
    let mut nodes = vec![keep("n0", "item")];
    for at in 1..=5 {
        let step = STEPS[chance.usize(..STEPS.len())].replace('A', &format!("n{}", at - 1));
        nodes.push(format!("s{at}: {}", step.replace('B', &format!("n{}", chance.usize(..at)))));
        nodes.push(keep(&format!("n{at}"), &format!("s{at}")));
    }
    nodes.push(keep("it", "n5"));
    nodes.join("\n")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_graph_gives_one_answer() {
    let (cluster, mut wrong) = (cluster().await, Vec::new());
    for seed in 0..GRAPHS {
        let (nodes, joins) = (graph(seed), JoinMethod::ALL[seed as usize % 3]);
        let stepwise = Run::new(&cluster, Way { cut_everywhere: true, ..ALONE }).rows(&nodes).await;
        let fused = Run::new(&cluster, Way { joins, ..SPREAD }).rows(&nodes).await;
        if stepwise.is_err() || fused != stepwise {
            wrong.push(format!("seed {seed}, {joins}:\n{nodes}\n{stepwise:.600?}\n{fused:.600?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
