// The native half of snapshot.View.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "calls.h"

namespace snapshot::python {

// A view of the C API's. Arrays refer to this, so its bytes stay for as long as any of them does.
class Pin {
 public:
  Pin(const Name& name, bool is_writable) : is_writable_(is_writable) {
    attempt([&] {
      view_ = snapshot_view_open(name.resolved.c_str());
      return view_ != nullptr ? 0 : -1;
    }).raise_if_failed(name);
    // A view is a private mapping, so stores to it go nowhere.
    const Outcome outcome = attempt_with_gil(
        [&] { return is_writable ? mprotect(data(), size(), PROT_READ | PROT_WRITE) : 0; });
    if (!outcome.is_ok()) close();
    outcome.raise_if_failed(name);
  }
  Pin(Pin&& other) noexcept
      : view_(std::exchange(other.view_, nullptr)), is_writable_(other.is_writable_) {}
  ~Pin() { close(); }

  [[nodiscard]] snapshot_view* view() const { return view_; }
  [[nodiscard]] bool is_inherited() const { return process_ != getpid(); }
  [[nodiscard]] std::size_t size() const {
    std::size_t size = 0;
    snapshot_view_data(view_, &size);
    return size;
  }

  int lend(PyObject* self, Py_buffer* buffer, int flags) const {
    return PyBuffer_FillInfo(buffer, self, data(), static_cast<Py_ssize_t>(size()),
                             is_writable_ ? 0 : 1, flags);
  }

  // A child leaves its parent's pin alone.
  Outcome close() {
    snapshot_view* view = std::exchange(view_, nullptr);
    if (view == nullptr || is_inherited()) return {};
    return attempt([&] { return snapshot_view_close(view); });
  }

 private:
  [[nodiscard]] void* data() const { return const_cast<void*>(snapshot_view_data(view_, nullptr)); }

  snapshot_view* view_ = nullptr;
  bool is_writable_;
  pid_t process_ = getpid();
};

class Reader {
 public:
  Reader(nb::handle path, bool is_writable)
      : name_(path), is_writable_(is_writable), pin_(nb::cast(Pin(name_, is_writable))) {}

  [[nodiscard]] bool is_closed() const { return !pin_.is_valid(); }
  [[nodiscard]] const Name& name() const { return name_; }
  [[nodiscard]] std::size_t size() const { return pin().size(); }
  [[nodiscard]] std::uint64_t number() const { return snapshot_view_number(pin().view()); }

  int lend(PyObject* /*self*/, Py_buffer* buffer, int flags) {
    if (is_closed()) return PyErr_SetString(PyExc_ValueError, closed), -1;
    // numpy.ndarray(buffer=view) asks in this way. It gives the buffer back at once, goes on using
    // the bytes, and keeps only this object.
    const bool is_kept = !kept_.empty() && kept_.back().is(pin_);
    if ((flags & ~PyBUF_WRITABLE) == PyBUF_ANY_CONTIGUOUS && !is_kept) kept_.push_back(pin_);
    return pin().lend(pin_.ptr(), buffer, flags);
  }

  // These keep the GIL while they use the pin, so that no other thread reads it meanwhile.
  void check() const {
    if (pin().is_inherited()) return;
    attempt_with_gil([&] { return snapshot_view_check(pin().view()); }).raise_if_failed(name_);
  }

  void refresh() {
    if (!pin().is_inherited() && !is_lent() && !is_writable_) {
      attempt_with_gil([&] { return snapshot_view_refresh(pin().view()); }).raise_if_failed(name_);
      return;
    }
    check();
    nb::object latest = nb::cast(Pin(name_, is_writable_));
    if (!is_closed()) std::swap(pin_, latest);  // Another thread may have closed it.
  }

  void close(bool reports) {
    if (is_closed()) return;
    const bool is_needed = is_lent();
    const nb::object last = std::exchange(pin_, {});
    Pin& pin = nb::cast<Pin&>(last);
    if (pin.is_inherited()) return;
    const Outcome outcome =
        is_needed ? attempt_with_gil([&] { return snapshot_view_check(pin.view()); }) : pin.close();
    if (reports) outcome.raise_if_failed(name_);
  }

 private:
  static constexpr const char* closed = "the view is closed";

  [[nodiscard]] bool is_lent() const { return Py_REFCNT(pin_.ptr()) > 1; }

  [[nodiscard]] Pin& pin() const {
    if (is_closed()) throw nb::value_error(closed);
    return *nb::inst_ptr<Pin>(pin_);
  }

  Name name_;
  bool is_writable_;
  nb::object pin_;
  std::vector<nb::object> kept_;
};

}  // namespace snapshot::python
