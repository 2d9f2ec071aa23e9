#include "text.h"

#include <stdarg.h>
#include <stdio.h>

#define ITEM_SEPARATORS ", \t\r\n"

const char* mock_entry_name(uint32_t entry) {
#define ENTRY_NAME(table, slot, ...) #table "." #slot,
  static const char* const names[] = {MOCK_ALL_ENTRIES(ENTRY_NAME)};
  return entry < MOCK_ENTRY_COUNT ? names[entry] : NULL;
}

bool mock_next_item(const char** cursor, mock_span_t* out_item) {
  if (!*cursor) return false;
  out_item->start = *cursor + strspn(*cursor, ITEM_SEPARATORS);
  out_item->length = strcspn(out_item->start, ITEM_SEPARATORS);
  *cursor = out_item->start + out_item->length;
  return out_item->length != 0;
}

bool mock_span_split(mock_span_t* span, char separator, mock_span_t* out_rest) {
  const char* end = span->start + span->length;
  const char* found = memchr(span->start, separator, span->length);
  *out_rest = found ? (mock_span_t){found + 1, (size_t)(end - found - 1)} : (mock_span_t){end, 0};
  if (found) span->length = (size_t)(found - span->start);
  return found != NULL;
}

bool mock_span_is(mock_span_t span, const char* text) {
  return strlen(text) == span.length && memcmp(span.start, text, span.length) == 0;
}

static unsigned digit_value(char digit) {
  if (digit >= '0' && digit <= '9') return (unsigned)(digit - '0');
  if (digit >= 'a' && digit <= 'f') return (unsigned)(digit - 'a' + 10);
  if (digit >= 'A' && digit <= 'F') return (unsigned)(digit - 'A' + 10);
  return 16;
}

bool mock_parse_number(mock_span_t span, uint64_t* out_value) {
  if (span.length == 0) return false;
  const char suffix = span.start[span.length - 1];
  const unsigned shift = suffix == 'K' ? 10 : suffix == 'M' ? 20 : suffix == 'G' ? 30 : 0;
  const size_t end = span.length - (shift != 0);
  const bool hexadecimal = end > 2 && memcmp(span.start, "0x", 2) == 0;
  const unsigned radix = hexadecimal ? 16 : 10;
  uint64_t value = 0;
  for (size_t i = hexadecimal ? 2 : 0; i < end; ++i) {
    const unsigned digit = digit_value(span.start[i]);
    if (digit >= radix || value > (UINT64_MAX - digit) / radix) return false;
    value = value * radix + digit;
  }
  if (end == 0 || value > UINT64_MAX >> shift) return false;
  *out_value = value << shift;
  return true;
}

bool mock_parse_name(mock_span_t span, const char* const* names, const char* what,
                     uint64_t* out_index, amdf_mock_text_t* out_error) {
  char known[AMDF_MOCK_TEXT_CAPACITY] = "";
  for (size_t i = 0; names[i]; ++i) {
    if (mock_span_is(span, names[i])) {
      *out_index = i;
      return true;
    }
    const size_t used = strlen(known);
    snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", names[i]);
  }
  return mock_refuse(out_error, "unknown %s '%.*s'; expected one of %s", what, MOCK_SPAN(span),
                     known);
}

bool mock_parse_entry(mock_span_t span, mock_entry_t* out_entry, amdf_mock_text_t* out_error) {
  for (uint32_t entry = 0; entry < MOCK_ENTRY_COUNT; ++entry) {
    if (mock_span_is(span, mock_entry_name(entry))) {
      *out_entry = (mock_entry_t)entry;
      return true;
    }
  }
  return mock_refuse(out_error, "unknown entry '%.*s'; expected a name like core.memory_create",
                     MOCK_SPAN(span));
}

bool mock_refuse(amdf_mock_text_t* out_error, const char* format, ...) {
  if (!out_error) return false;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(out_error->text, sizeof out_error->text, format, arguments);
  va_end(arguments);
  // Messages quote the client's text and may reach a terminal.
  for (char* letter = out_error->text; *letter; ++letter) {
    if ((unsigned char)*letter < ' ' || (unsigned char)*letter > '~') *letter = '?';
  }
  return false;
}
