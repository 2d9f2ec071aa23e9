// The whole mock provider as one translation unit, in which everything but its entry is static.
//
//   cc -std=c11 -O2 -shared -fPIC -pthread -Iinclude mock/amdf_mock.c -o libamdf.so
//
// -DAMDF_MOCK_ABI=N builds against the headers of ABI N, and -DAMDF_MOCK_ENTRY=NAME renames
// amdf_query_api.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#define MOCK_INTERNAL static

#include "api/controls.c"
#include "api/entry_points.c"
#include "api/tables.c"
#include "engine/all.c"
#include "machine/clocks.c"
#include "machine/device.c"
#include "machine/families.c"
#include "machine/instance.c"
#include "machine/machines.c"
#include "memory/address_space.c"
#include "memory/backing.c"
#include "memory/bindings.c"
#include "memory/coherence.c"
#include "memory/external.c"
#include "memory/in_use.c"
#include "memory/memory.c"
#include "memory/pairs.c"
#include "memory/profile_table.c"
#include "memory/profiles.c"
#include "memory/release.c"
#include "memory/reservations.c"
#include "memory/views.c"
#include "npu/context.c"
#include "npu/firmware_trace.c"
#include "npu/results.c"
#include "os/linux.c"
#include "queue/engine_host.c"
#include "queue/executor.c"
#include "queue/kernel_queue.c"
#include "queue/kernel_queue_run.c"
#include "queue/notifications.c"
#include "queue/ring.c"
#include "queue/stand_ins.c"
#include "queue/submit.c"
#include "queue/user_queue.c"
#include "world/config.c"
#include "world/faults.c"
#include "world/leaks.c"
#include "world/objects.c"
#include "world/report.c"
#include "world/scripted_events.c"
#include "world/text.c"
#include "world/world.c"
