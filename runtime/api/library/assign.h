// A store with its mark, for the runtime's own writes to a program's objects.
#pragma once

#include <type_traits>

#include "abi/abi.h"

namespace snapshot::library {

template <class Field>
void assign(Field& field, std::type_identity_t<Field> value) {
  field = value;
  abi::mark(&field, sizeof(Field));  // NOLINT(bugprone-sizeof-expression): a link is a pointer.
}

}  // namespace snapshot::library
