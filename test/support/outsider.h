// A library that is always built without Snapshot.
#pragma once

#include <stddef.h>

struct Span {
  char* start;
  size_t length;
};

void* outsider_map(int fd, size_t length);
void outsider_fill(char* start, char byte, size_t length);

// The pointer is inside a struct, so the caller's instrumentation does not see it leave.
void outsider_fill_span(const struct Span* span, char byte);
