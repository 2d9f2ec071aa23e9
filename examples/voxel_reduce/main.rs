//! Reduces a point cloud to one point for each voxel, on the GPU.
//!
//! Chunks of point attributes are uploaded, joined by device copies, reduced by a kernel, read back
//! and compared with the CPU's answer.
//!
//! ```sh
//! cargo run --example voxel_reduce [CODE_OBJECT]
//! ```
//!
//! For a chip with no `voxel_reduce.*.hsaco` in `tests/data/kernels`, build one from the source
//! there and name it. `AMDF_PROVIDER=mock` runs this with no GPU.

mod cloud;
#[cfg(feature = "mock")]
mod stand_in;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use amdf::info::GpuFeatures;
use amdf::memory::BufferBuilder;
use amdf::stream::{Argument, Kernel, Launch, Module};
use amdf::{Buffer, Device, Fabric, Stream};
use cloud::{Chunk, Mode, Shape};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Reducer {
    stream: Stream,
    kernel: Kernel,
    /// The GPU's own memory if it has any.
    memory: BufferBuilder,
}

impl Reducer {
    fn new(gpu: &Device, code_object: &[u8]) -> Result<Self> {
        let mut memory = Buffer::builder(&gpu.fabric()).device(gpu);
        if gpu
            .gpu_info()?
            .features()
            .contains(GpuFeatures::LOCAL_MEMORY)
        {
            memory = memory.device_local();
        }
        Ok(Self {
            kernel: Module::load(gpu, code_object)?.kernel("voxel_reduce")?,
            stream: Stream::new(gpu)?,
            memory,
        })
    }

    /// The points of `chunks` are sorted by voxel, and `counts` says how many each voxel has.
    fn reduce(&mut self, chunks: &[Chunk], counts: &[u32], mode: Mode) -> Result<Vec<f32>> {
        let shape = Shape::check(chunks, counts)?;
        if shape.output_len() == 0 {
            return Ok(Vec::new());
        }
        let parts = chunks.iter().map(|chunk| self.upload(&chunk.attributes));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let attributes = self.join(parts)?;
        let starts = self.upload(&shape.starts)?;
        let mut output = self.memory.zeroed::<f32>(shape.output_len())?;

        let mode = mode as u32;
        let arguments = [
            Argument::read(&attributes),
            Argument::read(&starts),
            Argument::write(&mut output),
            Argument::value(&shape.voxels),
            Argument::value(&shape.channels),
            Argument::value(&mode),
        ];
        let launch = Launch::new(&[shape.voxels], &[64])?;
        // SAFETY: `Shape::check` saw to it that `starts` rises to exactly the number of points in
        // `attributes`, and `output` has one point for each voxel.
        unsafe { self.stream.launch(&self.kernel, launch, &arguments) }?;

        Ok(self.stream.read_back(&output)?.wait()?)
    }

    fn upload<T: bytemuck::Pod>(&mut self, data: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.memory.zeroed(data.len())?;
        self.stream.upload(data, &mut buffer)?;
        Ok(buffer)
    }

    /// Each part is dropped while its copy is still queued, and is freed when that is over.
    fn join(&mut self, parts: Vec<Buffer<f32>>) -> Result<Buffer<f32>> {
        let mut joined = self.memory.zeroed(parts.iter().map(Buffer::len).sum())?;
        let mut start = 0;
        for part in parts {
            let end = start + part.len();
            self.stream.copy(&part, joined.slice_mut(start..end)?)?;
            start = end;
        }
        Ok(joined)
    }
}

fn read_code_object(gpu: &Device) -> Result<Vec<u8>> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/kernels");
    let bundled = format!("{folder}/voxel_reduce.{}.hsaco", gpu.endpoint().target()?);
    let path = PathBuf::from(env::args_os().nth(1).unwrap_or(bundled.into()));
    fs::read(&path).map_err(|error| format!("cannot read {path:?}: {error}").into())
}

fn main() -> Result<()> {
    let fabric = Fabric::open()?;
    #[cfg(feature = "mock")]
    stand_in::install(&fabric)?;
    let gpu = fabric.open_gpu()?;
    println!(
        "{} ({} provider)",
        gpu.endpoint().name(),
        fabric.provider().kind()
    );
    let mut reducer = Reducer::new(&gpu, &read_code_object(&gpu)?)?;

    let (chunks, counts) = cloud::sample();
    let points: u32 = counts.iter().sum();
    for mode in [Mode::Mean, Mode::First] {
        let actual = reducer.reduce(&chunks, &counts, mode)?;
        let expected = cloud::reduce_on_cpu(&chunks, &counts, mode);
        assert_eq!(actual.len(), expected.len());
        for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            // A GPU's division is not correctly rounded.
            assert!(
                (actual - expected).abs() < 1e-3,
                "value {at} is {actual}, not {expected}"
            );
        }
        println!(
            "{mode:?}: {points} points in {} voxels match the CPU",
            counts.len()
        );
    }

    assert!(reducer.reduce(&[], &[], Mode::Mean)?.is_empty());
    let mixed = [Chunk::new(3, vec![0.0; 3]), Chunk::new(4, vec![0.0; 4])];
    for (chunks, counts) in [(&mixed[..], &[2][..]), (&chunks, &counts[2..])] {
        let refusal = reducer.reduce(chunks, counts, Mode::Mean).unwrap_err();
        println!("refused: {refusal}");
    }
    Ok(reducer.stream.close()?)
}
