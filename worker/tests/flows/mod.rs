//! Every operator, on cases that are data. Each must give the same answer on one worker and on
//! three, wherever its stages are cut, however it joins, and with its filters moved.

mod random;

use std::collections::BTreeSet;

use itertools::Itertools;
use lockstep_formats::{Surroundings, parse_plan};
use lockstep_plan::*;
use lockstep_worker::stages;

use crate::engine::Cluster;

const ROWS: &str = include_str!("rows.txt");
/// Several files each, so that several workers have a share.
const SOURCES: [(&str, &str); 6] = [
    (
        "item/1.csv",
        "id,shop,name,qty,price,day\n1,a,Pen,2,1.50,2031-01-31\n2,b,ink,,4.00,2031-02-28",
    ),
    (
        "item/2.csv",
        "id,shop,name,qty,price,day\n3,a,Pad,5,2.25,2031-03-01\n4,,Pen,1,1.50,2031-01-15",
    ),
    ("item/3.csv", "id,shop,name,qty,price,day\n5,c,Cap,-1,0.75,2031-02-28"),
    ("shop/1.csv", "shop,City,currency\na,Oslo,EUR\nb,Rome,USD"),
    ("shop/2.csv", "shop,City,currency\nd,Bern,CHF\n,Nowhere,USD"),
    ("rate.csv", "currency,rate\nEUR,1.10"),
];

#[derive(Clone, Copy, Debug)]
struct Way {
    spread: bool,
    cut_everywhere: bool,
    joins: JoinMethod,
    memory: u64,
}

const ALONE: Way =
    Way { spread: false, cut_everywhere: false, joins: JoinMethod::Broadcast, memory: 256 << 20 };
const SPREAD: Way = Way { spread: true, ..ALONE };

/// Title, nodes and expectation.
fn cases(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    text.split("\n=== ").skip(1).map(|case| {
        let (title, rest) = case.split_once('\n').unwrap();
        let (nodes, expected) = rest.split_once("\n---\n").unwrap();
        (title, nodes, expected)
    })
}

async fn cluster() -> Cluster {
    let cluster = Cluster::start(&[2, 2, 2]).await;
    for (name, text) in SOURCES {
        let file = cluster.folder.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
    cluster
}

/// The stages of a plan that writes the node `it` to a file, run one by one.
struct Run<'a> {
    cluster: &'a Cluster,
    way: Way,
    id: String,
    done: Vec<Output>,
}

impl<'a> Run<'a> {
    fn new(cluster: &'a Cluster, way: Way) -> Self {
        Self { cluster, way, id: uuid::Uuid::new_v4().simple().to_string(), done: Vec::new() }
    }

    async fn stage(&mut self, work: Work) -> Result<Output> {
        let (Self { cluster, way, .. }, attempt) = (&*self, self.done.len() as u32);
        let run = RunContext {
            id: self.id.clone(),
            plan: "test".to_owned(),
            warehouse: cluster.folder.path().join(&self.id).display().to_string(),
            as_of: chrono::Utc::now(),
            dry_run: false,
            allow_deletes: false,
            allow_stale: false,
            restate: false,
        };
        let (inputs, (stage, memory, cores, peers)) = (self.done.clone(), Default::default());
        let assignment = Assignment { run, stage, attempt, work, inputs, memory, cores, peers };
        let group =
            cluster.leader.worker_group(if way.spread { &cluster.peers } else { &[] }, way.memory);
        self.done.push(stages::run(&group, assignment).await?);
        Ok(self.done[attempt as usize].clone())
    }

    async fn inspect(&mut self, nodes: &str) -> Result<Inspection> {
        let out = "out: {op: append_file, input: it, file: out.csv, replace: true, raw_text: true}";
        let reads = ["item", "shop", "rate"].map(|name| format!("{name}: {{op: read}}")).join("\n");
        let nodes = [&reads, nodes, out].join("\n").replace('\n', "\n  ");
        let around =
            Surroundings { folder: Some(self.cluster.folder.path()), ..Default::default() };
        let plan =
            parse_plan("plan.yaml", &format!("name: test\nsource: .\nnodes:\n  {nodes}"), around)?;
        match self
            .stage(Work::Inspect { plan: plan.into(), preconditions: Default::default() })
            .await?
        {
            Output::Inspected(inspection) => Ok(inspection),
            other => panic!("{other:?}"),
        }
    }

    async fn rows(&mut self, nodes: &str) -> Result<String> {
        let Inspection { pin, flows, .. } = self.inspect(nodes).await?;
        let all =
            flows.nodes.iter().flat_map(|node| &node.inputs).filter(|_| self.way.cut_everywhere);
        let cuts = flows.needed_cuts(flows.ends().chain(all));
        for outputs in cuts.chunk_by(|a, b| a.node == b.node) {
            let nodes = flows.segment(outputs, &cuts).nodes;
            let hoisted =
                nodes.iter().filter(|_| self.way.spread).map(|it| (it.name.clone(), it.may_pass));
            let stage = FlowStage {
                pin: flows.pin.clone().unwrap(),
                outputs: outputs.to_vec(),
                nodes: nodes.iter().map(|node| node.name.clone()).collect(),
                partitions: if self.way.spread { 6 } else { 1 },
                joins: self.way.joins,
                hoisted: hoisted.collect(),
            };
            self.stage(Work::Flow(stage)).await?;
        }
        self.stage(Work::Commit { pin }).await?;
        Ok(std::fs::read_to_string(self.cluster.folder.path().join("out.csv")).unwrap())
    }

    fn last_flow(&self) -> &Flowed {
        let mut flows = self
            .done
            .iter()
            .filter_map(|it| if let Output::Flowed(it) = it { Some(it) } else { None });
        flows.next_back().unwrap()
    }
}

async fn check_rows(way: Way, is_chosen: fn(&str) -> bool) {
    let (cluster, mut wrong) = (cluster().await, Vec::new());
    for (title, nodes, expected) in cases(ROWS).filter(|(_, nodes, _)| is_chosen(nodes)) {
        match Run::new(&cluster, way).rows(nodes).await {
            Ok(rows) if rows.trim_end() == expected.trim_end() => {}
            Ok(rows) => wrong.push(format!("{title}:\n{rows}")),
            Err(error) => wrong.push(format!("{title}: {error}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn has_two_inputs(nodes: &str) -> bool {
    nodes.contains("input: [")
}

#[tokio::test(flavor = "multi_thread")]
async fn operators_give_their_rows() {
    check_rows(ALONE, |_| true).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn three_workers_give_the_same_rows() {
    check_rows(SPREAD, |_| true).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn cuts_and_join_methods_change_no_rows() {
    check_rows(Way { cut_everywhere: true, joins: JoinMethod::Merge, ..ALONE }, |_| true).await;
    check_rows(Way { joins: JoinMethod::Partitioned, ..SPREAD }, has_two_inputs).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn mistakes_and_bad_rows_name_their_node() {
    let (cluster, mut wrong) = (cluster().await, Vec::new());
    for (title, nodes, expected) in cases(include_str!("refusals.txt")) {
        let mut run = Run::new(&cluster, SPREAD);
        let (pieces, error) = match expected.trim().strip_prefix("before: ") {
            Some(pieces) => (pieces, run.inspect(nodes).await.err()),
            None => (expected.trim(), run.rows(nodes).await.err()),
        };
        let input = error.as_ref().filter(|error| error.kind == ErrorKind::Input);
        let said =
            input.and_then(|it| Some(format!("{it}; {}", it.hint.as_ref()?))).unwrap_or_default();
        if !pieces.split('|').all(|piece| said.contains(piece)) {
            wrong.push(format!("{title}: {error:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stage_counts_the_rows_of_each_node_on_every_worker() {
    let cluster = cluster().await;
    let nodes = "more: {op: function, input: item, set: {n: id + 1}}\nit: {op: filter, input: more, where: id < 3}";
    for (way, passed) in [(ALONE, 5), (SPREAD, 2)] {
        let mut run = Run::new(&cluster, way);
        run.rows(nodes).await.unwrap();
        let counts = run.last_flow().traffic.iter().map(|it| (&*it.port.node, it.rows)).sorted();
        assert_eq!(counts.collect_vec(), [("it", 2), ("item", 5), ("more", passed), ("out", 2)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_chain_is_cut_and_spread() {
    let cluster = cluster().await;
    let step = |at| format!("n{at}: {{op: function, input: n{}, set: {{id: id + 1}}}}\n", at - 1);
    let chain: String = (1..=30).map(step).collect();
    let nodes = format!(
        "n0: {{op: project, input: item, columns: [id]}}\n{chain}it: {{op: splitter, input: n30}}"
    );
    let mut run = Run::new(&cluster, SPREAD);
    assert_eq!(run.rows(&nodes).await.unwrap(), "id\n31\n32\n33\n34\n35\n");
    assert!(matches!(&run.done[1], Output::Flowed(first) if first.workers.len() == 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_that_outgrows_its_memory_sorts_and_merges() {
    let cluster = cluster().await;
    let nodes = "all: {op: series, column: n, count: 60000}
wide: {op: function, input: all, set: {t: \"repeat('x', 100) || n\"}}
both: {op: join, input: [wide, wide], on: [n]}
it: {op: aggregate, input: both, set: {rows: count(*), same: count(*) filter (where t = t_1)}}";
    let mut run = Run::new(&cluster, Way { memory: 6 << 20, ..ALONE });
    assert_eq!(run.rows(nodes).await.unwrap(), "rows,same\n60000,60000\n");
    assert_eq!(run.last_flow().joins, JoinMethod::Merge);
}

#[test]
fn every_operator_has_a_case_and_is_documented_with_its_settings() {
    // These need a warehouse, so the end-to-end tests have their cases.
    let elsewhere =
        BTreeSet::from(["warehouse", "events", "surrogate_key", "id_resolve", "append_file"]);
    let page = include_str!("../../../docs/operators.md");
    for operator in lockstep_plan::Op::ALL.iter().map(|op| op.spec()) {
        let name = operator.name;
        assert!(elsewhere.contains(name) || ROWS.contains(&format!("op: {name},")), "{name}");
        let row = page.lines().find(|line| line.starts_with(&format!("| `{name}` |")));
        let row = row.unwrap_or_else(|| panic!("{name} is not documented"));
        for setting in operator.settings {
            assert!(row.contains(&format!("`{}`", setting.name)), "{name}: {}", setting.name);
        }
    }
}
