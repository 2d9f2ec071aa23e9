//! Printing the results.

use serde_json::{Value, json};

use super::cases::Case;

pub(super) struct Row {
    pub(super) case: Case,
    pub(super) ours_ns: f64,
    /// Absent where the baseline is hrx-rs and this program does not have it.
    pub(super) baseline_ns: Option<f64>,
}

pub(super) fn print_json(targets: &[Row], further: &[Row]) {
    let object = |row: &Row| {
        json!({
            "name": row.case.name,
            "baseline": row.case.baseline,
            "ours_ns": row.ours_ns,
            "baseline_ns": row.baseline_ns,
        })
    };
    let list = |rows: &[Row]| Value::from_iter(rows.iter().map(object));
    let all = json!({"rows": list(targets), "further": list(further)});
    println!("{all:#}");
}

pub(super) fn print_table<'a>(rows: impl Iterator<Item = &'a Row>) {
    println!("Wrapper overhead on the mock, not device speed. Medians, in nanoseconds.\n");
    println!(
        "{:<18}{:>13}{:>13}{:>8}{:>14}  baseline",
        "case", "ours", "baseline", "ratio", "at most"
    );
    for row in rows {
        print!("{:<18}{:>13.1}", row.case.name, row.ours_ns);
        if let Some(baseline_ns) = row.baseline_ns {
            let ratio = row.ours_ns / baseline_ns;
            let verdict = match row.case.limit {
                Some(limit) if ratio <= limit => format!("{limit:.2}    met"),
                Some(limit) => format!("{limit:.2} MISSED"),
                None => String::new(),
            };
            let baseline = row.case.baseline;
            print!("{baseline_ns:>13.1}{ratio:>8.3}{verdict:>14}  {baseline}");
        }
        println!();
    }
}
