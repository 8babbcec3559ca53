//! Compiles `proto/` with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true);
    compiler.open_files([
        "weir/v1/orchestrator.proto",
        "weir/v1/workers.proto",
        "weir/internal/peers.proto",
    ])?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("weir.v1.bin"), compiler.encode_file_descriptor_set())?;

    tonic_prost_build::configure()
        .build_server(env::var_os("CARGO_FEATURE_SERVER").is_some())
        // The transport helpers add a `connect` constructor, which clashes with `Workers/Connect`.
        .build_transport(false)
        .btree_map(".weir")
        .bytes(".weir")
        // Most orders are a few bytes, and would each take the room of a task.
        .boxed(".weir.v1.Order.kind.run")
        // A report is moved many times on its way.
        .boxed(".weir.v1.Report.outcome")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
