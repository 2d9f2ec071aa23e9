// The small language shared by options, faults and events.
#ifndef AMDF_MOCK_TEXT_H_
#define AMDF_MOCK_TEXT_H_

#include "../api/entries.h"

typedef struct mock_span_t {
  const char* start;
  size_t length;
} mock_span_t;

// Arguments for "%.*s", cut short so that the rest of a message survives.
#define MOCK_SPAN(span) (int)mock_min((span).length, 64), (span).start

// Takes the next item from a list separated by commas or white space. NULL is an empty list.
MOCK_INTERNAL bool mock_next_item(const char** cursor, mock_span_t* out_item);
// Cuts `span` at the first `separator`. Returns false, with an empty rest, if there is none.
MOCK_INTERNAL bool mock_span_split(mock_span_t* span, char separator, mock_span_t* out_rest);
MOCK_INTERNAL bool mock_span_is(mock_span_t span, const char* text);
MOCK_INTERNAL bool mock_parse_number(mock_span_t span, uint64_t* out_value);
// `names` ends with NULL. A failure lists them.
MOCK_INTERNAL bool mock_parse_name(mock_span_t span, const char* const* names, const char* what,
                                   uint64_t* out_index, amdf_mock_text_t* out_error);
MOCK_INTERNAL bool mock_parse_entry(mock_span_t span, mock_entry_t* out_entry,
                                    amdf_mock_text_t* out_error);
// Writes the message unless `out_error` is NULL, and returns false.
MOCK_INTERNAL bool mock_refuse(amdf_mock_text_t* out_error, const char* format, ...)
    MOCK_PRINTF(2, 3);

#endif  // AMDF_MOCK_TEXT_H_
