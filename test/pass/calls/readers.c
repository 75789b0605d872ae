// Functions that are known only to read get no check, unless a format makes them write.
// RUN: %cc -O0 -fno-builtin %s | %check

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// CHECK-LABEL: @reads(
// CHECK-NOT: __snapshot_granules
int reads(char* text, FILE* stream) {
  printf("%s is 100%%new\n", text);
  fwrite(text, 1, strlen(text), stream);
  return (strcmp(text, "") == 0) + atoi(text) + (int)strtol(text, NULL, 10);
}

// CHECK-LABEL: @counts(
// CHECK-COUNT-2: call {{.*}}@__snapshot_escape(ptr %{{.+}}, ptr @printf,
void counts(long* length) { printf("text%ln", length); }
