// Memory files and events on Linux: sealed memfds and eventfds.
#include "features.h"
#include "os.h"

#ifdef MOCK_OS_LINUX
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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

bool mock_os_is_nonblocking_event(int file) {
  const int flags = fcntl(file, F_GETFL);
  if (flags < 0 || !(flags & O_NONBLOCK)) return false;
  char text[DESCRIPTION_CAPACITY];
  describe_file(file, text);
  // Without /proc there is no telling.
  return text[0] == '\0' || strstr(text, "[eventfd]") != NULL;
}

const char* mock_os_variable(const char* name) { return secure_getenv(name); }

#endif  // MOCK_OS_LINUX
