// Which ABI the headers are of, and which of the declarations after ABI 14 they have.
//
// The preprocessor sees neither a type nor a field, and the version macros contain casts that #if
// cannot read. The amdf build script reads the headers and defines all of these. The defaults suit
// the headers of tools/abi/headers-for.
#ifndef AMDF_MOCK_DECLARATIONS_H_
#define AMDF_MOCK_DECLARATIONS_H_

#include "amdf/gpu.h"
#include "amdf/xdna.h"

#ifndef AMDF_MOCK_ABI
#define AMDF_MOCK_ABI 10
#endif
_Static_assert(AMDF_MOCK_ABI == AMDF_ABI_VERSION_LATEST, "set AMDF_MOCK_ABI to the headers' ABI");

#ifndef AMDF_MOCK_HAS_HOST_PROPERTIES
#define AMDF_MOCK_HAS_HOST_PROPERTIES (AMDF_MOCK_ABI >= 15)
#endif
#ifndef AMDF_MOCK_HAS_SCOPE_CAPACITY
#define AMDF_MOCK_HAS_SCOPE_CAPACITY (AMDF_MOCK_ABI >= 17)
#endif
#ifndef AMDF_MOCK_HAS_PCI_ADDRESS
#define AMDF_MOCK_HAS_PCI_ADDRESS (AMDF_MOCK_ABI >= 17)
#endif
#ifndef AMDF_MOCK_HAS_PROGRAM_SITES
#define AMDF_MOCK_HAS_PROGRAM_SITES (AMDF_MOCK_ABI >= 17)
#endif
#ifndef AMDF_MOCK_HAS_PREVIOUS_MEMORY
#define AMDF_MOCK_HAS_PREVIOUS_MEMORY (AMDF_MOCK_ABI >= 18)
#endif
#ifndef AMDF_MOCK_HAS_RESERVATION_FLAGS
#define AMDF_MOCK_HAS_RESERVATION_FLAGS (AMDF_MOCK_ABI >= 18)
#endif
#ifndef AMDF_MOCK_HAS_DEVICE_PLACEMENT
#define AMDF_MOCK_HAS_DEVICE_PLACEMENT (AMDF_MOCK_ABI >= 19)
#endif
#ifndef AMDF_MOCK_HAS_UNIQUE_ID
#define AMDF_MOCK_HAS_UNIQUE_ID (AMDF_MOCK_ABI >= 19)
#endif
#ifndef AMDF_MOCK_HAS_QUEUE_STOP
#define AMDF_MOCK_HAS_QUEUE_STOP (AMDF_MOCK_ABI >= 19)
#endif

#ifndef AMDF_MOCK_HAS_LOAD_PDI
#ifdef AMDF_STRUCTURE_TYPE_XDNA_KERNEL_QUEUE_INSTRUCTION_REQUIREMENTS
#define AMDF_MOCK_HAS_LOAD_PDI 1
#else
#define AMDF_MOCK_HAS_LOAD_PDI 0
#endif
#endif

#if !defined(AMDF_MOCK_HAS_ROCJITSU) && defined(__has_include)
#if __has_include("amdf/rocjitsu.h")
#define AMDF_MOCK_HAS_ROCJITSU 1
#endif
#endif
#ifndef AMDF_MOCK_HAS_ROCJITSU
#define AMDF_MOCK_HAS_ROCJITSU 0
#endif
#if AMDF_MOCK_HAS_ROCJITSU
#include "amdf/rocjitsu.h"
#endif

// How the host caches a mapping is one value in the first shape of memory.h, and a set of
// guarantees in the second. In both, 0 promises nothing.
#if AMDF_MOCK_HAS_HOST_PROPERTIES
#define MOCK_VIEW_CACHING properties
#define MOCK_REGISTERED_CACHING registered_host_properties
#define MOCK_READ_CACHED ((uint32_t)AMDF_HOST_MEMORY_PROPERTY_READ_CACHED)
#define MOCK_WRITE_BACK (MOCK_READ_CACHED | AMDF_HOST_MEMORY_PROPERTY_WRITE_BACK)
#define MOCK_WRITE_COMBINED \
  ((uint32_t)AMDF_HOST_MEMORY_PROPERTY_READ_UNCACHED | AMDF_HOST_MEMORY_PROPERTY_WRITE_COMBINED)
#else
#define MOCK_VIEW_CACHING cacheability
#define MOCK_REGISTERED_CACHING registered_host_cacheability
#define MOCK_READ_CACHED ((uint32_t)AMDF_HOST_CACHEABILITY_UNKNOWN)
#define MOCK_WRITE_BACK ((uint32_t)AMDF_HOST_CACHEABILITY_WRITE_BACK)
#define MOCK_WRITE_COMBINED ((uint32_t)AMDF_HOST_CACHEABILITY_WRITE_COMBINED)
#endif

#endif  // AMDF_MOCK_DECLARATIONS_H_
