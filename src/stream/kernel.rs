//! Code objects in GPU memory, and what a launch passes to their kernels.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;

use crate::error::{Error, ErrorKind, Result};
use crate::fabric::Device;
use crate::format::aql::Grid;
use crate::format::code_object::{self, ArgumentValue, Bundle, CodeObject};
use crate::gpu;
use crate::info::{CommandType, Permissions, PublicationModes};
use crate::memory::{Binding, Buffer, Slice, SliceMut};
use crate::native::amdf_memory_t;

/// Counts the process's loads, so that a queue can tell which code is new to its caches.
static LOADS: AtomicU64 = AtomicU64::new(0);

/// A clang-built code object, placed and relocated for one GPU.
///
/// Loading is safe: it checks the file's structure and runs nothing. Clones share the code, which
/// lives until they, its kernels and their launches are over.
///
/// ```
/// # use amdf::mock::{Machine, Mock};
/// # let mock = Mock::new(Machine::StrixHalo)?;
/// # mock.register_kernel("vadd", |call| {
/// #     let n = call.value::<u32>(3)? as usize;
/// #     let [a, b] = [0, 1].map(|index| call.read_buffer::<f32>(index, n));
/// #     let sums: Vec<f32> = a?.iter().zip(&b?).map(|(a, b)| a + b).collect();
/// #     call.write_buffer(2, &sums)
/// # })?;
/// # let gpu = mock.open()?.open_gpu()?;
/// # let file = std::fs::read("tests/data/kernels/vadd.gfx1151.hsaco")?;
/// use amdf::stream::{Argument, Launch, Module};
/// use amdf::{Buffer, Stream};
///
/// let vadd = Module::load(&gpu, &file)?.kernel("vadd")?;
/// let a = Buffer::from_slice(&gpu, &[1.0f32, 2.0, 3.0])?;
/// let mut sum = Buffer::<f32>::zeroed(&gpu, 3)?;
///
/// let mut stream = Stream::new(&gpu)?;
/// let arguments = [
///     Argument::read(&a),
///     Argument::read(&a),
///     Argument::write(&mut sum),
///     Argument::value(&3u32),
/// ];
/// // SAFETY: vadd touches the first three elements of its buffers, and writes only the last one's.
/// unsafe { stream.launch(&vadd, Launch::new(&[64], &[64])?, &arguments) }?.wait()?;
/// assert_eq!(sum.view(..)?, [2.0, 4.0, 6.0]);
/// # Ok::<(), amdf::Error>(())
/// ```
#[derive(Clone)]
pub struct Module(pub(super) Arc<Loaded>);

pub(super) struct Loaded {
    code: CodeObject,
    pub(super) image: Buffer,
    pub(super) address: u64,
    pub(super) device: Device,
    /// The value of [`LOADS`] once the image was in place.
    pub(super) load: u64,
}

impl Module {
    /// Loads the code in `file` that [best suits](Bundle::entry_for) `gpu`.
    ///
    /// `file` is a bare code object or one of HIP's bundles, plain or compressed, of at most
    /// [`Bundle::MAX_BYTES`].
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) if the GPU has no AQL queues, as on Windows, or the
    /// code is for another chip; [`InvalidData`](ErrorKind::InvalidData) if the file is malformed.
    pub fn load(gpu: &Device, file: &[u8]) -> Result<Self> {
        gpu::family(gpu, CommandType::AQL, PublicationModes::USER)
            .map_err(|error| error.context("kernels are not supported"))?;
        let bundle = Bundle::parse(file)?;
        let gfx = gpu.0.endpoint().gpu.clone()?.gfx_ip;
        let code = bundle
            .entry_for(gfx.major, gfx.minor, gfx.stepping)
            .map_err(|error| Error::from(error).with_kind(ErrorKind::Unsupported))?
            .code_object()?;

        let mut permissions = Permissions::READ | Permissions::EXECUTE;
        permissions.set(Permissions::WRITE, code.needs_writable_image());
        let mut image = Buffer::builder(&gpu.fabric())
            .device_with(gpu, permissions)
            .alignment(code.image_alignment() as usize)
            .zeroed(code.image_bytes())?;
        let address = image.device_address(gpu)?;
        code.write_image(address, image.view_mut(..)?)?;
        image.storage.flush_dirty()?;
        Ok(Self(Arc::new(Loaded {
            code,
            image,
            address,
            device: gpu.clone(),
            load: LOADS.fetch_add(1, Relaxed) + 1,
        })))
    }

    /// The parsed file, which lists the kernels and their parameters.
    pub fn code_object(&self) -> &CodeObject {
        &self.0.code
    }

    /// The kernel called `name`, which for C++ is the mangled name.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if there is none,
    /// [`InvalidData`](ErrorKind::InvalidData) if the file describes it wrongly, and
    /// [`Unsupported`](ErrorKind::Unsupported) if it needs runtime services that libamdf lacks.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let as_kind = |kind| move |error| Error::from(error).with_kind(kind);
        let code = &self.0.code;
        let is_refused = code.refused_kernels().iter().any(|it| it.name() == name);
        let kind = if is_refused {
            ErrorKind::InvalidData
        } else {
            ErrorKind::NotFound
        };
        let info = code.kernel(name).map_err(as_kind(kind))?;
        info.check_runnable()
            .map_err(as_kind(ErrorKind::Unsupported))?;
        Ok(Kernel {
            module: self.clone(),
            info: info.clone(),
        })
    }

    /// The raw memory that holds the code. It stays owned by this crate: do not destroy it.
    pub fn native_handle(&self) -> *mut amdf_memory_t {
        self.0.image.native_handle()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module")
            .field("target", &self.0.code.target())
            .field("kernels", &self.0.code.kernels().len())
            .finish_non_exhaustive()
    }
}

/// One kernel of a [`Module`], for [`Stream::launch`](super::Stream::launch).
#[derive(Clone, Debug)]
pub struct Kernel {
    pub(super) module: Module,
    info: code_object::Kernel,
}

impl Kernel {
    /// Its name, parameters and limits.
    pub fn info(&self) -> &code_object::Kernel {
        &self.info
    }

    /// The GPU address of its descriptor, which is how an AQL packet names it.
    pub fn descriptor_address(&self) -> u64 {
        self.module.0.address + self.info.descriptor_offset()
    }

    /// On the mock, holds the stand-in of the launch with its arguments at `kernarg_address` to
    /// `uses` and the module's variables. Call it before the launch is submitted.
    #[cfg(feature = "mock")]
    pub(super) fn declare_to_mock(&self, kernarg_address: u64, uses: crate::memory::Uses<'_>) {
        let (module, device) = (&self.module.0, &self.module.0.device.0);
        let buffers = uses
            .iter()
            .filter_map(|bytes| Some((bytes.address(device).ok()?, bytes.len, bytes.write)));
        let variables = (module.address, module.code.image_bytes(), true);
        crate::fabric::to_mock::declare_launch(device, kernarg_address, buffers.chain([variables]));
    }
}

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub(super) grid: Grid,
    pub(super) shared_bytes: u32,
}

impl Launch {
    /// A launch in one to three dimensions. `work_items` counts items, not groups, and need not be
    /// a multiple of `workgroup`.
    ///
    /// # Errors
    ///
    /// If the two differ in length, a size is 0, or a workgroup has more than 1024 items.
    pub fn new(work_items: &[u32], workgroup: &[u16]) -> Result<Self> {
        let grid = Grid::new(work_items, workgroup)
            .map_err(|error| Error::caused_by(ErrorKind::InvalidArgument, error))?;
        Ok(Self {
            grid,
            shared_bytes: 0,
        })
    }

    /// Sets the size of each workgroup's `extern __shared__` array.
    #[must_use]
    pub fn shared_bytes(mut self, bytes: u32) -> Self {
        self.shared_bytes = bytes;
        self
    }
}

/// What a launch passes for one of a kernel's parameters.
#[derive(Debug)]
pub struct Argument<'a>(pub(super) Passed<'a>);

#[derive(Debug)]
pub(super) enum Passed<'a> {
    Buffer(Binding<'a>),
    Other(ArgumentValue<'a>),
}

impl<'a> Argument<'a> {
    /// A pointer to a buffer, or a slice of one, that the kernel only reads.
    pub fn read<T: Pod>(source: impl Into<Slice<'a, T>>) -> Self {
        Self(Passed::Buffer(Binding::read(source)))
    }

    /// A pointer to a buffer, or a slice of one, that the kernel may read and write.
    pub fn write<T: Pod>(target: impl Into<SliceMut<'a, T>>) -> Self {
        Self(Passed::Buffer(Binding::write(target)))
    }

    /// A number or a struct, of exactly the parameter's size.
    pub fn value<T: Pod>(value: &'a T) -> Self {
        Self(Passed::Other(ArgumentValue::Bytes(bytemuck::bytes_of(
            value,
        ))))
    }

    /// An OpenCL `__local` pointer to this many bytes in each workgroup.
    pub fn shared(bytes: u32) -> Self {
        Self(Passed::Other(ArgumentValue::Shared(bytes)))
    }

    /// A raw GPU address, which keeps no memory alive and orders no work. Use it for a null pointer.
    /// To pass one buffer several times, use [`in_place`](Self::in_place) or [`SliceMut::split_at`].
    pub fn address(address: u64) -> Self {
        Self(Passed::Other(ArgumentValue::Buffer(address)))
    }
}
