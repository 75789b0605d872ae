// The native half of snapshot.File: a managed file and its one mapping.
//
// All that begins or ends a transaction or a `with` block is here, because Python code can be
// interrupted by Ctrl-C between any two calls, and this cannot. The GIL guards the members.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <stdexcept>
#include <thread>
#include <utility>

#include "calls.h"

namespace snapshot::python {

using Clock = std::chrono::steady_clock;
using Identity = std::pair<dev_t, ino_t>;

class Mapping {
 public:
  // `size` is negative if the file must exist. With `replaces`, the first commit makes it `size`
  // zeros.
  Mapping(nb::handle path, std::int64_t size, bool is_shared, bool replaces) : name_(path) {
    try {
      open(size, is_shared, replaces);
    } catch (...) {
      let_go();
      throw;
    }
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  // When Python is ending, the runtime decides by the exit status whether to commit.
  ~Mapping() {
    if (Py_IsInitialized() != 0) let_go();
  }

  [[nodiscard]] bool is_closed() const { return is_closed_; }
  [[nodiscard]] const Name& name() const { return name_; }
  [[nodiscard]] Identity identity() const { return identity_; }
  [[nodiscard]] const void* address() const { return data_; }
  [[nodiscard]] bool is_in_transaction() const { return snapshot_in_transaction(data_) != 0; }
  [[nodiscard]] std::size_t size() const {
    if (is_closed_) throw nb::value_error(closed);
    return size_;
  }

  int lend(PyObject* self, Py_buffer* buffer, int flags) {
    if (is_closed_) return PyErr_SetString(PyExc_ValueError, closed), -1;
    was_lent_ = true;
    return PyBuffer_FillInfo(buffer, self, data_, static_cast<Py_ssize_t>(size_), 0, flags);
  }

  // A close waits for the threads that have a use of the file.
  class Use {
   public:
    explicit Use(Mapping& mapping) : mapping_(&mapping) {
      if (mapping.is_closing_) throw nb::value_error(closed);
      mapping.forget_parents_uses();
      ++mapping.uses_;
    }
    Use(Use&& other) noexcept
        : mapping_(std::exchange(other.mapping_, nullptr)), process_(other.process_) {}
    ~Use() {
      if (mapping_ != nullptr && !is_inherited()) --mapping_->uses_;
    }
    [[nodiscard]] bool is_inherited() const { return process_ != getpid(); }
    Mapping* operator->() const { return mapping_; }

   private:
    Mapping* mapping_;
    pid_t process_ = getpid();
  };

  std::uint64_t number() {
    const Use use(*this);
    std::uint64_t number = 0;
    call([&] { return snapshot_commit_number(data_, &number); });
    return number;
  }

  void commit(bool is_relaxed) {
    const Use use(*this);
    require_no_transaction();
    try_commit(is_relaxed).raise_if_failed(name_);
  }

  void rollback() {
    const Use use(*this);
    require_no_transaction();
    try_rollback().raise_if_failed(name_);
  }

  // The wait is cut into short ones, so that Ctrl-C can end it.
  void begin(Clock::time_point deadline) {
    using std::chrono::milliseconds;
    for (;; heed_signals()) {
      check().raise_if_failed(name_);
      const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
      const auto wait = std::clamp(left, milliseconds(0), milliseconds(50));
      const Outcome outcome = attempt([&] { return snapshot_begin(data_, wait.count()); });
      if (outcome.code != ETIMEDOUT || wait == left || left.count() <= 0) {
        outcome.raise_if_failed(name_);
        break;
      }
    }
    check();  // It notes the time. The commit will tell of a failure.
  }

  // numpy.save and its kin do not reach the runtime, so each commit has a look before it. The look
  // after it notes the file's time, for the next one to compare.
  Outcome check() const {
    return attempt([&] { return snapshot_check_file(data_); });
  }

  Outcome try_commit(bool is_relaxed) {
    return attempt([&] {
      const bool is_ok = snapshot_check_file(data_) == 0 &&
                         snapshot_commit(data_, is_relaxed ? SNAPSHOT_RELAXED : 0) == 0;
      return is_ok ? snapshot_check_file(data_) : -1;
    });
  }

  // If the last commit was shorter than the mapping, arrays must not be left past the file's end.
  Outcome try_rollback() {
    return attempt([&] {
      if (snapshot_rollback(data_) != 0) return -1;
      return replaces_ ? grow_to(size_) : 0;
    });
  }

  // A child's own snapshot_manage would make it a writer, and its parent has shared the file.
  void share() {
    if (is_closing_ || opener_ != getpid() || is_shared_) return;
    const Use use(*this);
    is_shared_ = attempt([&] { return snapshot_manage(fd_, SNAPSHOT_SHARED); }).is_ok();
  }

  void close(bool commits) {
    if (is_closed_) return;
    if (commits) require_no_transaction();
    // A generator may have been left in the middle of a transaction, and still have its use.
    const bool was_inside = is_in_transaction();
    is_closing_ = true;
    if (!was_inside) wait_for_other_threads();
    if (std::exchange(is_closed_, true)) return;

    // A child must not undo its parent's work because it leaves the parent's block, as by sys.exit.
    const bool is_bystander = !commits && !was_inside && opener_ != getpid();
    if (is_bystander) return;
    Outcome outcome = commits ? try_commit(false) : Outcome();
    const bool is_whole = commits && outcome.is_ok();
    if (!is_whole) drop_changes();
    const Outcome detached = attempt([&] { return detach(is_whole); });
    const Outcome ended = attempt([&] { return snapshot_close(std::exchange(fd_, -1)); });
    if (detached.is_ok()) leave_open_files();
    if (!commits) return;  // The exception that is on its way tells more.
    for (const Outcome& each : {outcome, detached, ended}) each.raise_if_failed(name_);
  }

 private:
  static constexpr const char* closed = "the file is closed";

  template <class Call>
  void call(Call call) const {
    attempt(call).raise_if_failed(name_);
  }

  void open(std::int64_t size, bool is_shared, bool replaces) {
    const int flags = O_RDWR | O_CLOEXEC | (size >= 0 ? O_CREAT : 0);
    call([&] { return fd_ = snapshot_open(name_.as_given.c_str(), flags, DEFFILEMODE); });
    struct stat info{};
    call([&] { return fstat(fd_, &info); });
    identity_ = {info.st_dev, info.st_ino};
    // Two mappings of a private working copy may get one address, and closing one would end both.
    is_shared_ = is_shared || open_files().contains(identity_);
    entry_ = open_files().insert(identity_);
    call([&] { return snapshot_manage(fd_, SNAPSHOT_PAGES | (is_shared_ ? SNAPSHOT_SHARED : 0)); });
    std::uint64_t length = 0;
    call([&] { return snapshot_get_length(fd_, &length); });
    replaces_ = replaces;
    size_ = replaces ? size : std::max<std::int64_t>(size, length);
    call([&] { return map(data_, mapped_size()); });

    if (replaces) {
      finish_opening([&] { return snapshot_set_length(fd_, 0) != 0 ? -1 : grow_to(size_); });
    } else if (size_ > length) {
      // In a transaction, or two processes that ask for different sizes could shorten the file.
      begin(Clock::time_point::max());
      finish_opening([&] { return grow_to(size_) != 0 ? -1 : snapshot_commit(data_, 0); });
    }
    check().raise_if_failed(name_);
  }

  template <class Call>
  void finish_opening(Call call) {
    const Outcome outcome = attempt(call);
    if (!outcome.is_ok()) drop_changes();
    outcome.raise_if_failed(name_);
  }

  // Even an empty file needs an address, by which the C API knows it.
  [[nodiscard]] std::size_t mapped_size() const { return std::max<std::size_t>(size_, 1); }

  int map(void*& data, std::size_t size) const {
    void* found = snapshot_map(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd_, 0);
    if (found == MAP_FAILED) return -1;
    data = found;
    return 0;
  }

  [[nodiscard]] int grow_to(std::uint64_t size) const {
    std::uint64_t length = 0;
    if (snapshot_get_length(fd_, &length) != 0) return -1;
    return length < size ? snapshot_set_length(fd_, size) : 0;
  }

  // Where a rollback cannot do that, the file is of no more use to this process, and no end of it
  // may commit.
  void drop_changes() {
    attempt([&] {
      const bool is_ok = snapshot_rollback(data_) == 0 && snapshot_check_file(data_) == 0;
      return is_ok ? 0 : snapshot_manage(fd_, SNAPSHOT_DISCARD);
    });
  }

  // Takes the mapping away from the file. numpy keeps no count of its arrays, only a reference to
  // their base, so memory that was ever lent stays until this object goes: as a private mapping
  // with the same bytes, and zeros past the file's end.
  int detach(bool keeps_stores) {
    if (!was_lent_) return snapshot_unmap(std::exchange(data_, nullptr), mapped_size());
    constexpr int rights = PROT_READ | PROT_WRITE;
    constexpr int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    std::uint64_t length = 0;
    struct stat info{};  // An outsider may have cut the file.
    if (snapshot_get_length(fd_, &length) != 0 || fstat(fd_, &info) != 0) return -1;
    if (!keeps_stores) length = std::min<std::uint64_t>(length, info.st_size);
    const std::size_t page = getpagesize();
    const std::size_t head = std::min((length + page - 1) / page * page, mapped_size());
    char* const start = static_cast<char*>(data_);
    const auto replace = [&](std::size_t from, std::size_t to, int kind, int fd) {
      return from == to || snapshot_map(start + from, to - from, rights, kind, fd, 0) != MAP_FAILED;
    };
    if (!replace(head, mapped_size(), flags | MAP_ANONYMOUS, -1) || !replace(0, head, flags, fd_)) {
      return -1;
    }
    if (keeps_stores) return 0;
    // Another thread may have stored since the rollback, and the close would commit that.
    void* page_of_file = nullptr;
    if (map(page_of_file, 1) != 0) return snapshot_manage(fd_, SNAPSHOT_DISCARD);
    if (snapshot_rollback(page_of_file) != 0) snapshot_manage(fd_, SNAPSHOT_DISCARD);
    return snapshot_unmap(page_of_file, 1);
  }

  // If the file is still open, this ends it as munmap and close do, and the runtime tells of a
  // failure.
  void let_go() {
    attempt([&] {
      if (data_ != nullptr) snapshot_unmap(data_, mapped_size());
      return fd_ >= 0 ? snapshot_close(fd_) : 0;
    });
    leave_open_files();
  }

  static std::multiset<Identity>& open_files() {
    static auto& files = *new std::multiset<Identity>;
    return files;
  }

  void leave_open_files() {
    if (entry_) open_files().erase(*std::exchange(entry_, std::nullopt));
  }

  void require_no_transaction() const {
    if (is_in_transaction()) {
      throw std::runtime_error(
          "this thread is in a transaction of the file; leave its block to commit, or raise an "
          "exception to roll back");
    }
  }

  void forget_parents_uses() {
    if (std::exchange(counter_, getpid()) != getpid()) uses_ = 0;
  }

  void wait_for_other_threads() {
    for (forget_parents_uses(); uses_ != 0; heed_signals()) {
      const nb::gil_scoped_release others_may_run;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  Name name_;
  int fd_ = -1;
  void* data_ = nullptr;
  std::size_t size_ = 0;
  Identity identity_;
  std::optional<std::multiset<Identity>::iterator> entry_;
  pid_t opener_ = getpid();
  pid_t counter_ = getpid();  // The process whose uses are counted.
  unsigned uses_ = 0;
  bool replaces_ = false;
  bool is_shared_ = false;
  bool was_lent_ = false;
  bool is_closing_ = false;
  bool is_closed_ = false;
};

}  // namespace snapshot::python
