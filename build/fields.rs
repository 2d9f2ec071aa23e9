//! Finds fields that the safe layer would leave zero without knowing what zero says.

use std::collections::BTreeMap;

const KNOWN_FIELDS: &str = include_str!("../src/abi/known_fields.txt");
/// bindgen writes `type` as `type_`.
const KNOWN_EVERYWHERE: [&str; 4] = ["type_", "structure_size", "next", "reserved"];

/// A struct or union of the bindings.
struct Record<'a> {
    is_union: bool,
    /// Names and types.
    fields: Vec<(&'a str, &'a str)>,
}

type Records<'a> = BTreeMap<&'a str, Record<'a>>;

/// Each such field of `bindings`, as `struct.field`.
pub(crate) fn unknown(bindings: &str) -> Vec<String> {
    let records = records(bindings);
    let mut unknown = Vec::new();
    for (name, known) in known_fields() {
        let found = unknown_in(&records, name, "", &known);
        unknown.extend(found.iter().map(|path| format!("{name}.{path}")));
    }
    unknown
}

fn known_fields() -> Vec<(&'static str, Vec<&'static str>)> {
    let lines = KNOWN_FIELDS.lines().filter(|line| !line.starts_with('#'));
    let mut structs: Vec<(_, Vec<_>)> = Vec::new();
    for word in lines.flat_map(str::split_whitespace) {
        match structs.last_mut() {
            Some((_, fields)) if !word.starts_with("amdf_") => fields.push(word),
            _ => structs.push((word, Vec::new())),
        }
    }
    structs
}

/// `prefix` is the path to the record `name` within the struct whose fields are `known`.
fn unknown_in(records: &Records<'_>, name: &str, prefix: &str, known: &[&str]) -> Vec<String> {
    // Older headers lack some of the structs.
    let Some(record) = records.get(name) else {
        return Vec::new();
    };
    let mut unknown = Vec::new();
    for (field, field_type) in &record.fields {
        let path = format!("{prefix}{field}");
        let inner_prefix = format!("{path}.");
        if known.iter().any(|known| known.starts_with(&inner_prefix)) {
            unknown.extend(unknown_in(records, field_type, &inner_prefix, known));
        } else if !(record.is_union || known.contains(&&*path) || KNOWN_EVERYWHERE.contains(field))
        {
            unknown.push(path);
        }
    }
    unknown
}

/// Reads the bindings as `amdf-sys` prints them: each field starts a line, and so does the brace
/// that ends a record.
fn records(bindings: &str) -> Records<'_> {
    let mut records = Records::new();
    let mut lines = bindings.lines();
    while let Some(line) = lines.next() {
        let words: Vec<_> = line.split(' ').collect();
        let ["pub", kind @ ("struct" | "union"), name, "{"] = words[..] else {
            continue;
        };
        let body = lines.by_ref().take_while(|line| *line != "}");
        let fields = body
            .filter_map(|line| line.strip_prefix("    pub ")?.split_once(':'))
            .map(|(field, field_type)| (field, field_type.trim_matches([' ', ','])))
            .collect();
        let is_union = kind == "union";
        records.insert(name, Record { is_union, fields });
    }
    records
}
