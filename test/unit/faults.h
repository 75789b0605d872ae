// Makes the runtime's system calls fail.
#pragma once

#include <array>
#include <cstdint>
#include <ostream>

#include "probes.h"

namespace snapshot::test {

enum class Trouble : std::uint8_t {
  no_space,
  io_error,
  interruption,
  no_memory,
  no_descriptors,
  short_transfer,
  kill,
  lost_write,  // A write that says it worked. No runtime survives that, so the model must object.
};

// Strikes the `number`th of the calls that can have this trouble, counted from 1. 0 is no fault.
struct Fault {
  Trouble trouble = Trouble::io_error;
  unsigned number = 0;
  bool lasts = false;  // It strikes the later ones too, until the program's own call returns.
};

std::ostream& operator<<(std::ostream& out, Trouble trouble);
std::ostream& operator<<(std::ostream& out, const Fault& fault);

// The exit status of a process that stands for one that was killed.
inline constexpr int killed = 77;

class Injector {
 public:
  explicit Injector(Fault fault) : fault_(fault) {}

  // Only the calls between these two count.
  void arm() {
    is_armed_ = true;
    has_flushed_ = false;
  }
  void disarm() { is_armed_ = is_striking_ = false; }

  long system_call(long number, const Arguments& arguments);

  [[nodiscard]] bool has_struck() const { return struck_call_ != nullptr; }
  [[nodiscard]] const char* struck_call() const { return struck_call_; }

  // What the faults so far mean for the file that is open.
  struct Harm {
    bool may_refuse_commits = false;
    bool must_refuse_commits = false;
  } harm;

 private:
  long strike(long number, Arguments arguments);

  Fault fault_;
  unsigned count_ = 0;
  bool is_armed_ = false;
  bool is_striking_ = false;
  bool is_searching_ = false;
  bool has_flushed_ = false;  // In this call of the program's.
  const char* struck_call_ = nullptr;
};

}  // namespace snapshot::test
