//! The model's sizes, and its file of weights.
//!
//! The file holds the tensors below one after another, as `f32`, each matrix row by row.

use std::io::{self, Write};
use std::ops::Range;

pub(crate) const LAYERS: usize = 22;
pub(crate) const WIDTH: usize = 32;
pub(crate) const HEAD_WIDTH: usize = 8;
pub(crate) const HIDDEN_WIDTH: usize = 64;
/// A token is a byte.
pub(crate) const VOCABULARY: usize = 256;
/// What each position adds to the cache: a key and a value for each layer.
pub(crate) const CACHE_ROW: usize = LAYERS * 2 * WIDTH;

/// Where each tensor is in the file, and so in the arena.
pub(crate) struct Layout {
    pub(crate) embedding: Range<usize>,
    pub(crate) layers: [Layer; LAYERS],
    pub(crate) final_gain: Range<usize>,
    pub(crate) logits: Range<usize>,
}

pub(crate) struct Layer {
    pub(crate) attention_gain: Range<usize>,
    pub(crate) qkv: Range<usize>,
    pub(crate) merge: Range<usize>,
    pub(crate) hidden_gain: Range<usize>,
    pub(crate) gate_up: Range<usize>,
    pub(crate) down: Range<usize>,
}

impl Layout {
    pub(crate) fn new() -> Self {
        let mut end = 0;
        let mut next = |len| {
            end += len;
            end - len..end
        };
        Self {
            embedding: next(VOCABULARY * WIDTH),
            layers: std::array::from_fn(|_| Layer {
                attention_gain: next(WIDTH),
                qkv: next(3 * WIDTH * WIDTH),
                merge: next(WIDTH * WIDTH),
                hidden_gain: next(WIDTH),
                gate_up: next(2 * HIDDEN_WIDTH * WIDTH),
                down: next(WIDTH * HIDDEN_WIDTH),
            }),
            final_gain: next(WIDTH),
            logits: next(VOCABULARY * WIDTH),
        }
    }

    pub(crate) fn weight_count(&self) -> usize {
        self.logits.end
    }
}

/// Writes a model that was never trained, so its text is noise.
pub(crate) fn write_random_weights(mut file: impl Write) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let weights = (0..Layout::new().weight_count()).map(|_| random.f32() - 0.5);
    file.write_all(bytemuck::cast_slice(&Vec::from_iter(weights)))
}
