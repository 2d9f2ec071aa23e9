//! Kernels that touch no memory, for tests that care only when they run.

use std::time::Duration;

use amdf::mock::Mock;
use amdf::profile::TimedLaunch;
use amdf::stream::{Argument, Kernel, Launch, Module};
use amdf::{Buffer, Event, Result, Stream};

use crate::test_kernels;

/// The least time that `slow_kernel` takes.
pub(crate) const RUN_TIME: Duration = Duration::from_millis(2);

/// The kernel `vadd` for the stream's GPU, under a `name` of four bytes. The mock calls `run` for it.
pub(crate) fn renamed_vadd(
    mock: &Mock,
    stream: &Stream,
    name: &str,
    run: impl Fn() + Send + Sync + 'static,
) -> Result<Kernel> {
    mock.register_kernel(name, move |_| {
        run();
        Ok(())
    })?;
    let gpu = stream.device();
    let mut file = test_kernels::file(&format!("vadd.{}", gpu.endpoint().target()?));
    for start in 0..file.len() {
        if file[start..].starts_with(b"vadd") {
            file[start..start + 4].copy_from_slice(name.as_bytes());
        }
    }
    Module::load(&gpu, &file)?.kernel(name)
}

pub(crate) fn vadd(
    mock: &Mock,
    stream: &Stream,
    run: impl Fn() + Send + Sync + 'static,
) -> Result<Kernel> {
    renamed_vadd(mock, stream, "vadd", run)
}

pub(crate) fn slow_kernel(mock: &Mock, stream: &Stream) -> Result<Kernel> {
    vadd(mock, stream, || std::thread::sleep(RUN_TIME.mul_f64(1.1)))
}

fn arguments(buffer: &Buffer<u32>) -> [Argument<'_>; 4] {
    let read = || Argument::read(buffer);
    [read(), read(), read(), Argument::value(&0u32)]
}

/// Launches `vadd` on a grid of 128 x 3, in workgroups of 64 x 1.
pub(crate) fn launch(stream: &mut Stream, vadd: &Kernel, buffer: &Buffer<u32>) -> Result<Event> {
    // SAFETY: vadd touches nothing when its count is 0.
    unsafe { stream.launch(vadd, Launch::new(&[128, 3], &[64, 1])?, &arguments(buffer)) }
}

pub(crate) fn launch_timed(
    stream: &mut Stream,
    vadd: &Kernel,
    buffer: &Buffer<u32>,
) -> Result<TimedLaunch> {
    // SAFETY: vadd touches nothing when its count is 0.
    unsafe { stream.launch_timed(vadd, Launch::new(&[64], &[64])?, &arguments(buffer)) }
}
