//! Raw bindings to libamdf.
