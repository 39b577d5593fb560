//! Sends a flow's own operators to a peer: a line of JSON, and after it a meter's input.

use datafusion::common::{Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion_distributed::DistributedCodec;
use datafusion_proto::bytes::physical_plan_from_bytes_with_proto_converter;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use lockstep_plan::Error;
use serde::{Deserialize, Serialize};

use super::meter::{Meter, MeterExec};
use super::scan::Scan;
use super::write::WriteSpec;
use crate::errors::to_datafusion;
use crate::exec::{Exec, SharedPlan};

#[derive(Serialize, Deserialize)]
enum WireOperator {
    Scan(Scan),
    Meter(Meter),
    Write(WriteSpec),
}

#[derive(Debug)]
pub(super) struct FlowCodec;

impl PhysicalExtensionCodec for FlowCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[SharedPlan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<SharedPlan> {
        let (json, packed) = bytes.split_at(bytes.iter().position(|&it| it == b'\n').unwrap_or(0));
        let sent =
            serde_json::from_slice(json).map_err(|error| to_datafusion(Error::bug(error)))?;
        match (sent, inputs) {
            (WireOperator::Scan(scan), []) => Exec::shared(scan, None),
            (WireOperator::Meter(meter), [_]) => {
                let codec = DistributedCodec::new_combined_with_user(context.session_config());
                let input = physical_plan_from_bytes_with_proto_converter(
                    &packed[1..],
                    context,
                    &codec,
                    converter,
                )?;
                Ok(MeterExec::shared(meter, input))
            }
            (WireOperator::Write(write), [input]) => Exec::shared(write, Some(input.clone())),
            _ => internal_err!("an operator came with {} inputs", inputs.len()),
        }
    }

    fn try_encode(
        &self,
        node: SharedPlan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let scan =
            node.downcast_ref::<Exec<Scan>>().map(|it| WireOperator::Scan(it.operator.clone()));
        let meter =
            node.downcast_ref::<MeterExec>().map(|it| WireOperator::Meter(it.meter.clone()));
        let write = node
            .downcast_ref::<Exec<WriteSpec>>()
            .map(|it| WireOperator::Write(it.operator.clone()));
        let Some(sent) = scan.or(meter).or(write) else {
            return internal_err!("{} cannot be sent to another worker", node.name());
        };
        serde_json::to_writer(&mut *bytes, &sent)
            .map_err(|error| to_datafusion(Error::bug(error)))?;
        bytes.push(b'\n');
        bytes.extend(node.downcast_ref::<MeterExec>().into_iter().flat_map(|it| &it.packed));
        Ok(())
    }
}
