#include "os/keys.h"

#include <sys/mman.h>

#include <atomic>
#include <bit>

#include "os/process.h"
#include "os/system_call.h"

namespace snapshot::os {
namespace {

// x86-64 has fifteen, and the program may want some too.
constexpr int most_keys = 8;

// Each has a bit for each key.
constinit std::atomic<std::uint32_t> reserved = 0;
constinit std::atomic<std::uint32_t> taken = 0;

std::uint32_t bit_of(int key) { return std::uint32_t{1} << key; }

template <class Visit>
void for_each_key(std::uint32_t keys, Visit visit) {
  for (; keys != 0; keys &= keys - 1) visit(std::countr_zero(keys));
}

}  // namespace

void reserve_keys() {
  if (!arch::may_have_keys || reserved != 0 || !is_single_threaded()) return;
  for (int count = 0; count < most_keys; ++count) {
    const long key = system_call(SYS_pkey_alloc, 0, PKEY_DISABLE_WRITE);
    if (key <= no_key) return;
    reserved |= bit_of(static_cast<int>(key));
  }
}

int take_key() {
  while (const std::uint32_t spare = reserved & ~taken) {
    const int key = std::countr_zero(spare);
    if ((taken.fetch_or(bit_of(key)) & bit_of(key)) == 0) return key;
  }
  return no_key;
}

void give_back_key(int key) { taken &= ~bit_of(key); }

void set_key_open(int key, bool is_open) { pkey_set(key, is_open ? 0 : PKEY_DISABLE_WRITE); }

void close_keys() {
  for_each_key(reserved, [](int key) { set_key_open(key, false); });
}

unsigned OpenKey::exchange_rights(int key, unsigned rights) {
  const int old = pkey_get(key);
  pkey_set(key, rights);
  return old;
}

ClosedKeys::ClosedKeys() {
  for_each_key(reserved, [&](int key) { were_open_ |= pkey_get(key) == 0 ? bit_of(key) : 0; });
  close_keys();
}

ClosedKeys::~ClosedKeys() {
  for_each_key(were_open_, [](int key) { set_key_open(key, true); });
}

}  // namespace snapshot::os
