#pragma once

#include <rapidcheck.h>

namespace snapshot::test {

// Unlike rc::gen::inRange, it covers its range from the first case on.
template <class Number>
rc::Gen<Number> below(Number limit) {
  return rc::gen::resize(rc::kNominalSize, rc::gen::inRange<Number>(0, limit));
}

}  // namespace snapshot::test
