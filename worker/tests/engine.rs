//! Diffs as DataFusion queries, on one worker and on three that shuffle over loopback.

use std::sync::Arc;

use lockstep_diff::WindowSettings;
use lockstep_plan::*;
use lockstep_sources::inputs;
use lockstep_sources::source::Pair;
use lockstep_worker::engine::*;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::transport::{Channel, Server};

pub struct Cluster {
    pub folder: TempDir,
    pub leader: Engine,
    pub peers: Vec<Peer>,
}

impl Cluster {
    /// A worker for each of `cores`.
    pub async fn start(cores: &[u32]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let connect: Connector = Arc::new(|url| {
            Ok(BoxCloneSyncChannel::new(
                Channel::from_shared(url.to_string()).unwrap().connect_lazy(),
            ))
        });
        let (mut engines, mut peers) = (Vec::new(), Vec::new());
        for &cores in cores {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            let (spill, connect) = (folder.path().join("spill"), Some(connect.clone()));
            let settings =
                EngineSettings { url: Some(url.clone()), cores: cores as usize, spill, connect };
            let engine = Engine::new(settings).unwrap();
            let server = Server::builder().add_routes(engine.shuffle_service().unwrap());
            tokio::spawn(server.serve_with_incoming(TcpListenerStream::new(listener)));
            engines.push(engine);
            peers.push(Peer { url, cores });
        }
        Self { folder, leader: engines.remove(0), peers }
    }

    fn pair(&self, old: &str, new: &str) -> Pair {
        let compare = CompareOptions { key: vec!["id".to_owned()], ..CompareOptions::default() };
        let [old, new] = [("old.csv", old), ("new.csv", new)].map(|(name, text)| {
            let path = self.folder.path().join(name);
            std::fs::write(&path, text).unwrap();
            inputs::open(
                path.to_str().unwrap(),
                lockstep_sources::Expected::key(&compare.key),
                &ReadOptions::default(),
                &self.folder.path().into(),
            )
            .unwrap()
        });
        Pair::new(old, new, &ReadOptions::default(), &compare).unwrap()
    }

    async fn diff(&self, pair: &Pair, algorithm: Algorithm, memory: u64) -> Result<DiffOutcome> {
        let choice = Choice { algorithm, partitions: 8, reason: String::new() };
        let job = DiffRequest {
            pair: pair.clone(),
            choice,
            window: WindowSettings::default(),
            sink: Sink::Discard,
        };
        self.leader.worker_group(&self.peers, memory).diff(job).await
    }
}

const ALGORITHMS: [Algorithm; 4] =
    [Algorithm::Hash, Algorithm::Merge, Algorithm::Window, Algorithm::Fingerprint];
const ROWS: u64 = 9000;

/// Large enough to be split and to have its types guessed.
fn csv(row: impl Fn(u64) -> Option<(String, String)>) -> String {
    let padding = "x".repeat(1000);
    let lines = (0..ROWS).filter_map(row).map(|(id, value)| format!("{id},{value},{padding}\n"));
    std::iter::once("id,v,pad\n".to_owned()).chain(lines).collect()
}

fn plain(n: u64) -> Option<(String, String)> {
    Some((n.to_string(), "1.5".to_owned()))
}

/// [`plain`], but for the rows given.
fn with(rows: &[(u64, &str, &str)]) -> String {
    csv(|n| {
        rows.iter()
            .find(|row| row.0 == n)
            .map_or(plain(n), |row| Some((row.1.into(), row.2.into())))
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn unequal_workers_all_take_part_and_agree_with_one() {
    for cores in [&[2][..], &[1, 2, 1]] {
        let cluster = Cluster::start(cores).await;
        let new = csv(|n| match n % 100 {
            0 => None,
            1 => Some((n.to_string(), "2.5".into())),
            2 => plain(n + ROWS),
            _ => plain(n),
        });
        let pair = cluster.pair(&csv(plain), &new);
        for algorithm in ALGORITHMS {
            let outcome = cluster.diff(&pair, algorithm, 8 << 20).await.unwrap();
            assert_eq!(
                outcome.stats.counts,
                Counts { inserted: 90, updated: 90, deleted: 180, unchanged: 8730 }
            );
            assert_eq!(
                outcome.shares.iter().filter(|share| share.partitions > 0).count(),
                cores.len()
            );
            let spilled = outcome.shares.iter().any(|share| share.bytes_spilled > 0);
            assert!(spilled || algorithm != Algorithm::Hash);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_keeps_its_kind_and_hint_across_workers() {
    let cluster = Cluster::start(&[1, 1, 1]).await;
    let pair = cluster.pair(&csv(plain), &with(&[(ROWS - 1, "42", "1.5")]));
    for algorithm in ALGORITHMS {
        let error = cluster.diff(&pair, algorithm, 64 << 20).await.err().unwrap();
        assert_eq!(error.kind, ErrorKind::Input);
        assert!(
            error.message.starts_with("duplicate key id = 42")
                && error.message.ends_with("line 9001"),
            "{error}"
        );
        assert!(error.hint.unwrap().contains("latest by"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_peer_that_is_gone_is_worth_a_retry() {
    let mut cluster = Cluster::start(&[1, 1]).await;
    let closed = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    cluster.peers.push(Peer { url: format!("http://{closed}"), cores: 1 });
    let pair = cluster.pair("id\n1\n", "id\n2\n");
    assert_eq!(
        cluster.diff(&pair, Algorithm::Hash, 64 << 20).await.err().unwrap().kind,
        ErrorKind::Retry
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_never_rests_on_a_guessed_type() {
    let cluster = Cluster::start(&[2]).await;
    let (late, respelled) = ((ROWS - 1, "8999", "n/a"), (3000, "3000", "1.50"));
    let cases = [
        // Only a number is the same however it is spelled, and one unchanged row makes this text.
        (with(&[]), with(&[respelled]), [0, 0, 0]),
        (with(&[late]), with(&[late, respelled]), [0, 1, 0]),
        (with(&[]), with(&[late]), [0, 1, 0]),
        (with(&[]), with(&[(3000, "3000.0", "1.5")]), [0, 0, 0]),
        (
            with(&[(ROWS - 1, "X", "1.5")]),
            with(&[(ROWS - 1, "X", "1.5"), (3000, "7.0", "1.5")]),
            [1, 0, 1],
        ),
    ];
    for (case, (old, new, expected)) in cases.iter().enumerate() {
        let pair = cluster.pair(old, new);
        assert!(pair.is_guessed());
        let counts =
            cluster.diff(&pair, ALGORITHMS[case % 4], 64 << 20).await.unwrap().stats.counts;
        assert_eq!([counts.inserted, counts.updated, counts.deleted], *expected, "case {case}");
    }
}
