//! Line and scatter charts as SVG.

use super::axis::{Axis, AxisRange};
use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use std::ops::Range;

/// Okabe and Ito's palette, whose colors people with color blindness can distinguish, with gray
/// for its yellow.
const COLORS: [RGBColor; 8] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(0, 0, 0),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(128, 128, 128),
];
/// The lengths of a dash and of a gap. The later colors are nearer to earlier ones, so they are dashed.
const DASH_PATTERNS: [Option<(u32, u32)>; 4] = [None, Some((7, 4)), Some((2, 3)), Some((14, 4))];
const SERIES_PER_PATTERN: usize = 4;
const PLOT_SIZE: (u32, u32) = (480, 300);
/// A line with more points has no markers.
const MAX_MARKED_POINT_COUNT: usize = 7;
/// Later series have no entry in the legend.
const MAX_LEGEND_ENTRY_COUNT: usize = SERIES_PER_PATTERN * DASH_PATTERNS.len();
const LEGEND_ROW_HEIGHT: u32 = 18;
/// The width of a legend entry without its text, and at least that of a character.
const LEGEND_KEY_WIDTH: u32 = 44;
const CHARACTER_WIDTH: u32 = 8;
const MAX_LABEL_LENGTH: usize = 52;
const MARGIN: u32 = 10;

type Point = (f64, f64);
type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<AxisRange, AxisRange>>;

fn get_style(series_index: usize) -> (RGBColor, Option<(u32, u32)>) {
    let pattern_index = series_index / SERIES_PER_PATTERN % DASH_PATTERNS.len();
    (
        COLORS[series_index % COLORS.len()],
        DASH_PATTERNS[pattern_index],
    )
}

/// Keeps the end of a long label, where paths differ.
fn shorten_label(label: &str) -> String {
    match label.char_indices().nth_back(MAX_LABEL_LENGTH) {
        Some((offset, _)) => format!("…{}", &label[offset..]),
        None => label.into(),
    }
}

#[derive(Default)]
pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
    /// The range of y at each point. Empty for a series without a band.
    pub band: Vec<Range<f64>>,
    pub is_scatter: bool,
}

impl Series {
    /// Creates a line without a band.
    pub fn new(name: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Series {
        Series {
            name: name.into(),
            points: points.into_iter().collect(),
            ..Series::default()
        }
    }

    /// Returns the points that the axes must include. A long line's band may be cut off.
    fn list_visible_points(&self) -> Vec<Point> {
        let mut points = self.points.clone();
        if points.len() <= MAX_MARKED_POINT_COUNT {
            points.extend(self.list_band_outline());
        }
        points
    }

    /// Returns the lower edge of the band, then its upper edge in reverse.
    fn list_band_outline(&self) -> Vec<Point> {
        let ranges = std::iter::zip(&self.points, &self.band);
        let lower_edge = ranges.clone().map(|(&(x, _), range)| (x, range.start));
        lower_edge
            .chain(ranges.rev().map(|(&(x, _), range)| (x, range.end)))
            .collect()
    }
}

pub struct Chart {
    /// The stem of its file name.
    pub name: String,
    pub title: String,
    pub caption: String,
    pub x_axis: Axis,
    pub y_axis: Axis,
    pub series: Vec<Series>,
}

impl Chart {
    /// Returns `None` if no point can be drawn.
    pub fn render_svg(&self) -> Option<String> {
        let (xs, ys): (Vec<f64>, Vec<f64>) = self
            .series
            .iter()
            .flat_map(|series| self.to_coordinates(&series.list_visible_points()))
            .unzip();
        let positions = self.lay_out_legend();
        let height = PLOT_SIZE.1 + positions.last()?.1 + LEGEND_ROW_HEIGHT;
        let mut svg = String::new();
        {
            let area = SVGBackend::with_string(&mut svg, (PLOT_SIZE.0, height)).into_drawing_area();
            area.fill(&WHITE).ok()?;
            let (plot_area, legend_area) = area.split_vertically(PLOT_SIZE.1);
            self.draw_plot(
                &plot_area,
                self.x_axis.fit_range(&xs)?,
                self.y_axis.fit_range(&ys)?,
            )?;
            self.draw_legend(&legend_area, &positions)?;
        }
        Some(svg)
    }

    /// Returns the position of each entry below the plot. The entries fill rows, like words.
    fn lay_out_legend(&self) -> Vec<(u32, u32)> {
        let (mut x, mut y) = (MARGIN, LEGEND_ROW_HEIGHT / 2);
        let mut positions = Vec::new();
        for series in self.series.iter().take(MAX_LEGEND_ENTRY_COUNT) {
            let width = LEGEND_KEY_WIDTH
                + CHARACTER_WIDTH * shorten_label(&series.name).chars().count() as u32;
            if x > MARGIN && x + width > PLOT_SIZE.0 {
                x = MARGIN;
                y += LEGEND_ROW_HEIGHT;
            }
            positions.push((x, y));
            x += width;
        }
        positions
    }

    fn draw_legend(
        &self,
        area: &DrawingArea<SVGBackend, Shift>,
        positions: &[(u32, u32)],
    ) -> Option<()> {
        for (index, (series, &(x, y))) in self.series.iter().zip(positions).enumerate() {
            let (x, y) = (x as i32, y as i32);
            let (color, pattern) = get_style(index);
            let key = [(x, y), (x + 24, y)];
            match pattern {
                _ if series.is_scatter => area.draw(&Circle::new((x + 18, y), 3, color.filled())),
                Some((dash, gap)) => area.draw(&DashedPathElement::new(
                    key,
                    dash,
                    gap,
                    color.stroke_width(2),
                )),
                None => area.draw(&PathElement::new(key, color.stroke_width(2))),
            }
            .ok()?;
            area.draw(&Text::new(
                shorten_label(&series.name),
                (x + 29, y - 5),
                ("sans-serif", 15),
            ))
            .ok()?;
        }
        Some(())
    }

    fn to_coordinates(&self, points: &[Point]) -> Vec<Point> {
        points
            .iter()
            .map(|&(x, y)| (self.x_axis.to_coordinate(x), self.y_axis.to_coordinate(y)))
            .filter(|(x, y)| x.is_finite() && y.is_finite())
            .collect()
    }

    fn draw_plot(
        &self,
        area: &DrawingArea<SVGBackend, Shift>,
        x_range: AxisRange,
        y_range: AxisRange,
    ) -> Option<()> {
        let mut plot = ChartBuilder::on(area)
            .caption(shorten_label(&self.title), ("sans-serif", 18))
            .margin(MARGIN)
            .x_label_area_size(40)
            .y_label_area_size(62)
            .build_cartesian_2d(x_range, y_range)
            .ok()?;
        plot.configure_mesh()
            .x_desc(self.x_axis.label)
            .y_desc(self.y_axis.label)
            .x_label_formatter(&|&x| self.x_axis.format_tick(x))
            .y_label_formatter(&|&y| self.y_axis.format_tick(y))
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(("sans-serif", 14))
            .draw()
            .ok()?;
        for (index, series) in self.series.iter().enumerate() {
            self.draw_series(&mut plot, series, index)?;
        }
        Some(())
    }

    fn draw_series(&self, plot: &mut Plot, series: &Series, index: usize) -> Option<()> {
        let (color, pattern) = get_style(index);
        if !series.band.is_empty() {
            let outline = self.to_coordinates(&series.list_band_outline());
            plot.draw_series([Polygon::new(outline, color.mix(0.1))])
                .ok()?;
        }
        let points = self.to_coordinates(&series.points);
        if series.is_scatter || points.len() <= MAX_MARKED_POINT_COUNT {
            plot.draw_series(
                points
                    .iter()
                    .map(|&point| Circle::new(point, 3, color.filled())),
            )
            .ok()?;
        }
        let stroke = color.stroke_width(2);
        match pattern {
            _ if series.is_scatter => return Some(()),
            Some((dash, gap)) => plot.draw_series(DashedLineSeries::new(points, dash, gap, stroke)),
            None => plot.draw_series(LineSeries::new(points, stroke)),
        }
        .ok()
        .map(drop)
    }
}
