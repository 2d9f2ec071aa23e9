//! Gives every macro and enumerator the fixed-width type that the ABI passes it in.
//!
//! Left alone, bindgen drops macros that hold a cast, and types enumerators as their C enum, whose
//! width and sign depend on the compiler.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bindgen::callbacks::{ParseCallbacks, Token, TokenKind};
use syn::{Expr, Item, Lit, Type};

use crate::Result;

/// Macros that configure a C build, and are no part of the ABI.
const BUILD_SWITCHES: [&str; 2] = ["AMDF_ENABLE_ASSERTS", "AMDF_SHARED_LIBRARY"];

/// The `AMDF_` macros that bindgen came across, in order of definition.
#[derive(Clone, Debug, Default)]
pub(crate) struct Macros(Rc<RefCell<Vec<Macro>>>);

#[derive(Debug)]
struct Macro {
    name: String,
    takes_arguments: bool,
    body: Vec<String>,
}

impl ParseCallbacks for Macros {
    fn modify_macro(&self, name: &str, tokens: &mut Vec<Token>) {
        let body = tokens
            .iter()
            .skip(1)
            .filter(|token| token.kind != TokenKind::Comment);
        self.record(name, false, body.map(|token| &*token.raw));
    }

    fn func_macro(&self, signature: &str, body: &[&[u8]]) {
        let (name, parameters) = signature.split_once('(').unwrap_or((signature, ""));
        let is_parameter = |token: &[u8]| {
            parameters
                .split([',', ')'])
                .any(|p| p.trim().as_bytes() == token)
        };
        self.record(
            name,
            true,
            body.iter().copied().filter(|token| !is_parameter(token)),
        );
    }
}

impl Macros {
    fn record<'a>(&self, name: &str, takes_arguments: bool, body: impl Iterator<Item = &'a [u8]>) {
        if name.starts_with("AMDF_") && !BUILD_SWITCHES.contains(&name) {
            let mut macros = self.0.borrow_mut();
            macros.retain(|earlier| earlier.name != name);
            macros.push(Macro {
                name: name.to_owned(),
                takes_arguments,
                body: body
                    .map(|token| String::from_utf8_lossy(token).into_owned())
                    .collect(),
            });
        }
    }

    /// Each macro that takes no arguments, with the tokens it stands for.
    fn expansions(&self) -> Vec<(String, Vec<String>)> {
        let macros = self.0.borrow();
        let plain = macros.iter().filter(|m| !m.takes_arguments);
        plain
            .map(|m| (m.name.clone(), expand(&macros, &m.name, &[])))
            .collect()
    }

    /// C declarations that make clang work out the value, width and sign of each integer macro.
    pub(crate) fn probe_source(&self) -> String {
        let integers = self
            .expansions()
            .into_iter()
            .filter(|(_, tokens)| is_integer(tokens));
        integers
            .map(|(name, _)| {
                format!(
                    "static const long long probe_value_{name} = (long long)({name});\n\
                     static const int probe_bits_{name} = 8 * sizeof({name});\n\
                     static const int probe_negative_{name} = ({name}) < 0;\n"
                )
            })
            .collect()
    }

    /// One constant for each integer or string macro, from the bindings of `probe_source`.
    pub(crate) fn constants(&self, probes: &[Item], header_text: &str) -> Result<Vec<Item>> {
        let probes: BTreeMap<_, _> = probes
            .iter()
            .filter_map(|item| match item {
                Item::Const(c) => Some((c.ident.to_string(), integer(&c.expr)?)),
                _ => None,
            })
            .collect();
        let mut items = Vec::new();
        for (name, tokens) in self.expansions() {
            let probe = |what| {
                let found = probes.get(&format!("probe_{what}_{name}"));
                found
                    .copied()
                    .ok_or_else(|| format!("cannot evaluate the macro {name}"))
            };
            let (ty, value) = match &tokens[..] {
                [text] if text.starts_with('"') => {
                    ("&::core::ffi::CStr".to_owned(), format!("c{text}"))
                }
                _ if !is_integer(&tokens) => continue,
                _ if probe("negative")? != 0 => {
                    (format!("i{}", probe("bits")?), probe("value")?.to_string())
                }
                _ => {
                    let cast = tokens
                        .iter()
                        .find(|token| *token != "(")
                        .filter(|token| token.starts_with("amdf_"));
                    let ty = cast.cloned().unwrap_or(format!("u{}", probe("bits")?));
                    (ty, (probe("value")? as u64).to_string())
                }
            };
            let docs = comment_above(header_text, &name);
            items.push(syn::parse_str(&format!(
                "{docs}pub const {name}: {ty} = {value};"
            ))?);
        }
        Ok(items)
    }
}

/// Replaces macro names by their bodies. Arguments stay where they are: only the kinds of token
/// and a leading cast matter here.
fn expand(macros: &[Macro], token: &str, open: &[&str]) -> Vec<String> {
    match macros
        .iter()
        .find(|m| m.name == token && !open.contains(&token))
    {
        Some(found) => {
            let open = [open, &[token]].concat();
            found
                .body
                .iter()
                .flat_map(|inner| expand(macros, inner, &open))
                .collect()
        }
        None => vec![token.to_owned()],
    }
}

/// Tells numbers from include guards, attributes, calling conventions, strings and initializers.
fn is_integer(tokens: &[String]) -> bool {
    const NAMES: [&str; 6] = ["AMDF_", "amdf_", "UINT", "INT", "uint", "int"];
    const KEYWORDS: [&str; 3] = ["sizeof", "unsigned", "long"];
    let fits = |token: &String| {
        let is_number = token.starts_with(|c: char| c.is_ascii_digit()) && !token.contains('.');
        is_number
            || token.chars().all(|c| "()+-*/%<>=!&|^~?:,".contains(c))
            || NAMES.iter().any(|prefix| token.starts_with(prefix))
            || KEYWORDS.contains(&token.as_str())
    };
    !tokens.is_empty() && tokens.iter().all(fits)
}

/// The `///` lines above a macro, which libclang does not attach to it.
fn comment_above(header_text: &str, name: &str) -> String {
    let Some((before, _)) = header_text.split_once(&format!("#define {name} ")) else {
        return String::new();
    };
    let comment = before
        .lines()
        .rev()
        .take_while(|line| line.starts_with("///"));
    comment.fold(String::new(), |below, line| format!("{line}\n{below}"))
}

fn integer(expression: &Expr) -> Option<i128> {
    match expression {
        Expr::Lit(syn::ExprLit {
            lit: Lit::Int(value),
            ..
        }) => value.base10_parse().ok(),
        Expr::Unary(syn::ExprUnary {
            op: syn::UnOp::Neg(_),
            expr,
            ..
        }) => Some(-integer(expr)?),
        _ => None,
    }
}

/// Types each enumerator as its enum's carrier, and removes the enum types.
pub(crate) fn retype_enumerators(mut items: Vec<Item>) -> Result<Vec<Item>> {
    let typedefs: BTreeSet<_> = items
        .iter()
        .filter_map(|item| match item {
            Item::Type(alias) => Some(alias.ident.to_string()),
            _ => None,
        })
        .collect();
    let mut replaced = BTreeSet::new();
    for item in &mut items {
        let Item::Const(constant) = item else {
            continue;
        };
        let Type::Path(ty) = &*constant.ty else {
            continue;
        };
        let Some(name) = ty.path.get_ident().map(ToString::to_string) else {
            continue;
        };
        if let Some(carrier) = carrier_of(&name, &typedefs) {
            *constant.ty = syn::parse_str(&carrier)?;
            // MSVC makes every enum an `int`, which turns bit 31 into a sign.
            if let Some(value) = integer(&constant.expr).filter(|value| *value < 0) {
                *constant.expr = syn::parse_str(&(value as u32).to_string())?;
            }
            replaced.insert(name);
        }
    }
    items.retain(
        |item| !matches!(item, Item::Type(alias) if replaced.contains(&alias.ident.to_string())),
    );
    Ok(items)
}

/// The typedef that carries an enum's values, by libamdf's naming convention: `x_e` and `x_bit_e`
/// travel in `x_t`, and `x_bits_e` in the plural, `xs_t`. Some `x_e` use the plural too.
fn carrier_of(enumeration: &str, typedefs: &BTreeSet<String>) -> Option<String> {
    let stem = enumeration.strip_suffix("_e")?;
    let candidates = match stem.strip_suffix("_bits").or(stem.strip_suffix("_bit")) {
        Some(one) => vec![
            format!("{one}s_t"),
            format!("{}ies_t", one.trim_end_matches('y')),
            // Each packet format has its own bits for one shared field.
            if one.ends_with("_format_feature") {
                "amdf_queue_format_features_t".to_owned()
            } else {
                format!("{one}_t")
            },
        ],
        None => vec![format!("{stem}_t"), format!("{stem}s_t")],
    };
    candidates.into_iter().find(|name| typedefs.contains(name))
}
