//! Compiles the protobuf files with protox, so that building needs no protoc.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=mountguard");
    println!("cargo::rerun-if-changed=csi");

    let mut api = protox::compile(["mountguard/v1/observer.proto"], ["."])?;
    // Reflection keeps the descriptors in memory. Our comments earn that. Google's do not, nor does
    // the position of every word.
    for import in api.file.iter_mut().filter(|file| file.package() == "google.protobuf") {
        import.source_code_info = None;
    }
    let mut reflected = api.clone();
    for source in reflected.file.iter_mut().filter_map(|file| file.source_code_info.as_mut()) {
        source
            .location
            .retain(|it| it.leading_comments.is_some() || it.trailing_comments.is_some());
    }
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("observer.bin"), reflected.encode_to_vec())?;
    tonic_prost_build::configure().compile_fds(api)?;

    // Without `Debug`, a request and its secrets cannot end up in a log line.
    let mut without_debug = tonic_prost_build::Config::new();
    without_debug.skip_debug(["."]);
    let csi = protox::compile(["csi/v1/csi.proto"], ["."])?;
    tonic_prost_build::configure()
        .build_server(false)
        .compile_fds_with_config(csi, without_debug)?;
    Ok(())
}
