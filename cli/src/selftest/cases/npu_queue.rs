//! Submitting to an NPU, and the ways of learning that it has finished.

use std::time::Duration;

use amdf::native::*;

use crate::selftest::check::*;
use crate::selftest::raw::*;

cases! { "npu_queue":
    Npu(queue_describes_itself_and_keeps_context_busy),
    Npu(only_a_wait_moves_cached_status),
    Npu(wait_refuses_points_never_issued),
    Npu(refresh_advances_monotonically),
    Npu(submit_refuses_memory_of_another_context),
    Npu(too_many_commands_get_an_answer),
    Npu(context_takes_a_new_queue),
    Npu(load_pdi_is_granted_where_promised),
    Npu(notifications_lead_to_retirement),
}

fn queue_describes_itself_and_keeps_context_busy(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    let queue = KernelQueue::on_npu(&context)?;
    let info = queue.info;
    observe!("notification types", "{:#x}", info.notification_types);
    ensure_eq!(info.device_id.words, npu.id);
    ensure_eq!(info.reset_epoch, npu.reset_epoch);
    ensure_eq!(info.command_type, XDNA);
    ensure_eq!(
        info.maximum_pending_submission_count,
        AMDF_XDNA_KERNEL_QUEUE_DEFAULT_PENDING_SUBMISSION_COUNT
    );
    ensure!(info.maximum_command_count >= 1);
    // SAFETY: `queue` is a child of the context.
    unsafe { context.handle.refuses_destroy() }
}

fn load_pdi_is_granted_where_promised(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    // A driver may try the feature out in the context's instruction memory.
    let program = NoOp::new(&context)?;
    let (is_promised, is_granted) = abi::ask_for_load_pdi(&context)?;
    // Whatever the answer, the context is still good for an ordinary queue.
    let queue = KernelQueue::on_npu(&context)?;
    ensure!(is_granted || !is_promised);
    program.run(&queue)
}

fn only_a_wait_moves_cached_status(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    let program = NoOp::new(&context)?;
    let queue = KernelQueue::on_npu(&context)?;
    program.submit(&queue)?;
    // Long enough for the work to finish, so that a status query that peeks is caught.
    std::thread::sleep(Duration::from_millis(5));
    let before_wait = queue.cached_retirement()?;
    queue.finish()?;
    ensure_eq!(before_wait, 0);
    program.is_unchanged()
}

fn wait_refuses_points_never_issued(npu: &Device<'_>) -> Outcome {
    let api = npu.api;
    let context = npu.context()?;
    let program = NoOp::new(&context)?;
    let queue = KernelQueue::on_npu(&context)?;
    let point = program.submit(&queue)?;
    queue.finish()?;
    // SAFETY: the queue is live, and a wait takes only numbers besides.
    let poll =
        |point: u64| unsafe { call!(api.core.kernel_queue_wait(&queue.handle, point, 0, 0)) };
    poll(point).ok()?;
    poll(0).expect(INVALID_ARGUMENT)?;
    poll(point.saturating_add(1)).expect(OUT_OF_RANGE)
}

fn submit_several(queue: &KernelQueue<'_>, program: &NoOp<'_>) -> Outcome<u64> {
    program.submit(queue)?;
    program.submit(queue)?;
    program.submit(queue)
}

fn refresh_advances_monotonically(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    let program = NoOp::new(&context)?;
    let queue = KernelQueue::on_npu(&context)?;
    let mut retired = queue.refreshed_retirement()?;
    ensure_eq!(retired, 0);
    let last = submit_several(&queue, &program)?;
    eventually("retirement", || {
        let previous = std::mem::replace(&mut retired, queue.refreshed_retirement()?);
        ensure!(
            retired >= previous,
            "retirement went from {previous} back to {retired}"
        );
        Ok(retired == last)
    })?;
    ensure_eq!(queue.cached_retirement()?, last);
    Ok(())
}

fn submit_refuses_memory_of_another_context(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    let program = NoOp::new(&context)?;
    let queue = KernelQueue::on_npu(&context)?;
    {
        let other = npu.context()?;
        let foreign = NoOp::new(&other)?;
        foreign.is_refused(&queue, INVALID_ARGUMENT)?;
    }
    program.run(&queue)
}

/// The contract names no status for this. Every command is valid, so accepting them does no harm.
fn too_many_commands_get_an_answer(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    let program = NoOp::new(&context)?;
    let queue = KernelQueue::on_npu(&context)?;
    let most = queue.info.maximum_command_count;
    observe!("most commands", "{most}");
    require!(most <= 4096, "the limit is too high to try");
    observe!("one more", "{}", program.run_many(&queue, most + 1)?);
    // A refusal must have changed nothing.
    program.run(&queue)
}

fn context_takes_a_new_queue(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    let program = NoOp::new(&context)?;
    for _ in 0..2 {
        program.run(&KernelQueue::on_npu(&context)?)?;
    }
    Ok(())
}

fn notifications_lead_to_retirement(npu: &Device<'_>) -> Outcome {
    let api = npu.api;
    let context = npu.context()?;
    let program = NoOp::new(&context)?;
    let event = os::Event::new(api)?;
    let queue = KernelQueue::on_npu(&context)?;
    require!(
        has(queue.info.notification_types, 1 << event.native().type_),
        "the queue does not notify through this system's events"
    );
    let last = submit_several(&queue, &program)?;
    let wake = || {
        let hold = api.hold();
        // SAFETY: the hold keeps the event open until the notification has come.
        unsafe {
            call!(
                api.core
                    .kernel_queue_request_notification(&queue.handle, last, &event.native())
            )
        }
        .ok()?;
        eventually("a notification", || event.drain())?;
        hold.release();
        Outcome::Ok(())
    };
    // A wake is only a hint and may come early.
    eventually("retirement", || {
        wake()?;
        Ok(queue.refreshed_retirement()? == last)
    })?;
    // A point that has already retired signals too.
    wake()
}
