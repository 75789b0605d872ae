// libpmemobj's heap and transactions.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "harness/pool.h"

namespace bench {

class HeapFile {
 public:
  static void create(const char* path, std::size_t bytes) { Pool::create(path, bytes); }

  explicit HeapFile(const Options& options) : pool_(options.file()) {
    // The pool's first page is protected.
    read_each_page(base() + page_bytes, std::filesystem::file_size(options.file()) - page_bytes);
  }

  // It starts as zeros.
  template <class T>
  T& root() {
    void* root = pool_.root(sizeof(T));
    pool_id_ = pmemobj_oid(root).pool_uuid_lo;
    return *static_cast<T*>(root);
  }

  void begin() { pool_.begin(); }
  static void commit() { Pool::commit(); }
  static void save(const void* address, std::size_t bytes) { Pool::save(address, bytes); }

 protected:
  // The commit's own fence completes it.
  void flush(const void* address, std::size_t bytes) { pmemobj_flush(pool_.get(), address, bytes); }

  [[nodiscard]] char* base() const { return reinterpret_cast<char*>(pool_.get()); }

  std::uint64_t allocate(std::size_t bytes) {
    const PMEMoid object = pmemobj_tx_xalloc(bytes, 0, POBJ_CLASS_ID(class_for(bytes)));
    Pool::check_pmdk(!OID_IS_NULL(object));
    return object.off;
  }

  void deallocate(std::uint64_t offset, std::size_t /*bytes*/) const {
    Pool::check_pmdk(pmemobj_tx_free({pool_id_, offset}) == 0);
  }

 private:
  // Each small size gets an allocation class that fits it exactly and has no header. 0 is the
  // default class.
  unsigned class_for(std::size_t bytes) {
    if (bytes >= classes_.size()) {
      return 0;
    }
    if (classes_[bytes] == 0) {
      pobj_alloc_class_desc description{bytes, 0, 1024, POBJ_HEADER_NONE, 0};
      Pool::check_pmdk(pmemobj_ctl_set(pool_.get(), "heap.alloc_class.new.desc", &description) ==
                       0);
      classes_[bytes] = description.class_id;
    }
    return classes_[bytes];
  }

  Pool pool_;
  std::uint64_t pool_id_ = 0;
  std::array<unsigned, 513> classes_{};
};

}  // namespace bench
