//! Host access.

use amdf::mock::{Machine, Mock};
use amdf::{Buffer, Result};

use crate::counter::assert_steady;

#[test]
fn reading_and_writing_coherent_and_flushed_memory() -> Result<()> {
    let fabric = Mock::new(Machine::StrixHalo)?.open()?;
    for device in [fabric.open_gpu()?, fabric.open_npu()?] {
        let mut buffer = Buffer::<u32>::zeroed(&device, 1024)?;
        let address = buffer.device_address(&device)?;
        assert_steady(100, |step| {
            let mut found = [0; 16];
            buffer.write(16, &[step; 16])?;
            buffer.view_mut(16..17)?[0] += 1;
            buffer.read(16, &mut found)?;
            assert_eq!(found[..2], [step + 1, step]);
            assert_eq!(buffer.view(16..32)?, found);
            assert_eq!(buffer.slice(4..)?.device_address(&device)?, address + 16);
            buffer.flush(..)
        });
    }
    Ok(())
}
