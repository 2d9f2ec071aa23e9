//! A global allocator that counts each thread's requests, so that parallel tests do not meet.
#![allow(dead_code, reason = "each suite uses a part")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static REQUESTS: Cell<u64> = const { Cell::new(0) };
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
}

// SAFETY: `System` does the work. Zeroing and growing go through `alloc` by default.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        REQUESTS.set(REQUESTS.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller promises that the layout is not empty.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller promises that `alloc`, and so `System`, gave this block.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The allocations that this thread has made so far.
pub(crate) fn allocations() -> u64 {
    REQUESTS.get()
}

/// The bytes that this thread has allocated, less those that it has freed.
pub(crate) fn live_bytes() -> isize {
    LIVE_BYTES.get()
}

/// The allocations that this thread makes during `work`.
pub(crate) fn count(work: impl FnOnce()) -> u64 {
    let before = REQUESTS.get();
    work();
    REQUESTS.get() - before
}

/// Fails if `step`, which is given its number, allocates in any of `steps` runs after its first.
#[track_caller]
pub(crate) fn assert_steady(steps: u32, mut step: impl FnMut(u32) -> amdf::Result<()>) {
    step(0).unwrap();
    let allocations = count(|| (1..=steps).try_for_each(step).unwrap());
    assert_eq!(allocations, 0, "allocations in {steps} steps");
}

#[test]
fn it_counts_new_zeroed_and_grown_blocks() {
    let allocations = count(|| {
        let mut bytes = std::hint::black_box(vec![0u8; 8]);
        bytes.reserve(4096);
        std::hint::black_box((bytes, Box::new(1)));
    });
    assert_eq!(allocations, 3);
}
