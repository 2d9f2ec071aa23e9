// The host, GPU and NPU clocks. All follow real time, each from its own epoch.
#include "../world/world.h"

#define GIGAHERTZ UINT64_C(1000000000)
#define MEGAHERTZ UINT64_C(1000000)
#define WINDOWS_HOST_HZ (10 * MEGAHERTZ)

// Clocks still tick when their rate is not reported.
#define HIDDEN_GPU_HZ UINT64_C(99810000)
#define HIDDEN_TIMER_MHZ UINT64_C(800)

// On APUs the driver's sample and the queues' stamps have been seen seconds apart.
#define APU_SAMPLE_LEAD (3 * GIGAHERTZ)

static uint64_t ticks_in(uint64_t nanoseconds, uint64_t hertz) {
  return nanoseconds / GIGAHERTZ * hertz + nanoseconds % GIGAHERTZ * hertz / GIGAHERTZ;
}

amdf_observation_clock_info_t mock_host_clock_info(bool windows) {
  return (amdf_observation_clock_info_t){.frequency_hz = windows ? WINDOWS_HOST_HZ : GIGAHERTZ,
                                         .counter_bit_count = 64};
}

uint64_t mock_host_clock(bool windows) {
  return ticks_in(mock_os_raw_time(), mock_host_clock_info(windows).frequency_hz);
}

void mock_restart_clocks(mock_world_t* world, uint64_t gpu_start) {
  world->clock_epoch = mock_os_raw_time();
  world->gpu_clock_base = gpu_start;
}

uint64_t mock_firmware_nanoseconds(mock_world_t* world) {
  const uint64_t epoch = world->clock_epoch;
  return mock_os_raw_time() - epoch;
}

static uint64_t gpu_clock_at(mock_world_t* world, uint64_t nanoseconds) {
  const mock_config_t* config = &world->config;
  if (config->broken & MOCK_BROKEN_TIMERS) return 0;
  const uint64_t hertz = config->gpu_clock_hz ? config->gpu_clock_hz : HIDDEN_GPU_HZ;
  const uint64_t ticks = world->gpu_clock_base + ticks_in(nanoseconds, hertz);
  return config->counter_bits ? ticks & UINT64_MAX >> (64 - config->counter_bits) : ticks;
}

uint64_t mock_gpu_clock(mock_world_t* world) {
  return gpu_clock_at(world, mock_firmware_nanoseconds(world));
}

uint64_t mock_npu_timer(mock_world_t* world) {
  const uint64_t megahertz = world->config.timer_mhz ? world->config.timer_mhz : HIDDEN_TIMER_MHZ;
  return ticks_in(mock_firmware_nanoseconds(world), megahertz * MEGAHERTZ);
}

amdf_status_t mock_gpu_device_query_queue_clock_info(mock_device_t* device, uint32_t family,
                                                     amdf_observation_clock_info_t* out_info) {
  const mock_config_t* config = &device->object.world->config;
  if (!out_info) return MOCK_INVALID;
  if (!device->hardware->gpu) return MOCK_UNSUPPORTED;
  if (family >= device->hardware->info.queue_family_count) return MOCK_OUT_OF_RANGE;
  if (config->gpu_clock_hz == 0) return MOCK_UNSUPPORTED;
  *out_info = (amdf_observation_clock_info_t){.frequency_hz = config->gpu_clock_hz,
                                              .counter_bit_count = (uint32_t)config->counter_bits};
  return MOCK_OK;
}

amdf_status_t mock_gpu_device_query_clock_sample(mock_device_t* device, uint32_t family,
                                                 amdf_observation_clock_sample_t* out_sample) {
  mock_world_t* world = device->object.world;
  const bool windows = world->machine->windows;
  amdf_observation_clock_sample_t sample = {0};
  if (!out_sample) return MOCK_INVALID;
  MOCK_TRY(mock_gpu_device_query_queue_clock_info(device, family, &sample.clock));
  MOCK_TRY(device->loss);
  const uint64_t lead = device->hardware->gpu->discrete ? 0 : APU_SAMPLE_LEAD;
  sample.host.before = mock_host_clock(windows);
  sample.timestamp = gpu_clock_at(world, mock_firmware_nanoseconds(world) + lead);
  sample.host.timestamp = mock_host_clock(windows);
  if (!windows) {
    sample.system.timestamp = mock_os_boot_time();
    sample.system.frequency_hz = GIGAHERTZ;
  }
  sample.host.after = mock_host_clock(windows);
  *out_sample = sample;
  return MOCK_OK;
}

amdf_status_t mock_xdna_device_query_timer_clock_info(mock_device_t* device,
                                                      amdf_observation_clock_info_t* out_info) {
  const uint64_t megahertz = device->object.world->config.timer_mhz;
  if (!out_info) return MOCK_INVALID;
  if (!device->hardware->npu || megahertz == 0) return MOCK_UNSUPPORTED;
  MOCK_TRY(device->loss);
  *out_info = (amdf_observation_clock_info_t){.frequency_hz = megahertz * MEGAHERTZ,
                                              .counter_bit_count = 64};
  return MOCK_OK;
}
