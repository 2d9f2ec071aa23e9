// The rules that the provider checks. The engines have theirs; docs/mock.md explains both.
#ifndef AMDF_MOCK_RULES_H_
#define AMDF_MOCK_RULES_H_

#define MOCK_RULES(X)                                                 \
  X(STALE_HANDLE, "stale_handle")                                     \
  X(FOREIGN_HANDLE, "foreign_handle")                                 \
  X(WRONG_HANDLE_KIND, "wrong_handle_kind")                           \
  X(USE_AFTER_FAILED_DESTROY, "use_after_failed_destroy")             \
  X(DESTROYED_DURING_WAIT, "destroyed_during_wait")                   \
  X(MISALIGNED_ALLOCATION, "misaligned_allocation")                   \
  X(INSTANCE_BEFORE_MEMORY, "instance_destroyed_before_memory")       \
  X(DEVICE_BEFORE_MEMORY, "device_destroyed_before_memory")           \
  X(DEVICE_BEFORE_RESERVATION, "device_destroyed_before_reservation") \
  X(CONTEXT_BEFORE_MEMORY, "context_destroyed_before_memory")         \
  X(MEMORY_MAPPED, "memory_destroyed_while_mapped")                   \
  X(MEMORY_IN_USE, "memory_destroyed_in_use")                         \
  X(MEMORY_BOUND, "memory_destroyed_while_bound")                     \
  X(MEMORY_ATTACHED, "memory_destroyed_while_attached")               \
  X(MEMORY_MUST_LEAK, "memory_destroyed_after_failed_release")        \
  X(REGISTERED_PAGES_RELEASED, "registered_pages_released")           \
  X(EXPORT_CLOSED, "export_closed_before_release")                    \
  X(RESERVATION_MAPPED, "reservation_destroyed_while_mapped")         \
  X(UNBOUND_IN_USE, "unbound_in_use")                                 \
  X(CACHE_CONTROL_ON_HOLE, "cache_control_on_hole")                   \
  X(UNFLUSHED_READ, "unflushed_read")                                 \
  X(DIRTY_LINE, "dirty_line_over_device_data")                        \
  X(COMMANDS_MODIFIED, "commands_modified")                           \
  X(FOREIGN_POINT, "foreign_point")                                   \
  X(BAD_EVENT, "bad_event")                                           \
  X(EVENT_CLOSED, "event_closed_before_delivery")                     \
  X(BAD_DOORBELL, "bad_doorbell")                                     \
  X(RING_NOT_FLUSHED, "ring_not_flushed")                             \
  X(RESULT_ALREADY_ATTACHED, "result_buffer_already_attached")        \
  X(RESULT_NOT_ATTACHED, "result_buffer_not_attached")                \
  X(RESULT_NOT_CLEARED, "result_buffer_not_cleared")                  \
  X(RESULT_IN_USE, "result_buffer_in_use")                            \
  X(RESULT_OVERLAP, "result_buffer_overlaps_commands")                \
  X(RESULT_OVERFLOW, "result_buffer_overflow")                        \
  X(TIMER_WITHOUT_RESULT, "timer_without_result_buffer")

#define MOCK_RULE_ID(id, name) MOCK_RULE_##id,
typedef enum mock_rule_t { MOCK_RULES(MOCK_RULE_ID) MOCK_RULE_COUNT } mock_rule_t;

#endif  // AMDF_MOCK_RULES_H_
