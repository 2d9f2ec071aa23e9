//! A list that nearly always has one item.

use std::ops::Deref;
use std::slice;

/// A list that holds a single item without allocating, as most memory has a single device.
#[derive(Clone)]
pub(super) enum Few<T> {
    One(T),
    Other(Vec<T>),
}

impl<T: Clone> Few<T> {
    #[inline]
    pub(super) fn push(&mut self, item: T) {
        match self {
            Self::One(first) => *self = Self::Other(vec![first.clone(), item]),
            Self::Other(items) if items.is_empty() => *self = Self::One(item),
            Self::Other(items) => items.push(item),
        }
    }

    #[inline]
    pub(super) fn map<U>(items: &[U], convert: impl Fn(&U) -> T) -> Self {
        match items {
            [item] => Self::One(convert(item)),
            _ => Self::Other(items.iter().map(convert).collect()),
        }
    }
}

impl<T> Default for Few<T> {
    fn default() -> Self {
        Self::Other(Vec::new())
    }
}

impl<T> Deref for Few<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::One(item) => slice::from_ref(item),
            Self::Other(items) => items,
        }
    }
}
