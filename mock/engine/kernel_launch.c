// Checks a dispatch against its kernel descriptor and hands it to the kernel's stand-in.
#include "execute.h"

enum { DISPATCH_NAME_CAPACITY = 2048, DISPATCH_KERNARG_CAPACITY = 16384 };

static engine_flaw_t dispatch_check(const mock_engine_config_t* config,
                                    const mock_engine_dispatch_t* dispatch,
                                    const aql_descriptor_t* kernel) {
  // gfx9.5 and gfx12.5 have more.
  const bool has_64k_of_group_memory = config->gfx_major == 11 || config->gfx_minor != 5;
  ENGINE_REQUIRE(dispatch->private_bytes >= kernel->private_bytes &&
                     dispatch->group_bytes >= kernel->group_bytes,
                 "aql-segment-size", "the packet gives less private or group memory than it needs");
  ENGINE_REQUIRE(!has_64k_of_group_memory || dispatch->group_bytes <= 65536, "aql-segment-size",
                 "the packet asks for more than 64 KiB of group memory");
  ENGINE_REQUIRE(dispatch->private_bytes <= config->scratch_bytes_per_workitem, "aql-scratch",
                 "its private segment exceeds the scratch that the queue was created with");
  ENGINE_REQUIRE(kernel->wavefront == 64 || config->gfx_major >= 10, "aql-descriptor",
                 "it was built for 32-wide wavefronts, which gfx9 lacks");
  ENGINE_REQUIRE((dispatch->descriptor_address + (uint64_t)kernel->entry_offset) % 256 == 0,
                 "aql-descriptor", "its entry is not 256-aligned");
  ENGINE_REQUIRE(kernel->kernarg_bytes <= DISPATCH_KERNARG_CAPACITY, "aql-descriptor",
                 "its arguments exceed the mock's limit of 16 KiB");
  return ENGINE_NO_FLAW;
}

MOCK_INTERNAL mock_step_t aql_run_dispatch(mock_engine_t* engine, mock_engine_dispatch_t dispatch) {
  uint32_t d[ENGINE_WINDOW_DWORDS];
  ENGINE_TRY(engine_read(engine, dispatch.descriptor_address, d, sizeof d, MOCK_ENGINE_READ));
  const aql_descriptor_t kernel = aql_decode_descriptor(d);

  char name[DISPATCH_NAME_CAPACITY];
  if (!engine_find_kernel_name(engine, dispatch.descriptor_address, name, sizeof name)) {
    return engine_report(engine, "aql-kernel-unnamed",
                         "no loaded code object has a NAME.kd symbol at 0x%" PRIx64,
                         dispatch.descriptor_address);
  }
  const engine_flaw_t flaw = dispatch_check(&engine->config, &dispatch, &kernel);
  if (flaw.rule) return engine_report(engine, flaw.rule, "kernel %.160s: %s", name, flaw.problem);
  ENGINE_TRY(engine_check(engine, dispatch.descriptor_address + (uint64_t)kernel.entry_offset, 4,
                          MOCK_ENGINE_EXECUTE));

  _Alignas(16) uint8_t kernarg[DISPATCH_KERNARG_CAPACITY];
  ENGINE_TRY(engine_read(engine, dispatch.kernarg_address, kernarg, kernel.kernarg_bytes,
                         MOCK_ENGINE_READ));
  dispatch.name = name;
  dispatch.kernarg = kernarg;
  dispatch.kernarg_bytes = kernel.kernarg_bytes;
  switch (engine->host.run_kernel(engine->host.context, &dispatch)) {
    case MOCK_ENGINE_KERNEL_RAN:
      return MOCK_STEP_PROGRESSED;
    case MOCK_ENGINE_KERNEL_UNKNOWN:
      return engine_report(
          engine, "aql-kernel-without-stand-in",
          "the mock cannot run machine code: register a stand-in for kernel %.160s", name);
    default:
      engine_report(engine, "aql-kernel-faulted", "the stand-in for kernel %.160s failed", name);
      return MOCK_STEP_PAGE_FAULT;
  }
}
