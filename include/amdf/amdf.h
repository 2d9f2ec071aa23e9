#pragma once
#include <stdint.h>
#include "amdf/api.h"
#include "amdf/base.h"
#include "amdf/memory.h"
#include "amdf/memory_reservation.h"
#include "amdf/native_event.h"
#include "amdf/queue.h"
