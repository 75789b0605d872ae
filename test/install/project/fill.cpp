// The same as fill.c, in a way that needs the C++ library to link.
#include "fill.h"

#include <algorithm>
#include <vector>

void fill(long* words, size_t count, long value) {
  const std::vector<long> values(count, value);
  std::copy(values.begin(), values.end(), words);
}
