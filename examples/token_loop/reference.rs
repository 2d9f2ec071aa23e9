//! The CPU's answer. It shares only the sizes with the GPU's: it reads the file by itself, takes the
//! whole text through one layer at a time, keeps no cache, and computes in `f64`.

use std::iter::zip;

use crate::model::{HEAD_WIDTH, HIDDEN_WIDTH, LAYERS, VOCABULARY, WIDTH};

type Matrix = Vec<Vec<f64>>;

/// The logits that follow each token of `text`.
pub(crate) fn logits(weights_file: &[u8], text: &[u8]) -> Matrix {
    let (words, _) = weights_file.as_chunks();
    let mut weights = words.iter().map(|&word| f32::from_ne_bytes(word).into());
    let mut read = |rows: usize, columns: usize| -> Matrix {
        Vec::from_iter((0..rows).map(|_| weights.by_ref().take(columns).collect()))
    };

    let embedding = read(VOCABULARY, WIDTH);
    let mut states = Vec::from_iter(text.iter().map(|&token| embedding[token as usize].clone()));
    for _ in 0..LAYERS {
        let input = normalized(&states, &read(1, WIDTH)[0]);
        let [queries, keys, values] = [(); 3].map(|()| project(&input, &read(WIDTH, WIDTH)));
        let attended = attention(&queries, &keys, &values);
        let change = project(&attended, &read(WIDTH, WIDTH));
        states = combine(&states, &change, |state, change| state + change);

        let input = normalized(&states, &read(1, WIDTH)[0]);
        let [gates, ups] = [(); 2].map(|()| project(&input, &read(HIDDEN_WIDTH, WIDTH)));
        let sigmoid = |x: f64| 0.5 + 0.5 * (x / 2.0).tanh();
        let hidden = combine(&gates, &ups, |gate, up| gate * sigmoid(gate) * up);
        let change = project(&hidden, &read(WIDTH, HIDDEN_WIDTH));
        states = combine(&states, &change, |state, change| state + change);
    }
    let input = normalized(&states, &read(1, WIDTH)[0]);
    project(&input, &read(VOCABULARY, WIDTH))
}

fn attention(queries: &Matrix, keys: &Matrix, values: &Matrix) -> Matrix {
    let mut output = vec![vec![0.0; WIDTH]; queries.len()];
    for (position, query) in queries.iter().enumerate() {
        for start in (0..WIDTH).step_by(HEAD_WIDTH) {
            let head = start..start + HEAD_WIDTH;
            let weights = Vec::from_iter(keys[..=position].iter().map(|key| {
                let score = dot(&query[head.clone()], &key[head.clone()]);
                (score / (HEAD_WIDTH as f64).sqrt()).exp()
            }));
            let total: f64 = weights.iter().sum();
            for (weight, value) in zip(weights, values) {
                for column in head.clone() {
                    output[position][column] += weight / total * value[column];
                }
            }
        }
    }
    output
}

fn normalized(rows: &Matrix, gain: &[f64]) -> Matrix {
    Vec::from_iter(rows.iter().map(|row| {
        let size = (dot(row, row) / WIDTH as f64 + 1e-5).sqrt();
        zip(row, gain).map(|(x, gain)| x / size * gain).collect()
    }))
}

fn project(rows: &Matrix, weights: &Matrix) -> Matrix {
    let project_row = |row: &Vec<f64>| weights.iter().map(|weight| dot(weight, row)).collect();
    rows.iter().map(project_row).collect()
}

fn combine(a: &Matrix, b: &Matrix, each: impl Fn(f64, f64) -> f64) -> Matrix {
    Vec::from_iter(zip(a, b).map(|(a, b)| zip(a, b).map(|(&a, &b)| each(a, b)).collect()))
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    zip(a, b).map(|(a, b)| a * b).sum()
}
