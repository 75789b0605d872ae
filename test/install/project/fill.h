#ifndef FILL_H
#define FILL_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

__attribute__((visibility("default"))) void fill(long* words, size_t count, long value);

#ifdef __cplusplus
}
#endif

#endif
