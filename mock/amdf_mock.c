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

#include "address_space.c"
#include "backing.c"
#include "bindings.c"
#include "clocks.c"
#include "coherence.c"
#include "config.c"
#include "context.c"
#include "controls.c"
#include "device.c"
#include "dispatch.c"
#include "engine/all.c"
#include "engine_host.c"
#include "events.c"
#include "executor.c"
#include "external.c"
#include "families.c"
#include "faults.c"
#include "in_use.c"
#include "instance.c"
#include "kernel_queue.c"
#include "kernel_queue_run.c"
#include "kernels.c"
#include "leaks.c"
#include "machines.c"
#include "memory.c"
#include "memory_release.c"
#include "notifications.c"
#include "objects.c"
#include "os_linux.c"
#include "pairs.c"
#include "profile_table.c"
#include "profiles.c"
#include "records.c"
#include "reservations.c"
#include "results.c"
#include "ring.c"
#include "submit.c"
#include "tables.c"
#include "text.c"
#include "trace.c"
#include "user_queue.c"
#include "views.c"
#include "world.c"
