//! Pure encoders and decoders.
