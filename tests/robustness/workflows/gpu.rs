use amdf::info::CommandType;
use amdf::memory::Binding;
use amdf::stream::CommandList;
use amdf::{Buffer, Result, Stream};

use crate::rig::Rig;

pub(super) fn streams(rig: &Rig<'_>) -> Result<()> {
    /// More than one piece of staging memory, each way.
    const LEN: usize = 9000;
    let gpu = rig.gpu()?;
    let builder = Stream::builder(&gpu).staging_bytes(16 << 10);
    let mut first = rig.step(|| builder.build())?;
    let mut second = rig.step(|| builder.clone().engine(CommandType::PM4).build())?;
    let mut source = rig.step(|| Buffer::<u8>::zeroed(&gpu, LEN))?;
    let mut target = rig.step(|| Buffer::<u8>::zeroed(&gpu, LEN))?;
    let mut expected: Vec<u8> = (0..LEN).map(|at| (at % 251) as u8).collect();

    rig.step(|| first.upload(&expected, &mut source))?;
    rig.step(|| first.fill(source.slice_mut(1..10)?, 7))?;
    expected[1..10].fill(7);
    let mut list = CommandList::new(&gpu);
    list.copy(&source, &mut target)?;
    rig.step(|| {
        second.replay(
            &list,
            &[Binding::read(&source), Binding::write(&mut target)],
        )
    })?;
    drop(source);
    rig.step(|| first.wait_for(second.record()))?;
    assert!(rig.step(|| first.read_back(&target)?.wait())? == expected);
    rig.step(|| gpu.synchronize())?;

    rig.step(|| second.fill(&mut target, 0))?;
    drop(target);
    rig.end(first, Stream::close);
    rig.end(second, Stream::close);
    Ok(())
}
