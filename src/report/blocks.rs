//! The elements of a document, which is rendered as plain text or as HTML.

use super::chart::Chart;
use super::equations::render_equations;
use dsl::Program;
use maud::{Markup, PreEscaped, html};

const TEXT_WIDTH: usize = 100;

/// A rendered chart.
pub struct Figure {
    /// The stem of its file name.
    pub name: String,
    /// What it shows.
    pub caption: String,
    /// Its SVG source.
    pub svg: String,
}

/// One element of a document.
pub enum Block {
    /// The title of a section.
    Heading(String),
    /// A paragraph, which is wrapped.
    Text(String),
    /// Preformatted text.
    Code(String),
    /// Preformatted text, in which `+` and `-` start the added and removed lines.
    Diff(String),
    /// Rows of cells.
    Table {
        /// The first row is the header.
        rows: Vec<Vec<String>>,
        /// What it shows. Plain text omits this.
        caption: String,
    },
    /// A program as typeset equations, which plain text omits.
    Equations(Program),
    /// A file for the reader to save, which plain text omits.
    File {
        /// Its name, without a directory.
        name: String,
        /// Its text.
        contents: String,
    },
    /// Charts, which plain text omits.
    Figures(Vec<Figure>),
}

impl Block {
    /// Creates a table.
    pub fn from_rows<const N: usize>(
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Block {
        let header = header.map(String::from);
        Block::Table {
            rows: std::iter::once(header).chain(rows).map(Vec::from).collect(),
            caption: String::new(),
        }
    }

    /// Sets the caption of a table.
    pub(super) fn with_caption(mut self, text: impl Into<String>) -> Block {
        if let Block::Table { caption, .. } = &mut self {
            *caption = text.into();
        }
        self
    }

    /// Renders the charts that have any points.
    pub(super) fn from_charts(charts: Vec<Chart>) -> Block {
        let render_chart = |chart: Chart| {
            Some(Figure {
                svg: chart.render_svg()?,
                name: chart.name,
                caption: chart.caption,
            })
        };
        Block::Figures(charts.into_iter().filter_map(render_chart).collect())
    }

    fn render_text(&self) -> String {
        match self {
            Block::Heading(title) => format!("{title}\n{}\n", "-".repeat(title.chars().count())),
            Block::Text(text) => textwrap::fill(text, TEXT_WIDTH) + "\n",
            Block::Code(code) | Block::Diff(code) => code.clone(),
            Block::Table { rows, .. } => format_columns(rows),
            Block::Figures(_) | Block::Equations(_) | Block::File { .. } => String::new(),
        }
    }

    fn render_html(&self, counts: &mut CaptionCounts) -> Markup {
        html! {
            @match self {
                Block::Heading(title) => h2 { (title) },
                Block::Text(text) => p { (text) },
                Block::Code(code) => pre { (code) },
                Block::Diff(text) => pre {
                    @for line in text.lines() {
                        @let marker = line.trim_start().chars().next();
                        span.added[marker == Some('+')].removed[marker == Some('-')] { (line) "\n" }
                    }
                },
                Block::Equations(program) => (render_equations(program)),
                Block::File { name, contents } => details { summary { (name) } pre { (contents) } },
                // The plotting library has escaped the text in the SVG.
                Block::Figures(figures) => div.figures {
                    @for chart in figures {
                        figure {
                            (PreEscaped(&chart.svg))
                            figcaption { b { "Figure " (increment(&mut counts.figure_count)) ". " } (chart.caption) }
                        }
                    }
                },
                Block::Table { rows, caption } => figure {
                    figcaption { b { "Table " (increment(&mut counts.table_count)) ". " } (caption) }
                    div.table { table {
                        tr { @for title in &rows[0] { th { (title) } } }
                        @for row in &rows[1..] { tr { @for cell in row { td { (cell) } } } }
                    } }
                },
            }
        }
    }
}

#[derive(Default)]
struct CaptionCounts {
    figure_count: usize,
    table_count: usize,
}

fn increment(count: &mut usize) -> usize {
    *count += 1;
    *count
}

/// Renders a document as the elements of a page, with numbered figures and tables.
pub(super) fn render_html(blocks: &[Block]) -> Markup {
    let counts = &mut CaptionCounts::default();
    html! { @for block in blocks { (block.render_html(counts)) } }
}

/// Renders a document as plain text.
pub fn render_text(blocks: &[Block]) -> String {
    blocks
        .iter()
        .map(Block::render_text)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Formats rows in left-aligned columns, indented by two spaces.
pub fn format_columns(rows: impl IntoIterator<Item: AsRef<[String]>>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let column_count = rows.first().map_or(0, |row| row.as_ref().len());
    let measure_column = |index: usize| {
        rows.iter()
            .map(|row| row.as_ref()[index].chars().count())
            .max()
    };
    let widths: Vec<usize> = (0..column_count).filter_map(measure_column).collect();
    let mut text = String::new();
    for row in &rows {
        let line: String = std::iter::zip(row.as_ref(), &widths)
            .map(|(cell, width)| format!("  {cell:width$}"))
            .collect();
        text += line.trim_end();
        text.push('\n');
    }
    text
}
