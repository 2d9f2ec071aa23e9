// The core of libamdf's ABI 10. Include gpu.h or xdna.h for an engine's extension.
//
// These are the amdf project's own declarations of that ABI, not AMD's headers.

#ifndef AMDF_AMDF_H_
#define AMDF_AMDF_H_

#include "amdf/api.h"
#include "amdf/base.h"
#include "amdf/memory.h"
#include "amdf/memory_reservation.h"
#include "amdf/native_event.h"
#include "amdf/queue.h"

#endif  // AMDF_AMDF_H_
