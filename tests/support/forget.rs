//! Forgetting on purpose.

use std::sync::Mutex;

/// Like `mem::forget`, but a leak checker still reaches the value, and so reports accidents only.
pub(crate) fn forget<T>(value: T) {
    static ADDRESSES: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let address = Box::into_raw(Box::new(value)).addr();
    ADDRESSES.lock().unwrap().push(address);
}
