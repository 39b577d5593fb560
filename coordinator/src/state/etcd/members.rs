//! Calls one etcd member at a time, and turns to the next after any failure.

use std::time::Duration;

use etcd_client::{Client, ConnectOptions};
use lockstep_plan::{Error, Result};
use parking_lot::Mutex;

pub struct EtcdMembers {
    listed: Vec<(String, ConnectOptions)>,
    /// How many calls have failed, which picks the member, and the connection to that member.
    current: Mutex<(usize, Option<Client>)>,
}

impl EtcdMembers {
    pub fn new(listed: Vec<(String, ConnectOptions)>) -> Self {
        Self { listed, current: Mutex::default() }
    }

    /// A call that fails may still take effect, now or later.
    pub async fn call<T, F: Future<Output = Result<T, etcd_client::Error>>>(
        &self,
        limit: Duration,
        call: impl FnOnce(Client) -> F,
    ) -> Result<T> {
        let (turn, client) = self.current.lock().clone();
        let Some((url, options)) = self.listed.get(turn % self.listed.len().max(1)) else {
            return Err(Error::input("no etcd is named").hint("give --etcd URL"));
        };
        let attempt = async {
            let client = match client {
                Some(client) => client,
                None => Client::connect([url], Some(options.clone())).await?,
            };
            self.replace(turn, (turn, Some(client.clone())));
            call(client).await
        };
        let reason = match tokio::time::timeout(limit, attempt).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(etcd_client::Error::GRpcStatus(status))) => {
                lockstep_proto::status_error(&status).message
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer in time".to_owned(),
        };
        self.replace(turn, (turn + 1, None));
        Err(Error::retry(format!("etcd at {url}: {reason}")))
    }

    fn replace(&self, turn: usize, next: (usize, Option<Client>)) {
        let mut current = self.current.lock();
        if current.0 == turn {
            *current = next;
        }
    }
}
