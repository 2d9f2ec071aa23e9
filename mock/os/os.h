// Everything the mock asks of the operating system. Failing calls return an errno, others 0.
#ifndef AMDF_MOCK_OS_H_
#define AMDF_MOCK_OS_H_

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

// `static` in the unity build, so that the library exports nothing but its entry.
#ifndef MOCK_INTERNAL
#define MOCK_INTERNAL
#endif

#define MOCK_PAGE UINT64_C(4096)
#define MOCK_FOREVER UINT64_MAX

typedef pthread_mutex_t mock_mutex_t;
typedef pthread_cond_t mock_condition_t;
typedef pthread_t mock_os_thread_t;

// Mutexes are recursive, but must be held exactly once to wait on a condition.
MOCK_INTERNAL void mock_mutex_init(mock_mutex_t* mutex);
MOCK_INTERNAL void mock_mutex_destroy(mock_mutex_t* mutex);
MOCK_INTERNAL void mock_mutex_lock(mock_mutex_t* mutex);
MOCK_INTERNAL void mock_mutex_unlock(mock_mutex_t* mutex);
// Guards process-wide state. It is not recursive, and no other lock is taken under it.
MOCK_INTERNAL void mock_process_lock(void);
MOCK_INTERNAL void mock_process_unlock(void);

MOCK_INTERNAL void mock_condition_init(mock_condition_t* condition);
MOCK_INTERNAL void mock_condition_destroy(mock_condition_t* condition);
MOCK_INTERNAL void mock_condition_wake(mock_condition_t* condition);
// `deadline` is on the clock of mock_os_now.
MOCK_INTERNAL void mock_condition_wait(mock_condition_t* condition, mock_mutex_t* mutex,
                                       uint64_t deadline);

MOCK_INTERNAL int mock_os_thread_start(mock_os_thread_t* thread, void* (*run)(void*), void* data);
MOCK_INTERNAL void mock_os_thread_join(mock_os_thread_t thread);
MOCK_INTERNAL void mock_os_yield(void);

// All in nanoseconds.
MOCK_INTERNAL uint64_t mock_os_now(void);
MOCK_INTERNAL uint64_t mock_os_raw_time(void);
MOCK_INTERNAL uint64_t mock_os_boot_time(void);

// Both return NULL on failure. Pages are zero and cost nothing until touched.
MOCK_INTERNAL uint8_t* mock_os_reserve(uint64_t length, uint64_t alignment);
MOCK_INTERNAL uint8_t* mock_os_allocate(uint64_t length, uint64_t alignment);
MOCK_INTERNAL void mock_os_free(void* pages, uint64_t length);
// Turns pages into an inaccessible hole that stays reserved.
MOCK_INTERNAL int mock_os_make_hole(void* pages, uint64_t length);
MOCK_INTERNAL bool mock_os_is_mapped(const void* pointer, uint64_t length);

// Creates a zeroed memory file whose `id` any process can read back with mock_os_inspect_file.
MOCK_INTERNAL int mock_os_create_file(const uint64_t id[2], uint64_t length, int* out_file);
MOCK_INTERNAL int mock_os_write_file(int file, uint64_t offset, const void* bytes, uint64_t length);
MOCK_INTERNAL int mock_os_inspect_file(int file, uint64_t out_id[2], uint64_t* out_length);
MOCK_INTERNAL bool mock_os_is_same_file(int file, int other);
MOCK_INTERNAL int mock_os_map_file(int file, uint64_t offset, void* at, uint64_t length,
                                   bool writable);
MOCK_INTERNAL int mock_os_duplicate(int file, int* out_file);
MOCK_INTERNAL int mock_os_close(int file);

MOCK_INTERNAL bool mock_os_is_nonblocking_event(int file);
MOCK_INTERNAL void mock_os_signal_event(int file);

// Whether the process has lowered its own locked-memory limit to zero.
MOCK_INTERNAL bool mock_os_renounced_locked_memory(void);
MOCK_INTERNAL uint64_t mock_os_process_id(void);
// An environment variable, or null in a process with more rights than its user.
MOCK_INTERNAL const char* mock_os_variable(const char* name);
// Keeps this library loaded until the process exits.
MOCK_INTERNAL void mock_os_pin_library(void);

#endif  // AMDF_MOCK_OS_H_
