//! What the standard library does not offer of threads.

pub(super) use imp::{pin_to_core, thread_cpu_time};

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod imp {
    use std::io;
    use std::sync::LazyLock;
    use std::time::Duration;

    const CLOCK_THREAD_CPUTIME_ID: i32 = 3;
    type Cores = [u64; 16];

    unsafe extern "C" {
        safe fn clock_gettime(clock: i32, seconds_and_nanoseconds: &mut [u64; 2]) -> i32;
        fn sched_getaffinity(thread: i32, bytes: usize, cores: &mut Cores) -> i32;
        fn sched_setaffinity(thread: i32, bytes: usize, cores: &Cores) -> i32;
    }

    fn succeeded(result: i32) -> io::Result<()> {
        match result {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub(crate) fn thread_cpu_time() -> io::Result<Duration> {
        let mut time = [0; 2];
        succeeded(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time))?;
        Ok(Duration::new(time[0], time[1] as u32))
    }

    /// Keeps this thread on the `nth` of the process's cores, counting round. Left alone, a
    /// scheduler may run two new threads on one core for a long time.
    pub(crate) fn pin_to_core(nth: usize) -> io::Result<()> {
        static ALLOWED: LazyLock<Vec<usize>> = LazyLock::new(|| {
            let mut cores = Cores::default();
            // SAFETY: the set has that many bytes. A failure leaves it empty.
            unsafe { sched_getaffinity(0, size_of::<Cores>(), &mut cores) };
            let is_allowed = |core: &usize| cores[core / 64] >> (core % 64) & 1 == 1;
            (0..64 * cores.len()).filter(is_allowed).collect()
        });
        let core = ALLOWED.iter().cycle().nth(nth);
        let core = core.ok_or_else(|| io::Error::other("the process's cores are not known"))?;
        let mut only = Cores::default();
        only[core / 64] = 1 << (core % 64);
        // SAFETY: the set has that many bytes.
        succeeded(unsafe { sched_setaffinity(0, size_of::<Cores>(), &only) })
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
mod imp {
    use std::io::{self, ErrorKind};
    use std::time::Duration;

    pub(crate) fn thread_cpu_time() -> io::Result<Duration> {
        Err(ErrorKind::Unsupported.into())
    }

    pub(crate) fn pin_to_core(_nth: usize) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
