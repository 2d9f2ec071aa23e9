//! Generates text with a small transformer decoder: some 200 launches, a wait, and again.
//!
//! Every token's logits are compared with the CPU's, and the loop is profiled by kernel. Name a
//! file to get a picture of the last token.
//!
//! ```sh
//! cargo run --example token_loop [PICTURE.svg]
//! ```
//!
//! `AMDF_PROVIDER=mock` runs this with no GPU. `decoder.rs` and `token.rs` hold the GPU's part.

mod decoder;
mod model;
mod reference;
#[cfg(feature = "mock")]
mod stand_in;
mod token;

use std::error::Error;
use std::iter::zip;
use std::path::Path;
use std::{env, fs};

use amdf::Fabric;
use amdf::profile::Trace;
use amdf::stream::Pending;
use decoder::Decoder;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PROMPT: &[u8] = b"Once";
const NEW_TOKENS: usize = 8;

fn main() -> Result<()> {
    let fabric = Fabric::open()?;
    #[cfg(feature = "mock")]
    stand_in::install(&fabric)?;
    let gpu = fabric.open_gpu()?;
    let (name, provider) = (gpu.endpoint().name().to_owned(), fabric.provider().kind());
    println!("{name} ({provider} provider)");

    let weights = tempfile::NamedTempFile::new()?;
    model::write_random_weights(&weights)?;
    let mut decoder = Decoder::load(&gpu, weights.path())?;

    // The prompt is known, so all of it is queued before the first wait.
    let mut text = PROMPT.to_vec();
    let queued = text.iter().map(|&token| decoder.feed(token));
    let mut logits = Pending::wait_all(queued.collect::<amdf::Result<Vec<_>>>()?)?;

    // Each further token depends on the one before.
    let capture = fabric.start_trace(10_000)?;
    for _ in 0..NEW_TOKENS {
        let _token_span = fabric.trace_span("token");
        let token = likeliest(&logits[logits.len() - 1]);
        text.push(token);
        let pending = decoder.feed(token)?;
        let _wait_span = fabric.trace_span("wait");
        logits.push(pending.wait()?);
    }
    let trace = capture.stop();
    decoder.close()?;

    check(&logits, &reference::logits(&fs::read(&weights)?, &text));
    println!("\"{}\": all logits match the CPU", text.escape_ascii());
    println!("{}", trace.kernel_summary());
    if let Some(path) = env::args_os().nth(1) {
        draw_last_token(&trace, &name, path.as_ref())?;
    }
    Ok(())
}

fn likeliest(logits: &[f32]) -> u8 {
    let best = zip(0..=u8::MAX, logits).max_by(|a, b| a.1.total_cmp(b.1));
    best.map_or(0, |(token, _)| token)
}

fn check(actual: &[Vec<f32>], expected: &[Vec<f64>]) {
    assert_eq!(actual.len(), expected.len());
    for (position, (actual, expected)) in zip(actual, expected).enumerate() {
        assert_eq!(actual.len(), expected.len());
        for (token, (&actual, expected)) in zip(actual, expected).enumerate() {
            assert!(
                (f64::from(actual) - expected).abs() < 1e-3,
                "logit {token} at position {position} is {actual}, not {expected}"
            );
        }
    }
}

fn draw_last_token(trace: &Trace, gpu_name: &str, path: &Path) -> Result<()> {
    let mut spans = trace.tracks().iter().flat_map(|track| track.spans());
    let token = spans.rfind(|span| span.name() == "token");
    let token = token.ok_or("the trace holds no token")?;
    let mut svg = Vec::new();
    let picture = trace.picture().title("token_loop: one token");
    let picture = picture.subtitle(gpu_name);
    picture
        .window(token.start()..token.end())
        .write_svg(&mut svg)?;
    Ok(fs::write(path, svg)?)
}
