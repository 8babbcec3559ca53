//! Columns of text, lined up. Cells may be coloured, and may hold wide characters.

use std::fmt;

use console::{Alignment, measure_text_width, pad_str, style};

pub struct Table<const N: usize>(Vec<[String; N]>);

impl<const N: usize> Table<N> {
    /// Users' text in the rows must be [plain](super::terminal::plain) already.
    pub fn new(titles: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let titles = titles.map(|title| style(title).dim().to_string());
        Self([titles].into_iter().chain(rows).collect())
    }
}

impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths: [usize; N] = std::array::from_fn(|column| {
            self.0.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
        });
        for (index, row) in self.0.iter().enumerate() {
            let cells =
                row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
            let line_break = if index == 0 { "" } else { "\n" };
            write!(f, "{line_break}{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
