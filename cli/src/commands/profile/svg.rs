//! Draws the first rounds of a trace as a picture.

use std::io::{self, Write};
use std::ops::Range;
use std::time::Duration;

use amdf::profile::{Placement, Span, Trace, Track};

use super::ROUND;
use super::report::Report;
use crate::output::printable;

const MAX_ROUNDS: usize = 3;
const WIDTH: f64 = 1000.0;
const MARGIN: f64 = 20.0;
/// Where time is drawn, right of the tracks' names.
const PLOT: Range<f64> = 130.0..WIDTH - MARGIN;
const HEADER: f64 = 84.0;
const BAR: f64 = 20.0;
/// A bar, and below it the room for its uncertainty.
const LEVEL: f64 = BAR + 8.0;
const TRACK_GAP: f64 = 6.0;
const LEGEND_LINE: f64 = 20.0;
/// Wide enough for most letters of the 11-pixel font.
const LETTER: f64 = 6.4;

const LEGEND: [(Placement, &str); 4] = [
    (Placement::Host, "Measured by the host clock."),
    (
        Placement::Correlated,
        "Length measured by the GPU. Start estimated by relating its clock to the host's.",
    ),
    (
        Placement::Bracket,
        "Not the work but a bracket around it: from its submission until the host saw it finished.",
    ),
    (
        Placement::WithinBracket,
        "Length measured by the NPU timer. Start not measured: drawn in the middle of its bracket.",
    ),
];

fn paint(placement: Placement) -> &'static str {
    match placement {
        Placement::Host => r##"fill="#cfe0f5" stroke="#3f6fa8""##,
        Placement::Correlated => r##"fill="#a9dcb9" stroke="#247a45""##,
        Placement::WithinBracket => r##"fill="#f9c583" stroke="#b35c00""##,
        _ => r##"fill="none" stroke="#555555" stroke-dasharray="3 2""##,
    }
}

fn end(span: &Span) -> Duration {
    span.start() + span.duration()
}

/// The spans of one track that start in the picture, each with its depth of nesting.
struct Row<'a> {
    name: &'a str,
    spans: Vec<(usize, &'a Span)>,
}

impl<'a> Row<'a> {
    fn of(track: &'a Track, window: &Range<Duration>) -> Self {
        let mut open = Vec::new();
        let shown = track
            .spans()
            .iter()
            .take_while(|it| it.start() < window.end);
        let spans = shown.map(|span| {
            while open
                .pop_if(|open_until| *open_until <= span.start())
                .is_some()
            {}
            open.push(end(span));
            (open.len() - 1, span)
        });
        Self {
            name: track.name(),
            spans: spans.collect(),
        }
    }

    fn height(&self) -> f64 {
        let deepest = self.spans.iter().map(|&(depth, _)| depth).max();
        (deepest.unwrap_or(0) + 1) as f64 * LEVEL + TRACK_GAP
    }
}

struct Canvas<W> {
    out: W,
    window: Range<Duration>,
}

pub(super) fn draw(trace: &Trace, report: &Report, out: impl Write) -> io::Result<()> {
    let threads = trace.tracks().iter().filter(|it| it.engine().is_none());
    let rounds = threads
        .flat_map(Track::spans)
        .filter(|it| it.name() == ROUND);
    let rounds: Vec<_> = rounds.take(MAX_ROUNDS).collect();
    let (Some(first), Some(last)) = (rounds.first(), rounds.last()) else {
        return Err(io::Error::other("no round was recorded"));
    };
    let window = first.start()..end(last).max(first.start() + Duration::from_nanos(1));
    let mut rows: Vec<_> = trace
        .tracks()
        .iter()
        .map(|it| Row::of(it, &window))
        .collect();
    rows.retain(|row| !row.spans.is_empty());
    let is_shown = |placement| {
        let mut spans = rows.iter().flat_map(|row| &row.spans);
        spans.any(|(_, span)| span.placement() == placement)
    };
    let legend: Vec<_> = LEGEND.iter().filter(|entry| is_shown(entry.0)).collect();
    let bottom = HEADER + rows.iter().map(Row::height).sum::<f64>();
    let height = bottom + (legend.len() + 2) as f64 * LEGEND_LINE + MARGIN / 2.0;

    let mut canvas = Canvas { out, window };
    canvas.header(report, rounds.len(), height)?;
    canvas.axis(bottom)?;
    let mut top = HEADER;
    for row in &rows {
        canvas.row(row, top)?;
        top += row.height();
    }
    canvas.legend(&legend, bottom + LEGEND_LINE)?;
    writeln!(canvas.out, "</svg>")
}

impl<W: Write> Canvas<W> {
    fn x(&self, time: Duration) -> f64 {
        let Range { start, end } = self.window;
        let fraction = (time.clamp(start, end) - start).div_duration_f64(end - start);
        PLOT.start + fraction * (PLOT.end - PLOT.start)
    }

    fn text(&mut self, (x, y): (f64, f64), style: &str, text: &str) -> io::Result<()> {
        let text = escaped(text);
        writeln!(
            self.out,
            r#"<text x="{x:.1}" y="{y:.1}" {style}>{text}</text>"#
        )
    }

    fn path(&mut self, color: &str, steps: impl std::fmt::Display) -> io::Result<()> {
        writeln!(
            self.out,
            r#"<path d="{steps}" fill="none" stroke="{color}"/>"#
        )
    }

    fn whisker(&mut self, from: f64, to: f64, y: f64) -> io::Result<()> {
        let steps = format!("M{from:.1} {y:.1}m0 -2v4m0 -2H{to:.1}m0 -2v4");
        self.path("#333333", steps)
    }

    fn bar(&mut self, x: Range<f64>, y: Range<f64>, paint: &str, tip: &str) -> io::Result<()> {
        // A shape of no width is not drawn at all.
        let (width, height) = ((x.end - x.start).max(0.1), y.end - y.start);
        let (x, y, tip) = (x.start, y.start, escaped(tip));
        writeln!(
            self.out,
            r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height}" {paint}><title>{tip}</title></rect>"#
        )
    }

    fn header(&mut self, report: &Report, rounds: usize, height: f64) -> io::Result<()> {
        writeln!(
            self.out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" font-size="11" fill="#1a1a1a">"##
        )?;
        writeln!(
            self.out,
            r#"<rect width="100%" height="100%" fill="white"/>"#
        )?;
        let total = report.rounds.count;
        let title = match total {
            1 => "amdf profile: one round".to_owned(),
            _ if rounds == total => format!("amdf profile: {total} rounds"),
            _ => format!("amdf profile: the first {rounds} of {total} rounds"),
        };
        self.text(
            (MARGIN, 28.0),
            r#"font-size="16" font-weight="bold""#,
            &title,
        )?;
        let gpu = report.gpu.iter().map(|gpu| format!("GPU: {}", gpu.name));
        let npu = report.npu.iter().map(|npu| format!("NPU: {}", npu.name));
        let devices: Vec<_> = gpu.chain(npu).collect();
        self.text((MARGIN, 46.0), r##"fill="#555555""##, &devices.join(", "))?;
        if report.is_simulated {
            let style = r##"text-anchor="end" font-size="13" font-weight="bold" fill="#b3261e""##;
            let notice = "Simulated time: the mock provider, not hardware";
            self.text((PLOT.end, 28.0), style, notice)?;
        }
        Ok(())
    }

    /// Up to ten lines, at multiples of 1, 2 or 5 times a power of ten.
    fn axis(&mut self, bottom: f64) -> io::Result<()> {
        let length = (self.window.end - self.window.start).as_nanos() as u64;
        let mut steps = (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
        let step = steps.find(|step| length / step < 10).unwrap_or(length);
        for offset in (0..=length / step).map(|index| Duration::from_nanos(index * step)) {
            let (x, top) = (self.x(self.window.start + offset), HEADER - 10.0);
            self.path("#e6e6e6", format_args!("M{x:.1} {top}V{bottom}"))?;
            let label = if offset.is_zero() {
                "0".to_owned()
            } else {
                format!("{offset:?}")
            };
            self.text(
                (x, top - 4.0),
                r##"text-anchor="middle" fill="#555555""##,
                &label,
            )?;
        }
        Ok(())
    }

    fn row(&mut self, row: &Row<'_>, top: f64) -> io::Result<()> {
        let (rule, right) = (top - TRACK_GAP, PLOT.end);
        self.path("#cccccc", format_args!("M{MARGIN} {rule}H{right}"))?;
        self.text((MARGIN, top + 14.0), r#"font-weight="bold""#, row.name)?;
        for (index, &(depth, span)) in row.spans.iter().enumerate() {
            let y = top + depth as f64 * LEVEL;
            let (start, off) = (span.start(), span.uncertainty());
            let x = self.x(start)..self.x(end(span));
            let mut tip = format!("{}: {:?}", span.name(), span.duration());
            if !off.is_zero() {
                tip += &format!(", start ± {off:?}");
                let (earliest, latest) = (self.x(start.saturating_sub(off)), self.x(start + off));
                self.whisker(earliest, latest, y + BAR + 4.0)?;
            }
            self.bar(x.clone(), y..y + BAR, paint(span.placement()), &tip)?;
            let next = row.spans[index + 1..].iter().find(|next| next.0 <= depth);
            let free_until = next.map_or(PLOT.end, |next| self.x(next.1.start()));
            self.label(span, x, free_until, y + 14.0)?;
        }
        Ok(())
    }

    /// As much as fits within the bar, or else beside it.
    fn label(&mut self, span: &Span, bar: Range<f64>, free_until: f64, y: f64) -> io::Result<()> {
        let name = span.name();
        let labels = [format!("{name}: {:.1?}", span.duration()), name.to_owned()];
        let fitting = |room: f64| {
            let fits = |label: &&String| label.chars().count() as f64 * LETTER < room;
            labels.iter().find(fits)
        };
        let (middle, beside) = (bar.start.midpoint(bar.end), bar.end + 4.0);
        match (fitting(bar.end - bar.start), fitting(free_until - beside)) {
            (Some(label), _) => self.text((middle, y), r#"text-anchor="middle""#, label),
            (None, Some(label)) => self.text((beside, y), "", label),
            (None, None) => Ok(()),
        }
    }

    fn legend(&mut self, entries: &[&(Placement, &str)], mut y: f64) -> io::Result<()> {
        let sample = PLOT.start..PLOT.start + 24.0;
        let left = sample.end + 8.0;
        for &&(placement, meaning) in entries {
            self.bar(sample.clone(), y..y + 12.0, paint(placement), meaning)?;
            self.text((left, y + 10.0), "", meaning)?;
            y += LEGEND_LINE;
        }
        self.whisker(sample.start, sample.end, y + 6.0)?;
        self.text(
            (left, y + 10.0),
            "",
            "The span above began somewhere in this range.",
        )
    }
}

fn escaped(text: &str) -> String {
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let text = text.replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_stay_text() {
        let safe = super::escaped("</text><script>&\0\u{ffff}");
        assert_eq!(safe, "&lt;/text&gt;&lt;script&gt;&amp;\\u{0}\u{fffd}");
    }
}
