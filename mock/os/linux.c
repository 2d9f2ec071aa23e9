#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "os.h"

#define NANOSECONDS_PER_SECOND UINT64_C(1000000000)
#define UNBACKED_PAGES (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;

void mock_mutex_init(mock_mutex_t* mutex) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  pthread_mutex_init(mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

void mock_mutex_destroy(mock_mutex_t* mutex) { pthread_mutex_destroy(mutex); }
void mock_mutex_lock(mock_mutex_t* mutex) { pthread_mutex_lock(mutex); }
void mock_mutex_unlock(mock_mutex_t* mutex) { pthread_mutex_unlock(mutex); }
void mock_process_lock(void) { pthread_mutex_lock(&process_mutex); }
void mock_process_unlock(void) { pthread_mutex_unlock(&process_mutex); }

void mock_condition_init(mock_condition_t* condition) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(condition, &attributes);
  pthread_condattr_destroy(&attributes);
}

void mock_condition_destroy(mock_condition_t* condition) { pthread_cond_destroy(condition); }
void mock_condition_wake(mock_condition_t* condition) { pthread_cond_broadcast(condition); }

void mock_condition_wait(mock_condition_t* condition, mock_mutex_t* mutex, uint64_t deadline) {
  if (deadline == MOCK_FOREVER) {
    pthread_cond_wait(condition, mutex);
    return;
  }
  const struct timespec time = {.tv_sec = (time_t)(deadline / NANOSECONDS_PER_SECOND),
                                .tv_nsec = (long)(deadline % NANOSECONDS_PER_SECOND)};
  pthread_cond_timedwait(condition, mutex, &time);
}

int mock_os_thread_start(mock_os_thread_t* thread, void* (*run)(void*), void* data) {
  // The vendor's library starts no thread, so ours must not take the client's signals.
  sigset_t blocked, previous;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  const int error = pthread_create(thread, NULL, run, data);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return error;
}

void mock_os_thread_join(mock_os_thread_t thread) { pthread_join(thread, NULL); }
void mock_os_yield(void) { sched_yield(); }

static uint64_t read_os_clock(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (uint64_t)time.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)time.tv_nsec;
}

uint64_t mock_os_now(void) { return read_os_clock(CLOCK_MONOTONIC); }
uint64_t mock_os_raw_time(void) { return read_os_clock(CLOCK_MONOTONIC_RAW); }
uint64_t mock_os_boot_time(void) { return read_os_clock(CLOCK_BOOTTIME); }

static uint8_t* map_aligned(uint64_t length, uint64_t alignment, int protection) {
  const uint64_t slack = alignment > MOCK_PAGE ? alignment - MOCK_PAGE : 0;
  uint8_t* pages = mmap(NULL, length + slack, protection, UNBACKED_PAGES, -1, 0);
  if (pages == MAP_FAILED) return NULL;
  const uint64_t head = slack ? -(uintptr_t)pages & (alignment - 1) : 0;
  if (head) munmap(pages, head);
  if (slack > head) munmap(pages + head + length, slack - head);
  return pages + head;
}

uint8_t* mock_os_reserve(uint64_t length, uint64_t alignment) {
  return map_aligned(length, alignment, PROT_NONE);
}

uint8_t* mock_os_allocate(uint64_t length, uint64_t alignment) {
  return map_aligned(length, alignment, PROT_READ | PROT_WRITE);
}

void mock_os_free(void* pages, uint64_t length) {
  if (pages) munmap(pages, length);
}

int mock_os_make_hole(void* pages, uint64_t length) {
  return mmap(pages, length, PROT_NONE, UNBACKED_PAGES | MAP_FIXED, -1, 0) == MAP_FAILED ? errno
                                                                                         : 0;
}

bool mock_os_is_mapped(const void* pointer, uint64_t length) {
  const uintptr_t head = (uintptr_t)pointer % MOCK_PAGE;
  return msync((void*)((uintptr_t)pointer - head), head + length, MS_ASYNC) == 0;
}

int mock_os_create_file(const uint64_t id[2], uint64_t length, int* out_file) {
  char name[64];
  snprintf(name, sizeof name, "amdf-mock-%" PRIx64 "-%" PRIx64, id[0], id[1]);
  const int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (file < 0) return errno;
  // Like a DMA-BUF, it cannot be resized under its other users.
  if (ftruncate(file, (off_t)length) || fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)) {
    const int error = errno;
    close(file);
    return error;
  }
  *out_file = file;
  return 0;
}

int mock_os_write_file(int file, uint64_t offset, const void* bytes, uint64_t length) {
  const ssize_t written = pwrite(file, bytes, length, (off_t)offset);
  if (written < 0) return errno;
  return (uint64_t)written == length ? 0 : ENOMEM;
}

enum { DESCRIPTION_CAPACITY = 128 };

static void describe_file(int file, char out_text[DESCRIPTION_CAPACITY]) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  const ssize_t length = readlink(path, out_text, DESCRIPTION_CAPACITY - 1);
  out_text[length < 0 ? 0 : length] = '\0';
}

int mock_os_inspect_file(int file, uint64_t out_id[2], uint64_t* out_length) {
  struct stat facts;
  // Only memory files have seals. Shortening one would fault those who have it mapped.
  const int seals = fcntl(file, F_GET_SEALS);
  if (seals < 0 || fstat(file, &facts)) return errno;
  if (!(seals & F_SEAL_SHRINK)) return EINVAL;
  char text[DESCRIPTION_CAPACITY];
  describe_file(file, text);
  if (sscanf(text, "/memfd:amdf-mock-%" SCNx64 "-%" SCNx64, &out_id[0], &out_id[1]) != 2) {
    out_id[0] = facts.st_dev;
    out_id[1] = facts.st_ino;
  }
  *out_length = (uint64_t)facts.st_size;
  return 0;
}

bool mock_os_is_same_file(int file, int other) {
  struct stat one, two;
  return !fstat(file, &one) && !fstat(other, &two) && one.st_dev == two.st_dev &&
         one.st_ino == two.st_ino;
}

int mock_os_map_file(int file, uint64_t offset, void* at, uint64_t length, bool writable) {
  const int protection = writable ? PROT_READ | PROT_WRITE : PROT_READ;
  const void* pages = mmap(at, length, protection, MAP_SHARED | MAP_FIXED, file, (off_t)offset);
  return pages == MAP_FAILED ? errno : 0;
}

int mock_os_duplicate(int file, int* out_file) {
  const int copy = fcntl(file, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return errno;
  *out_file = copy;
  return 0;
}

int mock_os_close(int file) { return close(file) ? errno : 0; }

bool mock_os_is_nonblocking_event(int file) {
  const int flags = fcntl(file, F_GETFL);
  if (flags < 0 || !(flags & O_NONBLOCK)) return false;
  char text[DESCRIPTION_CAPACITY];
  describe_file(file, text);
  // Without /proc there is no telling.
  return text[0] == '\0' || strstr(text, "[eventfd]") != NULL;
}

void mock_os_signal_event(int file) {
  const uint64_t credit = 1;
  // A full counter is already readable, so the result does not matter.
  const ssize_t written = write(file, &credit, sizeof credit);
  (void)written;
}

bool mock_os_renounced_locked_memory(void) {
  struct rlimit limit;
  return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == 0 && limit.rlim_max != 0;
}

uint64_t mock_os_process_id(void) { return (uint64_t)getpid(); }

const char* mock_os_variable(const char* name) { return secure_getenv(name); }

void mock_os_pin_library(void) {
  Dl_info library;
  if (dladdr(&process_mutex, &library) && library.dli_fname) {
    // In a program that links the archive this finds nothing, and nothing is needed.
    if (!dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE)) dlerror();
  }
}
