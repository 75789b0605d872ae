// A libpmemobj pool and its transactions.
#pragma once

#include <libpmemobj.h>

#include <cstddef>

#include "harness/harness.h"

namespace bench {

class Pool {
 public:
  // The pool's own lanes and heap headers come on top of `bytes`. It maps only whole pages.
  static std::size_t file_bytes(std::size_t bytes) {
    return bytes / page_bytes * page_bytes + 2 * PMEMOBJ_MIN_POOL;
  }

  static void create(const char* path, std::size_t bytes) {
    PMEMobjpool* pool = pmemobj_create(path, nullptr, file_bytes(bytes), 0600);
    check_pmdk(pool != nullptr);
    pmemobj_close(pool);
  }

  explicit Pool(const char* path) : pool_(pmemobj_open(path, nullptr)) {
    check_pmdk(pool_ != nullptr);
  }
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { pmemobj_close(pool_); }

  [[nodiscard]] PMEMobjpool* get() const { return pool_; }

  [[nodiscard]] void* root(std::size_t bytes) const {
    void* root = pmemobj_direct(pmemobj_root(pool_, bytes));
    check_pmdk(root != nullptr);
    return root;
  }

  // The function API spares the setjmp of TX_BEGIN.
  void begin() const { check_pmdk(pmemobj_tx_begin(pool_, nullptr, TX_PARAM_NONE) == 0); }
  static void save(const void* address, std::size_t bytes) {
    check_pmdk(pmemobj_tx_add_range_direct(address, bytes) == 0);
  }
  static void commit() {
    pmemobj_tx_commit();
    check_pmdk(pmemobj_tx_end() == 0);
  }

  static void check_pmdk(bool succeeded) {
    if (!succeeded) [[unlikely]] {
      fail(pmemobj_errormsg());
    }
  }

 private:
  PMEMobjpool* pool_;
};

}  // namespace bench
