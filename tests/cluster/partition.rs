//! A network partition, between two namespaces that have no route to anywhere else.

use super::harness::{Interrupted, LOCKSTEP, Node, eventually, many_tables};
use crate::support::{Sandbox, output_of, tool};

const MAINLAND: &str = "192.0.2.1";
const ISLAND: &str = "192.0.2.2";

/// A network namespace, which lives as long as the process that holds it.
struct Namespace<'a> {
    sandbox: &'a Sandbox,
    holder: Node,
}

impl<'a> Namespace<'a> {
    /// The first has a user namespace of its own, so that the test needs no root.
    fn new(sandbox: &'a Sandbox, beside: Option<&Self>) -> Self {
        let hold = ["--net", "sh", "-c", "echo held >&2; exec sleep 600"];
        let holder = match beside {
            Some(other) => Node::start(
                sandbox,
                &[&other.enter(&other.holder.id())[..], &["unshare"], &hold].concat(),
            ),
            None => Node::start(sandbox, &[&["unshare", "--map-root-user"][..], &hold].concat()),
        };
        holder.wait_for("held");
        Self { sandbox, holder }
    }

    /// Entering a user namespace clears the signal that ends a process with the test.
    fn enter<'b>(&self, id: &'b str) -> [&'b str; 9] {
        [
            "nsenter",
            "--target",
            id,
            "--user",
            "--net",
            "--preserve-credentials",
            "setpriv",
            "--pdeathsig",
            "KILL",
        ]
    }

    fn start(&self, program: &str, line: &str) -> Node {
        let (id, words) = (self.holder.id(), line.split_whitespace().collect::<Vec<_>>());
        Node::start(self.sandbox, &[&self.enter(&id)[..], &[program], &words].concat())
    }

    fn ip(&self, line: &str) {
        let mut command = self.sandbox.program("env");
        output_of(
            command.args(self.enter(&self.holder.id())).arg(tool("ip")).args(line.split(' ')),
        );
    }
}

#[test]
fn the_leader_and_a_worker_are_cut_off_from_the_rest() {
    let mut sandbox = many_tables();
    sandbox.set("LOCKSTEP_INSECURE", "true");
    sandbox.write("connections.yaml", format!("data: {}", sandbox.root().display()));
    let mainland = Namespace::new(&sandbox, None);
    let island = Namespace::new(&sandbox, Some(&mainland));
    mainland.ip(&format!("link add wire type veth peer name wire netns {}", island.holder.id()));
    for (side, address) in [(&mainland, MAINLAND), (&island, ISLAND)] {
        side.ip(&format!("address add {address}/24 dev wire"));
        side.ip("link set wire up");
        side.ip("link set lo up");
    }

    let etcd = format!("http://{MAINLAND}:2379");
    let serve = format!("--listen-client-urls {etcd} --advertise-client-urls {etcd}");
    let _etcd = mainland.start(&tool("etcd").to_string_lossy(), &serve);
    let coordinator = |side: &Namespace, address| {
        let leases = "--leader-lease 3s --worker-lease 4s";
        side.start(LOCKSTEP, &format!("coordinator --listen {address}:7400 --etcd {etcd} {leases}"))
    };
    let leader = coordinator(&island, ISLAND);
    leader.wait_for("INFO leading");
    let follower = coordinator(&mainland, MAINLAND);
    let both = format!("--coordinator http://{ISLAND}:7400,http://{MAINLAND}:7400");
    let workers = [(&island, ISLAND), (&mainland, MAINLAND)].map(|(side, address)| {
        let flags = "--cores 1 --connections connections.yaml";
        let worker =
            side.start(LOCKSTEP, &format!("worker --listen {address}:7401 {both} {flags}"));
        worker.wait_for("attached");
        worker
    });
    let flags = Interrupted::FLAGS.join(" ");
    let client = mainland.start(LOCKSTEP, &format!("run plan.yaml --json {both} {flags}"));
    let run = Interrupted::midway(client, &leader, &workers.each_ref());

    // Packets vanish without an error, as they do in a real partition.
    for (side, other) in [(&mainland, ISLAND), (&island, MAINLAND)] {
        side.ip(&format!("neighbour replace {other} lladdr 02:00:00:00:00:99 dev wire"));
    }
    workers.iter().for_each(|worker| worker.signal("CONT"));
    leader.wait_for("no longer leading");
    follower.wait_for(&format!("stage failed|the worker at http://{ISLAND}:7401"));
    run.ends_as_if_nothing_happened(&sandbox);

    for (side, other) in [(&mainland, ISLAND), (&island, MAINLAND)] {
        side.ip(&format!("neighbour delete {other} dev wire"));
    }
    leader.wait_for("following");
    eventually(|| workers[0].log(), || workers[0].lines("attached").len() > 1);
}
