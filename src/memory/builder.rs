//! Saying what a buffer is for, and making it.

use std::io::Read;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use bytemuck::Pod;

use super::select::Plan;
use super::slice::byte_len;
use super::{Buffer, Needs, Route, Scope, Storage};
use crate::abi::{self, Memory, MemoryRequest, OrdinaryMemory};
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::{Device, Fabric};
use crate::info::{MemoryFlags, Permissions, ScopeKind};

/// Describes a [`Buffer`] by what it is for, and picks the memory that meets all of it.
///
/// Nothing is weakened: if no profile fits, the error is
/// [`Unsupported`](crate::ErrorKind::Unsupported) and names the requirement that failed. One
/// builder can make any number of buffers.
///
/// ```
/// # let fabric = amdf::mock::Mock::new(amdf::mock::Machine::StrixHalo)?.open()?;
/// let (gpu, npu) = (fabric.open_gpu()?, fabric.open_npu()?);
/// let for_both = amdf::Buffer::builder(&fabric).device(&gpu).device(&npu);
/// let tensor = for_both.zeroed::<f32>(1024)?;
/// println!("the NPU finds it at {:#x}", tensor.device_address(&npu)?);
///
/// let error = for_both.coherent().zeroed::<f32>(1024).unwrap_err();
/// assert!(error.to_string().contains("HOST_COHERENT"));
/// # Ok::<(), amdf::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct BufferBuilder {
    pub(super) fabric: Fabric,
    pub(super) needs: Needs,
    scope: Option<Scope>,
    /// Set by the first allocation, for elements with no alignment, and dropped by any change.
    chosen: OnceLock<Arc<Plan>>,
}

impl BufferBuilder {
    pub(super) fn new(fabric: &Fabric) -> Self {
        Self {
            fabric: fabric.clone(),
            needs: Needs::default(),
            scope: None,
            chosen: OnceLock::new(),
        }
    }

    fn needs_mut(&mut self) -> &mut Needs {
        self.chosen.take();
        &mut self.needs
    }

    /// Lets `device` read and write the buffer. Naming a device twice, or one of another fabric, is
    /// an error when the buffer is made.
    pub fn device(mut self, device: &Device) -> Self {
        self.needs_mut().devices.push((Arc::clone(&device.0), None));
        self
    }

    /// Gives `device` exactly `permissions`.
    pub fn device_with(mut self, device: &Device, permissions: Permissions) -> Self {
        self.needs_mut()
            .devices
            .push((Arc::clone(&device.0), Some(permissions)));
        self
    }

    /// Puts the buffer in the first device's own memory, with no host view unless
    /// [`host_visible`](Self::host_visible) asks for one.
    pub fn device_local(self) -> Self {
        self.with_flags(MemoryFlags::DEVICE_LOCAL)
    }

    /// Requires a host view of device-local memory; all other memory has one. Such a view is
    /// write-combined: [`Buffer::write`] works, and reading goes through a stream.
    pub fn host_visible(self) -> Self {
        self.with_flags(MemoryFlags::HOST_VISIBLE)
    }

    /// Requires that no device needs host cache work. NPUs always do.
    pub fn coherent(self) -> Self {
        self.with_access_flags(MemoryFlags::HOST_COHERENT)
    }

    /// Requires that the buffer can be exported.
    pub fn shareable(self) -> Self {
        self.with_flags(MemoryFlags::SHAREABLE)
    }

    /// Requires the buffer to start at a multiple of `bytes`, a power of two, for every device and
    /// for the host.
    pub fn alignment(mut self, bytes: usize) -> Self {
        self.needs_mut().alignment = bytes as u64;
        self
    }

    /// Requires the pages to lie on one of the operating system's NUMA nodes.
    pub fn numa_node(mut self, node: u32) -> Self {
        self.needs_mut().numa_node = Some(node);
        self
    }

    /// Takes the memory from `scope`, such as an NPU context's private one.
    pub fn scope(mut self, scope: &Scope) -> Self {
        self.chosen.take();
        self.scope = Some(scope.clone());
        self
    }

    pub(crate) fn with_flags(mut self, flags: MemoryFlags) -> Self {
        self.needs_mut().flags |= flags;
        self
    }

    pub(crate) fn with_access_flags(mut self, flags: MemoryFlags) -> Self {
        self.needs_mut().access_flags |= flags;
        self
    }

    /// Makes a buffer of `len` zeros. Without a host view, the first stream to use it clears it.
    ///
    /// # Errors
    ///
    /// [`OutOfRange`](ErrorKind::OutOfRange) if the size overflows or is past the profile's limit,
    /// and [`ResourceExhausted`](ErrorKind::ResourceExhausted) if there is not that much memory.
    pub fn zeroed<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut storage = self.allocate::<T>(len, false)?;
        if !storage.is_blank() {
            storage.zero()?;
        }
        Ok(Buffer::new(storage))
    }

    /// Makes a buffer that holds a copy of `data`, writing each byte once.
    ///
    /// # Errors
    ///
    /// As for [`zeroed`](Self::zeroed), and if the buffer would have no host view.
    #[doc(alias = "from_slice")]
    pub fn copied<T: Pod>(&self, data: &[T]) -> Result<Buffer<T>> {
        let mut storage = self.allocate::<T>(data.len(), true)?;
        storage.write(0, bytemuck::cast_slice(data))?;
        Ok(Buffer::new(storage))
    }

    /// Makes a buffer of `len` elements that `reader` fills in place, with no staging copy.
    ///
    /// # Errors
    ///
    /// As for [`copied`](Self::copied), and [`Io`](ErrorKind::Io) if `reader` fails or ends early.
    pub fn read_from<T: Pod>(&self, len: usize, mut reader: impl Read) -> Result<Buffer<T>> {
        let mut storage = self.allocate::<T>(len, true)?;
        // A reader may look at what it is given.
        storage.zero()?;
        let bytes = storage.len();
        // SAFETY: the memory is new, so it has not been exported.
        let target = unsafe { storage.bytes_mut_unchecked(0..bytes) }?;
        reader
            .read_exact(target)
            .map_err(|error| match error.kind() {
                io::ErrorKind::UnexpectedEof => Error::new(
                    ErrorKind::Io,
                    format!("the reader ended before {bytes} bytes"),
                ),
                _ => error.into(),
            })?;
        storage.flush_dirty()?;
        Ok(Buffer::new(storage))
    }

    /// The scope to use, and the needs with all that it and `T` imply.
    pub(super) fn resolve(&self, element_alignment: usize) -> Result<(abi::Scope, Needs)> {
        let mut needs = self.needs.clone();
        let scope = match &self.scope {
            Some(scope) if !Arc::ptr_eq(&scope.0.instance, &self.fabric.0) => {
                return Err(Error::invalid("the scope belongs to another fabric"));
            }
            Some(scope) => scope.0.clone(),
            None if needs.flags.contains(MemoryFlags::DEVICE_LOCAL) => self.local_scope()?,
            None => first_of_kind(abi::Scope::of_instance(&self.fabric.0)?, ScopeKind::SYSTEM)
                .ok_or_else(|| Error::unsupported("the provider has no system memory"))?,
        };
        if scope.kind != ScopeKind::LOCAL {
            needs.flags |= MemoryFlags::HOST_VISIBLE;
        }
        // An alignment that is no power of two is left for `select` to refuse.
        if needs.alignment == 0 || needs.alignment.is_power_of_two() {
            needs.alignment = needs.alignment.max(element_alignment as u64);
        }
        Ok((scope, needs))
    }

    fn local_scope(&self) -> Result<abi::Scope> {
        let Some((device, _)) = self.needs.devices.first() else {
            return Err(Error::invalid("a device-local buffer needs a device"));
        };
        if !Arc::ptr_eq(device.instance(), &self.fabric.0) {
            return Err(Error::invalid("the first device belongs to another fabric"));
        }
        first_of_kind(abi::Scope::of_device(device)?, ScopeKind::LOCAL).ok_or_else(|| {
            let name = &device.endpoint().summary.name;
            Error::unsupported(format!(
                "cannot allocate DEVICE_LOCAL memory: {name:?} has none"
            ))
        })
    }

    /// The profile to allocate from.
    pub(crate) fn plan(&self, element_alignment: usize) -> Result<Plan> {
        self.plan_by(Route::Allocate, element_alignment)
    }

    pub(super) fn plan_by(&self, route: Route, element_alignment: usize) -> Result<Plan> {
        let (scope, needs) = self.resolve(element_alignment)?;
        needs.select(&scope, route, |_| Ok(()))
    }

    /// The caller sets every byte that has a host view.
    fn allocate<T>(&self, len: usize, needs_view: bool) -> Result<Storage> {
        let bytes = byte_len::<T>(len)?;
        let memory = self.memory(bytes, align_of::<T>(), needs_view)?;
        // SAFETY: the allocation is new and whole, and creation leaves its lines clean.
        Ok(unsafe { Storage::new(memory, 0..bytes, None) })
    }

    fn memory(&self, bytes: usize, alignment: usize, needs_view: bool) -> Result<Arc<Memory>> {
        let plan = remembered(&self.chosen, || self.plan(1).map(Arc::new))?;
        if let Some(recipe) = plan.recipe.aligned(alignment) {
            return create(
                &plan.scope,
                recipe.request(&plan.accesses, bytes)?,
                bytes,
                needs_view,
            );
        }
        let plan = self.plan(alignment)?;
        create(&plan.scope, plan.request(bytes)?, bytes, needs_view)
    }

    /// What a builder that names only `device` would allocate. It has a host view.
    pub(super) fn memory_for(
        device: &Device,
        bytes: usize,
        alignment: usize,
    ) -> Result<Arc<Memory>> {
        let builder = || Self::new(&device.fabric()).device(device);
        let ordinary = remembered(&device.0.ordinary_memory, || {
            let plan = builder().plan(1)?;
            Ok(OrdinaryMemory::new(
                plan.scope,
                plan.recipe,
                &plan.accesses[0],
            ))
        })?;
        let Some(recipe) = ordinary.recipe.aligned(alignment) else {
            return builder().memory(bytes, alignment, true);
        };
        let accesses = [ordinary.access(&device.0)];
        create(
            &ordinary.scope,
            recipe.request(&accesses, bytes)?,
            bytes,
            true,
        )
    }
}

/// The value of `cell`, made now if it has none. An error is not remembered.
fn remembered<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

#[inline]
fn create(
    scope: &abi::Scope,
    request: MemoryRequest<'_>,
    bytes: usize,
    needs_view: bool,
) -> Result<Arc<Memory>> {
    if needs_view && !request.flags.contains(MemoryFlags::HOST_VISIBLE) {
        return Err(
            Error::unsupported("the host cannot fill a buffer that has no host view")
                .with_hint("make it zeroed() and upload with a Stream, or add host_visible()"),
        );
    }
    Memory::allocate(scope, request)
        .map_err(|error| error.context(format_args!("allocating {bytes} bytes")))
}

fn first_of_kind(scopes: Vec<abi::Scope>, kind: ScopeKind) -> Option<abi::Scope> {
    scopes.into_iter().find(|scope| scope.kind == kind)
}

impl fmt::Debug for BufferBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BufferBuilder")
            .field("devices", &self.needs.devices.len())
            .field("flags", &(self.needs.flags | self.needs.access_flags))
            .field("alignment", &self.needs.alignment)
            .field("numa_node", &self.needs.numa_node)
            .field("scope", &self.scope)
            .finish()
    }
}
