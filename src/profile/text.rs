//! Showing users' names to people.

/// Escapes what could move a terminal's cursor or reorder its text. That includes every character
/// that XML forbids.
pub(super) fn printable(name: &str) -> String {
    let escape = |character: char| match character {
        '\\' | '\'' | '"' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    name.chars().map(escape).collect()
}
