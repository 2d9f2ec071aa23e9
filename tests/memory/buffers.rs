//! Host access to buffers.

use std::io::{self, Read};
use std::ops::Bound;

use amdf::Buffer;
use amdf::ErrorKind::*;
use amdf::memory::Binding;
use amdf::mock::Machine;

use crate::support::*;

#[test]
fn an_empty_buffer_is_like_any_other() {
    on(Machine::StrixHalo, |_, fabric| {
        let npu = fabric.open_npu()?;
        for mut buffer in [
            Buffer::<f32>::zeroed(&npu, 0)?,
            Buffer::from_slice(&npu, &[])?,
        ] {
            assert!(buffer.is_empty() && !buffer.native_handle().is_null());
            assert!(buffer.to_vec()?.is_empty());
            assert!(buffer.view_mut(..)?.is_empty());
            assert_fails(buffer.view(..1), OutOfRange, "0..1");
            Npu::new(&npu)?
                .submit(Binding::write(&mut buffer))?
                .wait()?;
            buffer.close()?;
        }
        Ok(())
    });
}

#[test]
fn empty_ranges_touch_nothing_and_others_are_checked() {
    on(Machine::StrixHalo, |mock, fabric| {
        let mut buffer = Buffer::from_slice(&fabric.open_npu()?, &[1u32; 8])?;
        let calls = mock.calls("*");
        for at in [0, 4, 8] {
            assert!(buffer.view(at..at)?.is_empty());
            assert!(buffer.slice_mut(at..at)?.is_empty());
            buffer.read(at, &mut [])?;
            buffer.write(at, &[])?;
            buffer.flush(at..at)?;
            buffer.invalidate(at..at)?;
        }
        assert_eq!(mock.calls("*"), calls);

        let backwards = (Bound::Included(5), Bound::Excluded(4));
        assert_fails(buffer.view(backwards), OutOfRange, "5..4");
        assert_fails(buffer.view(9..9), OutOfRange, "9..9");
        assert_fails(buffer.view(..=usize::MAX), OutOfRange, "not within the 8");
        assert_fails(buffer.slice(4..9), OutOfRange, "4..9");
        assert_fails(
            buffer.slice(4..)?.slice(..5),
            OutOfRange,
            "not within the 4",
        );
        assert_fails(
            buffer.read(usize::MAX, &mut [0; 2]),
            OutOfRange,
            "not within",
        );
        assert_fails(buffer.write(7, &[0; 2]), OutOfRange, "7..9");
        assert_eq!(buffer.view(..)?, [1; 8]);
        Ok(())
    });
}

#[test]
fn casts_check_length_and_alignment() {
    on(Machine::StrixHalo, |_, fabric| {
        let gpu = fabric.open_gpu()?;
        let bytes = Buffer::from_slice(&gpu, &[1u8; 12])?;
        let words = bytes.slice(4..)?.cast::<u32>()?;
        assert_eq!(words.len(), 2);
        assert_eq!(words.device_address(&gpu)?, bytes.device_address(&gpu)? + 4);
        assert_fails(
            bytes.slice(1..5)?.cast::<u32>(),
            InvalidArgument,
            "alignment of u32",
        );
        assert_fails(bytes.slice(..)?.cast::<()>(), InvalidArgument, "zero-sized");

        let refused = bytes.cast::<u64>().unwrap_err();
        assert_error(refused.error(), InvalidArgument, "no whole number of u64");
        assert_eq!(
            refused.into_inner().cast::<u32>()?.view(..)?,
            [0x0101_0101; 3]
        );
        Ok(())
    });
}

/// Gives sevens, and notes where it put them and what it found there.
#[derive(Default)]
struct Sevens {
    first_target: Option<usize>,
    saw_old_bytes: bool,
}

impl Read for Sevens {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        self.first_target.get_or_insert(target.as_ptr().addr());
        self.saw_old_bytes |= target.iter().any(|&byte| byte != 0);
        let count = target.len().min(1000);
        target[..count].fill(7);
        Ok(count)
    }
}

#[test]
fn a_reader_fills_the_buffer_in_place_and_sees_no_old_bytes() {
    on(Machine::StrixHalo, |_, fabric| {
        let builder = Buffer::builder(fabric).device(&fabric.open_npu()?);
        let mut reader = Sevens::default();
        let buffer = builder.read_from::<u8>(5000, &mut reader)?;
        assert_eq!(buffer.view(..)?, [7; 5000]);
        assert_eq!(
            reader.first_target,
            buffer.host_pointer().map(|start| start.addr().get())
        );
        assert!(!reader.saw_old_bytes);
        assert_fails(
            builder.read_from::<u32>(2, &[0; 7][..]),
            Io,
            "ended before 8 bytes",
        );
        Ok(())
    });
}

#[test]
fn work_has_the_whole_buffer_so_the_host_never_shares_a_line_with_it() {
    on(Machine::StrixHalo, |mock, fabric| {
        let npu = fabric.open_npu()?;
        let mut claims = Npu::new(&npu)?;
        let mut buffer = Buffer::<u8>::zeroed(&npu, 200)?;

        let gate = mock.hold();
        claims.submit(Binding::read(&buffer))?;
        assert_eq!(buffer.view(..1)?, [0]);
        assert_fails(buffer.write(0, &[1]), Busy, "unfinished work");
        claims.submit(Binding::write(buffer.slice_mut(100..)?))?;
        assert_fails(buffer.view(..100), Busy, "unfinished work");
        assert_fails(buffer.view_mut(..100), Busy, "unfinished work");
        drop(gate);

        buffer.wait()?;
        buffer.write(0, &[1])
    });
}

#[test]
fn cache_work_is_done_once_and_only_where_it_is_needed() {
    on(Machine::StrixHalo, |mock, fabric| {
        let cache_calls = || mock.calls("core.host_mapping_cache_control");
        let mut coherent = Buffer::<u8>::zeroed(&fabric.open_gpu()?, 64)?;
        coherent.write(0, &[1])?;
        assert_eq!(cache_calls(), 0);

        let npu = fabric.open_npu()?;
        let mut claims = Npu::new(&npu)?;
        let mut buffer = Buffer::<u8>::zeroed(&npu, 64)?;
        let before = cache_calls();
        buffer.view_mut(..8)?.fill(1);
        buffer.view_mut(8..)?.fill(2);
        claims.submit(Binding::write(&mut buffer))?.wait()?;
        assert_eq!(cache_calls(), before + 1);
        assert_eq!(buffer.view(7..9)?, [1, 2]);
        assert_eq!(buffer.view(..1)?, [1]);
        assert_eq!(cache_calls(), before + 2);
        Ok(())
    });
}
