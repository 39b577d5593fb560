//! Sends a flow's own operators to a peer.

use std::sync::Arc;

use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use lockstep_plan::Error;
use serde::{Deserialize, Serialize};

use super::meter::{Meter, MeterExec};
use super::scan::{Scan, ScanExec};
use super::write::{Write, WriteExec};
use crate::engine::to_datafusion;

#[derive(Serialize, Deserialize)]
enum Sent {
    Scan(Scan),
    Meter(Meter),
    Write(Write),
}

#[derive(Debug)]
pub(super) struct FlowCodec;

impl PhysicalExtensionCodec for FlowCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let sent =
            serde_json::from_slice(bytes).map_err(|error| to_datafusion(Error::bug(error)))?;
        match (sent, inputs) {
            (Sent::Scan(scan), []) => Ok(Arc::new(ScanExec::new(scan)?)),
            (Sent::Meter(meter), [input]) => Ok(MeterExec::shared(meter, input.clone())),
            (Sent::Write(write), [input]) => Ok(WriteExec::shared(write, input.clone())),
            _ => internal_err!("an operator came with {} inputs", inputs.len()),
        }
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let scan = node.downcast_ref::<ScanExec>().map(|it| Sent::Scan(it.scan.clone()));
        let meter = node.downcast_ref::<MeterExec>().map(|it| Sent::Meter(it.meter.clone()));
        let write = node.downcast_ref::<WriteExec>().map(|it| Sent::Write(it.write.clone()));
        let Some(sent) = scan.or(meter).or(write) else {
            return internal_err!("{} cannot be sent to another worker", node.name());
        };
        serde_json::to_writer(bytes, &sent).map_err(|error| to_datafusion(Error::bug(error)))
    }
}
