// Memory files and events with nothing but POSIX, which is what macOS runs.
#include "features.h"
#include "os.h"

#ifdef MOCK_OS_PORTABLE
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// A memory file is a temporary file with no name. This follows its last page.
typedef struct file_trailer_t {
  char marker[8];
  uint64_t id[2];
  uint64_t length;
} file_trailer_t;

static const char trailer_marker[8] = {'a', 'm', 'd', 'f', 'm', 'o', 'c', 'k'};

static int open_nameless_file(int* out_file) {
  const char* folder = mock_os_variable("TMPDIR");
  char path[1024];
  const int needed =
      snprintf(path, sizeof path, "%s/amdf-mock-XXXXXX", folder && *folder ? folder : "/tmp");
  if (needed < 0 || (size_t)needed >= sizeof path) return ENAMETOOLONG;
  const int file = mkstemp(path);
  if (file < 0) return errno;
  unlink(path);
  fcntl(file, F_SETFD, FD_CLOEXEC);
  *out_file = file;
  return 0;
}

int mock_os_create_file(const uint64_t id[2], uint64_t length, int* out_file) {
  const uint64_t page = mock_os_page_size();
  file_trailer_t trailer = {.id = {id[0], id[1]}, .length = length};
  memcpy(trailer.marker, trailer_marker, sizeof trailer_marker);
  int file = -1;
  int error = open_nameless_file(&file);
  if (error) return error;
  // The pages before it are a hole, which reads as zeros.
  error = mock_os_write_file(file, (length + page - 1) / page * page, &trailer, sizeof trailer);
  if (error) {
    close(file);
    return error;
  }
  *out_file = file;
  return 0;
}

// No file can be sealed against shortening here, so only the mock's own are accepted.
int mock_os_inspect_file(int file, uint64_t out_id[2], uint64_t* out_length) {
  struct stat facts;
  file_trailer_t trailer;
  if (fstat(file, &facts)) return errno;
  const off_t place = facts.st_size - (off_t)sizeof trailer;
  if (place < 0 || pread(file, &trailer, sizeof trailer, place) != (ssize_t)sizeof trailer ||
      memcmp(trailer.marker, trailer_marker, sizeof trailer_marker) ||
      trailer.length > (uint64_t)place) {
    return EINVAL;
  }
  memcpy(out_id, trailer.id, sizeof trailer.id);
  *out_length = trailer.length;
  return 0;
}

// With no eventfd, the writing end of a pipe or a socket serves as one.
bool mock_os_is_nonblocking_event(int file) {
  struct stat facts;
  const int flags = fcntl(file, F_GETFL);
  if (flags < 0 || !(flags & O_NONBLOCK) || (flags & O_ACCMODE) == O_RDONLY) return false;
  return fstat(file, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISCHR(facts.st_mode);
}

const char* mock_os_variable(const char* name) {
  return getuid() == geteuid() && getgid() == getegid() ? getenv(name) : NULL;
}

#endif  // MOCK_OS_PORTABLE
