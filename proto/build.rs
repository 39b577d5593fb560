//! Generates the gRPC code with protox, so that building needs no `protoc`.

use std::error::Error;
use std::path::PathBuf;

const PUBLIC: &str = "lockstep/v1/service.proto";
const DISPATCH: &str = "lockstep/dispatch/v1/dispatch.proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=lockstep");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true).open_file(PUBLIC)?;
    let descriptors = PathBuf::from(std::env::var("OUT_DIR")?).join("public.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure()
        .build_transport(false)
        .btree_map(".")
        .skip_debug([".lockstep.dispatch.v1.Start"])
        .compile_fds(compiler.open_file(DISPATCH)?.file_descriptor_set())?;
    Ok(())
}
