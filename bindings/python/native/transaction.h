// The context manager that File.transaction gives.
#pragma once

#include <optional>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "mapping.h"

namespace snapshot::python {

class Transaction {
 public:
  // `timeout` is in seconds.
  Transaction(nb::handle file, std::optional<double> timeout, bool is_relaxed)
      : file_(nb::borrow(file)), timeout_(timeout), is_relaxed_(is_relaxed) {
    if (timeout && !(*timeout >= 0)) throw nb::value_error("the timeout must not be negative");
  }
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() {
    if (Py_IsInitialized() != 0) abandon();
  }

  void enter() {
    if (!uses_.empty()) throw std::runtime_error("this transaction has begun already");
    const Clock::time_point deadline = find_deadline();
    uses_.emplace_back(nb::cast<Mapping&>(file_));
    thread_ = std::this_thread::get_id();
    try {
      uses_.back()->begin(deadline);
    } catch (...) {
      uses_.clear();
      throw;
    }
  }

  void exit(bool has_failed) {
    if (uses_.empty()) throw std::runtime_error("this transaction has not begun");
    // The transaction of a child's parent is not the child's to end.
    if (uses_.front().is_inherited()) return uses_.clear();
    if (thread_ != std::this_thread::get_id()) {
      throw std::runtime_error("a transaction must end in the thread that began it");
    }
    try {
      if (!has_failed) commit();
    } catch (...) {
      abandon();
      throw;
    }
    abandon();
  }

 private:
  [[nodiscard]] Clock::time_point find_deadline() const {
    constexpr double ages = 1e9;
    if (!timeout_ || *timeout_ > ages) return Clock::time_point::max();
    return Clock::now() +
           std::chrono::ceil<Clock::duration>(std::chrono::duration<double>(*timeout_));
  }

  void commit() {
    heed_signals();  // Python may not have seen a Ctrl-C that came during the block's last line.
    const Mapping::Use& file = uses_.front();
    if (!file->is_in_transaction()) throw nb::value_error("the file was closed in the transaction");
    file->try_commit(is_relaxed_).raise_if_failed(file->name());
  }

  // If a rollback fails, the runtime says so and refuses all later commits.
  void abandon() {
    for (const Mapping::Use& file : std::exchange(uses_, {})) {
      if (file->is_in_transaction()) file->try_rollback();
    }
  }

  nb::object file_;
  std::optional<double> timeout_;
  bool is_relaxed_;
  std::vector<Mapping::Use> uses_;
  std::thread::id thread_;
};

}  // namespace snapshot::python
