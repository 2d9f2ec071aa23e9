//! Drawing a trace as SVG.

mod canvas;
mod legend;
mod row;

use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use self::canvas::{Canvas, GREY_TEXT, LETTER, MARGIN, RIGHT};
use self::legend::Legend;
use self::row::Row;
use super::{Span, Trace, Track};

/// The height of the titles and the axis.
const HEADER: f64 = 84.0;
/// The least and the most room for the tracks' names.
const NAME_WIDTHS: [f64; 2] = [110.0, 240.0];

impl Trace {
    /// Draws all of it as SVG. Give it a buffered writer.
    pub fn write_svg(&self, out: impl Write) -> io::Result<()> {
        self.picture().write_svg(out)
    }

    /// Starts a picture with a title of your own, or of only a part of the time.
    pub fn picture(&self) -> Picture<'_> {
        Picture {
            trace: self,
            title: "amdf trace".to_owned(),
            subtitle: String::new(),
            window: None,
        }
    }
}

/// Draws a [`Trace`] as an SVG timeline, 1000 pixels wide.
///
/// The kernels that took longest get a colour each, and a table of their times. A picture from the
/// mock says that its time is simulated. In a browser, hover over a span to see its details.
///
/// ```
/// # let fabric = amdf::mock::Mock::new(amdf::mock::Machine::StrixHalo)?.open()?;
/// # let capture = fabric.start_trace(10)?;
/// # drop(fabric.trace_span("token"));
/// let trace = capture.stop();
/// let token = &trace.tracks()[0].spans()[0];
/// let mut svg = Vec::new();
/// trace
///     .picture()
///     .title("The first token")
///     .window(token.start()..token.end())
///     .write_svg(&mut svg)?;
/// # Ok::<(), amdf::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is drawn before `write_svg`"]
pub struct Picture<'a> {
    trace: &'a Trace,
    title: String,
    subtitle: String,
    window: Option<Range<Duration>>,
}

impl Picture<'_> {
    /// Sets the heading.
    pub fn title(mut self, title: &str) -> Self {
        title.clone_into(&mut self.title);
        self
    }

    /// Sets the line below the heading.
    pub fn subtitle(mut self, subtitle: &str) -> Self {
        subtitle.clone_into(&mut self.subtitle);
        self
    }

    /// Draws only this time, counted as [`Span::start`] is. The axis and the table of kernels then
    /// start there too. By default it runs from the first span's start to the last one's end.
    pub fn window(mut self, window: Range<Duration>) -> Self {
        self.window = Some(window);
        self
    }

    /// Writes the SVG. Give it a buffered writer.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](io::ErrorKind::InvalidInput) if the window ends before it starts, and the
    /// errors of `out`.
    pub fn write_svg(&self, out: impl Write) -> io::Result<()> {
        let window = self.window.clone().unwrap_or_else(|| self.whole_time());
        if window.end < window.start {
            let message = format!("the window {window:?} ends before it starts");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let tracks = self.trace.tracks().iter();
        let rows: Vec<_> = tracks.filter_map(|it| Row::of(it, &window)).collect();
        let legend = Legend::of(&rows);
        let longest_name = rows.iter().map(Row::name_width).fold(0.0, f64::max);
        let left = MARGIN + (longest_name + LETTER).clamp(NAME_WIDTHS[0], NAME_WIDTHS[1]);
        let bottom = HEADER + rows.iter().map(Row::height).sum::<f64>();

        let mut canvas = Canvas::begin(out, window, left, bottom + legend.height())?;
        self.draw_header(&mut canvas)?;
        canvas.axis(HEADER - 10.0..bottom)?;
        let mut top = HEADER;
        for row in &rows {
            row.draw(&mut canvas, &legend, top)?;
            top += row.height();
        }
        legend.draw(&mut canvas, bottom)?;
        canvas.finish()
    }

    fn whole_time(&self) -> Range<Duration> {
        let spans = || self.trace.tracks().iter().flat_map(Track::spans);
        let start = spans().map(Span::start).min().unwrap_or_default();
        start..spans().map(Span::end).max().unwrap_or_default()
    }

    fn draw_header(&self, canvas: &mut Canvas<impl Write>) -> io::Result<()> {
        let heading = r#"font-size="16" font-weight="bold""#;
        canvas.short_text((MARGIN, 28.0), heading, &self.title, 56)?;
        canvas.short_text((MARGIN, 46.0), GREY_TEXT, &self.subtitle, 110)?;
        if self.trace.is_simulated() {
            let style = r##"text-anchor="end" font-size="13" font-weight="bold" fill="#b3261e""##;
            let notice = "Simulated time: the mock provider, not hardware";
            canvas.text((RIGHT, 28.0), style, notice)?;
        }
        if self.trace.dropped() > 0 {
            let notice = format!("Events missing from the trace: {}", self.trace.dropped());
            let style = r##"text-anchor="end" fill="#b3261e""##;
            canvas.text((RIGHT, 46.0), style, &notice)?;
        }
        Ok(())
    }
}
