//! Creating and destroying instances. None of these gets a device.

use std::ffi::c_void;

use amdf::native::*;

use crate::selftest::check::*;
use crate::selftest::raw::*;

cases! { "instance":
    Provider(create_refuses_malformed_info),
    Provider(create_refuses_chained_info),
    Provider(create_refuses_incomplete_allocator),
    Provider(create_reports_allocator_failure),
    Provider(create_accepts_both_lifetimes),
    Provider(destroy_is_busy_with_open_endpoint),
}

type Request = amdf_instance_create_info_t;

#[track_caller]
fn refuses(api: &Api, request: Request, status: Status) -> Outcome {
    // SAFETY: the request is live, and any allocator in it has only the self-test's own callbacks.
    refused(status, |out| unsafe {
        call!(api.core.instance_create(&request, out))
    })
}

fn refuses_flaw(api: &Api, flaw: Flaw) -> Outcome {
    let request = Slot::flawed_input(blank::<Request>(), flaw);
    refused(flaw.status(), |out| {
        // SAFETY: the request is live, and any allocator in it has only the self-test's own
        // callbacks.
        unsafe { call!(api.core.instance_create(&request, out)) }
    })
}

fn create(
    api: &Api,
    native_lifetime: amdf_native_lifetime_t,
) -> Outcome<Handle<'_, amdf_instance_t>> {
    let request = Request {
        native_lifetime,
        ..blank()
    };
    // SAFETY: the request is live, and any allocator in it has only the self-test's own callbacks.
    Handle::create(api, |out| unsafe {
        call!(api.core.instance_create(&request, out))
    })
}

fn create_refuses_malformed_info(api: &Api) -> Outcome {
    refused(INVALID_ARGUMENT, |out| {
        // SAFETY: the contract has the provider refuse a null argument before it uses any other.
        unsafe { call!(api.core.instance_create(Null, out)) }
    })?;
    // SAFETY: the contract has the provider refuse a null argument before it uses any other.
    unsafe { call!(api.core.instance_create(&blank::<Request>(), Null)) }
        .expect(INVALID_ARGUMENT)?;
    refuses_flaw(api, Flaw::Untyped)?;
    refuses_flaw(api, Flaw::Short)?;
    refuses(
        api,
        Request {
            reserved: 1,
            ..blank()
        },
        INVALID_ARGUMENT,
    )?;
    refuses(
        api,
        Request {
            native_lifetime: u32::MAX,
            ..blank()
        },
        INVALID_ARGUMENT,
    )
}

fn create_refuses_chained_info(api: &Api) -> Outcome {
    refuses_flaw(api, Flaw::Chained)
}

extern "C" fn allocate_nothing(
    _user_data: *mut c_void,
    _length: u64,
    _alignment: u64,
) -> *mut c_void {
    std::ptr::null_mut()
}

extern "C" fn free_nothing(_user_data: *mut c_void, _allocation: *mut c_void) {}

fn with_allocator(
    allocate: amdf_allocator_allocate_fn_t,
    free: amdf_allocator_free_fn_t,
) -> Outcome<Request> {
    require!(
        abi::HAS_ALLOCATOR,
        "not every build of this ABI takes an allocator"
    );
    let host_allocator = amdf_allocator_t {
        allocate,
        free,
        ..Default::default()
    };
    Ok(Request {
        host_allocator,
        ..blank()
    })
}

fn create_refuses_incomplete_allocator(api: &Api) -> Outcome {
    refuses(
        api,
        with_allocator(Some(allocate_nothing), None)?,
        INVALID_ARGUMENT,
    )?;
    refuses(
        api,
        with_allocator(None, Some(free_nothing))?,
        INVALID_ARGUMENT,
    )
}

fn create_reports_allocator_failure(api: &Api) -> Outcome {
    let request = with_allocator(Some(allocate_nothing), Some(free_nothing))?;
    refuses(api, request, RESOURCE_EXHAUSTED)
}

fn create_accepts_both_lifetimes(api: &Api) -> Outcome {
    let process = create(api, AMDF_NATIVE_LIFETIME_PROCESS)?;
    let instance = create(api, AMDF_NATIVE_LIFETIME_INSTANCE)?;
    ensure!(process.pointer() != instance.pointer());
    Ok(())
}

fn destroy_is_busy_with_open_endpoint(api: &Api) -> Outcome {
    let instance = create(api, AMDF_NATIVE_LIFETIME_PROCESS)?;
    let summaries = summaries(api, instance.get())?;
    require!(!summaries.is_empty(), "no endpoint");
    let _endpoint = Endpoint::open(api, instance.get(), summaries[0])?;
    // SAFETY: `_endpoint` is a child of the instance.
    unsafe { instance.refuses_destroy() }
}
