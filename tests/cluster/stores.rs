//! One contract for every state store.

use lockstep_coordinator::scheduler::{StateRecords, StateWrite};
use lockstep_coordinator::state::{Election, Sqlite, Store, Term};

use crate::support::Sandbox;

fn put(key: &str, value: impl Into<Vec<u8>>) -> StateWrite {
    StateWrite::Put { key: key.to_owned(), value: value.into() }
}

fn delete(prefix: &str) -> StateWrite {
    StateWrite::Delete { prefix: prefix.to_owned() }
}

async fn lead(store: &dyn Store, url: &str) -> Box<dyn Term> {
    loop {
        if let Ok(Election::Won(term)) = store.campaign(url).await {
            return term;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
}

async fn keeps_the_contract(first: &dyn Store, second: &dyn Store) {
    let term = lead(first, "first").await;
    assert!(term.holds());
    assert_eq!(term.load().await.unwrap(), StateRecords::new());
    let rival = second.campaign("second").await.unwrap();
    assert!(matches!(rival, Election::Lost { leader } if leader == "first"));

    // More keys and more bytes than etcd takes in one request or gives in one page.
    let large = |seed: u64| (0..2_000_000).map(|at| (at * seed % 251) as u8).collect::<Vec<_>>();
    let mut expected: StateRecords =
        (0..1200).map(|at| (format!("many/{at}"), vec![at as u8])).collect();
    let mut writes: Vec<_> = expected.iter().map(|(key, value)| put(key, value.clone())).collect();
    writes.extend([put("a/1/x", "gone"), put("a/1/large", large(2)), put("a/10/x", "old")]);
    writes.extend([put("a/10/x", "new"), delete("a/1/"), put("a/1/y", "")]);
    writes.extend([put("large", large(3)), put("large", large(5)), put("small", large(7))]);
    term.write(writes).await.unwrap();
    term.write(vec![put("small", "#again")]).await.unwrap();
    let others = [
        ("a/10/x", "new".into()),
        ("a/1/y", vec![]),
        ("large", large(5)),
        ("small", "#again".into()),
    ];
    expected.extend(others.map(|(key, value)| (key.to_owned(), value)));

    term.resign().await;
    let stored = lead(second, "second").await.load().await.unwrap();
    assert!(
        stored == expected,
        "{:?}",
        stored.keys().filter(|it| !it.starts_with("many")).collect::<Vec<_>>()
    );
}

#[tokio::test]
async fn sqlite_keeps_the_contract() {
    let sandbox = Sandbox::new();
    let [first, second] = [(); 2].map(|()| Sqlite::durable(sandbox.path("state/state.db")));
    keeps_the_contract(&first, &second).await;
}

#[test]
fn a_damaged_state_file_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("state/coordinator.db", "not a database at all, but long enough to be read");
    let refusal = sandbox.run(&["coordinator", "--listen", "127.0.0.1:0"]);
    refusal.refused(&["coordinator.db", "remove it"]);
}

#[cfg(not(feature = "etcd"))]
#[test]
fn a_build_without_etcd_says_so() {
    let refusal = Sandbox::new().run(&["coordinator", "--etcd", "http://127.0.0.1:1"]);
    refusal.refused(&["built without etcd", "--features etcd"]);
}

#[cfg(feature = "etcd")]
mod etcd {
    use std::time::Duration;

    use lockstep_coordinator::state::{Etcd, EtcdSettings};

    use super::*;
    use crate::support::{output_of, python_script};

    fn store(server: &crate::support::Etcd, prefix: &str, lease: u64) -> Etcd {
        Etcd::new(EtcdSettings {
            urls: vec![server.url.clone()],
            prefix: prefix.to_owned(),
            lease: Duration::from_secs(lease),
            authority: None,
            identity: None,
            user_and_password: None,
            insecure: false,
        })
        .unwrap()
    }

    #[tokio::test]
    async fn keeps_the_contract_and_fences_an_earlier_term() {
        let server = crate::support::Etcd::start();
        keeps_the_contract(&store(&server, "one", 60), &store(&server, "one", 60)).await;

        // Of a large value that was overwritten, only the eight parts of the newer one are left.
        let count = "import base64, json, sys, urllib.request
start, end = (base64.b64encode(b'one/records/large' + it).decode() for it in (b'#', b'$'))
body = json.dumps({'key': start, 'range_end': end, 'count_only': True}).encode()
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
print(json.load(direct.open(sys.argv[1] + '/v3/kv/range', body))['count'])";
        assert_eq!(output_of(python_script(count).arg(&server.url)).trim(), "8");

        // A second campaign of the same process takes the key from under the first term.
        let store = store(&server, "two", 60);
        let deposed = lead(&store, "a").await;
        let successor = lead(&store, "a").await;
        assert!(deposed.write(vec![put("key", "late")]).await.is_err());
        assert_eq!(successor.load().await.unwrap(), StateRecords::new());
    }
}
