//! A repair on a cluster gives what it gives inside the command.

use super::harness::Node;
use crate::warehouse::Site;

#[test]
fn a_cluster_restates_a_night_and_takes_one_out() {
    let night = |day: usize| {
        let rows: String = (0..300).map(|id| format!("{id},{}\n", id * day % 5)).collect();
        format!("id,v\n{rows}")
    };
    let plan = "item: {key: [id], history: all, surrogate_key: sk}";
    let [embedded, remote] = [(); 2].map(|()| Site::new(|_| "warehouse".to_owned(), plan));
    let leader = Node::server(&remote.sandbox, "coordinator", &[]);
    let _workers = [(); 2].map(|()| Node::worker(&remote.sandbox, &leader.url, &[]));
    for (site, flags) in [(&embedded, &[][..]), (&remote, &["--coordinator", &leader.url])] {
        [1, 3, 4].into_iter().for_each(|day| _ = site.load(day, &night(day)));
        site.export("item", &night(2));
        assert_eq!(site.run(2, &[&["--restate"], flags].concat()).json()["entry"], 4);
        let removal = site.sandbox.json(&[&["undo", "plan.yaml", "--run", "2"], flags].concat());
        assert_eq!(removal["undone"], 2);
    }
    let history = "select id, v, _valid_from, _valid_to from item";
    assert_eq!(remote.lines(history), embedded.lines(history));
    assert_eq!(remote.lines("select distinct _valid_from from item"), ["day 1", "day 2", "day 4"]);
}
