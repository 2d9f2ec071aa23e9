//! The workflows that launch kernels, which needs `unsafe`.

use amdf::memory::Binding;
use amdf::stream::{Argument, CommandList, Kernel, Launch, Module};
use amdf::{Buffer, Device, Result, Stream};

use crate::rig::Rig;

fn load_vadd(rig: &Rig<'_>, gpu: &Device) -> Result<Kernel> {
    const VADD: &[u8] = include_bytes!("../../data/kernels/vadd.gfx1151.hsaco");
    rig.mock.register_kernel("vadd", |call| {
        let len = call.value::<u32>(3)? as usize;
        let [a, b] = [0, 1].map(|index| call.read_buffer::<f32>(index, len));
        let sums: Vec<f32> = a?.iter().zip(&b?).map(|(a, b)| a + b).collect();
        call.write_buffer(2, &sums)
    })?;
    rig.step(|| Module::load(gpu, VADD))?.kernel("vadd")
}

pub(super) fn direct(rig: &Rig<'_>) -> Result<()> {
    let gpu = rig.gpu()?;
    let vadd = load_vadd(rig, &gpu)?;
    let mut stream = rig.stream(&gpu)?;
    let mut input = rig.step(|| Buffer::<f32>::zeroed(&gpu, 3))?;
    let mut sum = rig.step(|| Buffer::<f32>::zeroed(&gpu, 3))?;
    rig.step(|| stream.fill(&mut input, 2.0))?;
    rig.step(|| {
        let arguments = [
            Argument::read(&input),
            Argument::read(&input),
            Argument::write(&mut sum),
            Argument::value(&3u32),
        ];
        // SAFETY: vadd touches three elements of each buffer, and writes only the last one's.
        unsafe { stream.launch(&vadd, Launch::new(&[64], &[64])?, &arguments) }
    })?;
    drop((vadd, input));
    assert_eq!(rig.step(|| stream.read_back(&sum)?.wait())?, [4.0; 3]);
    rig.end(stream, Stream::close);
    Ok(())
}

/// A list with a fill between two runs of launches, so that a replay takes several submissions.
pub(super) fn recorded(rig: &Rig<'_>) -> Result<()> {
    let gpu = rig.gpu()?;
    let vadd = load_vadd(rig, &gpu)?;
    let mut stream = rig.stream(&gpu)?;
    let input = rig.step(|| Buffer::from_slice(&gpu, &[1f32; 3]))?;
    let mut middle = rig.step(|| Buffer::<f32>::zeroed(&gpu, 3))?;
    let mut sum = rig.step(|| Buffer::<f32>::zeroed(&gpu, 3))?;

    let mut list = CommandList::new(&gpu);
    let count = list.scalar(0u32);
    let record = |list: &mut CommandList, source: &Buffer<f32>, target: &mut Buffer<f32>| {
        let arguments = [
            Argument::read(source),
            Argument::read(source),
            Argument::write(target),
            Argument::scalar(count),
        ];
        // SAFETY: vadd touches `count` elements of each buffer, and `count` is never set past 3.
        unsafe { list.launch(&vadd, Launch::new(&[64], &[64])?, &arguments) }
    };
    record(&mut list, &input, &mut middle)?;
    list.fill(middle.slice_mut(..1)?, 5.0)?;
    record(&mut list, &middle, &mut sum)?;
    list.set_scalar(count, 3)?;
    drop(vadd);

    rig.step(|| {
        let bindings = [
            Binding::read(&input),
            Binding::write(&mut middle),
            Binding::write(&mut sum),
        ];
        stream.replay(&list, &bindings)
    })?;
    drop((list, input, middle));
    assert_eq!(
        rig.step(|| stream.read_back(&sum)?.wait())?,
        [10.0, 4.0, 4.0]
    );
    rig.end(stream, Stream::close);
    Ok(())
}
