//! Columns, as kubectl prints them.

use std::io;

use anstyle::Style;
use mountguard_model::printable;

use crate::output::{BOLD, Printer};

const GAP: usize = 3;

/// Keeps its widths between batches, so that a watch's rows line up with those before.
pub(crate) struct Table {
    header: Option<Vec<String>>,
    widths: Vec<usize>,
}

impl Table {
    pub(crate) fn new(header: &[&str]) -> Self {
        let header: Vec<_> = header.iter().map(ToString::to_string).collect();
        Self { widths: vec![0; header.len()], header: Some(header) }
    }

    pub(crate) fn print(
        &mut self,
        printer: &mut Printer,
        rows: impl Iterator<Item = (Style, Vec<String>)>,
    ) -> io::Result<()> {
        let header = self.header.take().map(|header| (BOLD, header));
        let rows: Vec<_> = header.into_iter().chain(rows).collect();
        for (_, row) in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = printable(cell).chars().count().max(*width);
            }
        }
        for (style, row) in &rows {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(&self.widths) {
                let cell = printable(cell);
                line.push_str(&cell);
                line.extend(std::iter::repeat_n(' ', width + GAP - cell.chars().count()));
            }
            printer.line(&[(*style, line.trim_end())])?;
        }
        Ok(())
    }
}

/// An empty cell would shift the columns for `awk`.
pub(crate) fn or_dash(text: &str) -> String {
    if text.is_empty() { "-" } else { text }.into()
}
