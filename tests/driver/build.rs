fn main() -> anyhow::Result<()> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["csi.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().compile_fds(files)?)
}
