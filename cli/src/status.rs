//! `status`: what is installed and in force, and what an uninstall has left.

mod controller;
mod drivers;
mod findings;
mod gates;
mod gather;
mod leftovers;
mod marks;
mod render;
mod report;
#[cfg(test)]
mod tests;

use self::report::Report;
use crate::connection::Access;
use crate::output::Printer;

pub(crate) async fn run(access: &Access, printer: &mut Printer) -> anyhow::Result<()> {
    let report = Report::new(&gather::live(&access.connect().await?, access.namespace()).await?);
    Ok(printer.answer(&report, &report.unread, render::report)?)
}
