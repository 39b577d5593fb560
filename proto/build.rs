//! Generates the gRPC code with protox, so that building needs no `protoc`.

use std::collections::HashSet;
use std::error::Error;
use std::path::PathBuf;

use prost_types::FileDescriptorSet;
use prost_types::field_descriptor_proto::Type;
use tonic_prost_build::Builder;

const PUBLIC: &str = "lockstep/v1/service.proto";
const DISPATCH: &str = "lockstep/dispatch/v1/dispatch.proto";
const SHOWN: [&str; 3] = ["Run", "Schedule", "Worker"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=lockstep");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_imports(true).include_source_info(true).open_file(PUBLIC)?;
    let descriptors = PathBuf::from(std::env::var("OUT_DIR")?).join("public.bin");
    std::fs::write(descriptors, compiler.encode_file_descriptor_set())?;
    let files = compiler.open_file(DISPATCH)?.file_descriptor_set();
    serializable(tonic_prost_build::configure(), &files)
        .build_transport(false)
        .btree_map(".")
        .skip_debug([".lockstep.dispatch.v1.Start"])
        .compile_fds(files)?;
    Ok(())
}

/// Derives `Serialize` for what the console shows, and for all that those messages hold.
fn serializable(mut builder: Builder, files: &FileDescriptorSet) -> Builder {
    const DERIVE: &str = r#"#[derive(serde::Serialize)] #[serde(rename_all = "snake_case")]"#;
    let public = || files.file.iter().filter(|file| file.package() == "lockstep.v1");
    let (mut wanted, mut done) = (SHOWN.to_vec(), HashSet::new());
    while let Some(name) = wanted.pop() {
        if !done.insert(name) {
            continue;
        }
        builder = builder.type_attribute(format!(".lockstep.v1.{name}"), DERIVE);
        let message = public().flat_map(|file| &file.message_type).find(|it| it.name() == name);
        for field in message.into_iter().flat_map(|message| &message.field) {
            let own = field.type_name().strip_prefix(".lockstep.v1.");
            wanted.extend(own);
            let with = match (field.type_name(), own) {
                (".google.protobuf.Timestamp", _) => "timestamp".to_owned(),
                (".google.protobuf.Duration", _) => "duration".to_owned(),
                (_, Some(own)) if field.r#type() == Type::Enum => format!("word::<{own}, _>"),
                _ => continue,
            };
            builder = builder.field_attribute(
                format!(".lockstep.v1.{name}.{}", field.name()),
                format!(r#"#[serde(serialize_with = "crate::json::{with}")]"#),
            );
        }
    }
    builder
}
