//! `status`: what is installed and in force, and what an uninstall has left.

mod gather;
mod render;
mod report;
#[cfg(test)]
mod tests;

use self::report::Report;
use crate::cluster::Access;
use crate::output::{self, Format, Printer};

pub(crate) async fn run(access: &Access, printer: &mut Printer) -> anyhow::Result<()> {
    let report = Report::new(&gather::live(&access.connect().await?, access.namespace()).await?);
    match printer.format {
        Format::Json => printer.json(&report)?,
        Format::Text => {
            render::report(printer, &report)?;
            output::note_all(&report.unread);
        }
    }
    Ok(())
}
