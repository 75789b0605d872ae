// How readers and the writer of a file tell each other where they are. docs/readers.md has the
// whole protocol.
//
// A reader pins a commit with a read lock on one byte of the log, whose offset gives the kind of
// the pin and the commit's number. A reader that finds no log locks the same byte of the file
// itself, which is called an early pin. Whoever changes the file first takes the lock `Applying`,
// and then looks for pins. A reader first pins, and then waits until nobody has that lock.
//
//   V1. No commit after one that is pinned reaches the file.
//   V2. Under a hold the file's length and its time stand still too.
//   V3. A pin counts only if it is not below the header's lowest_pin. To break a pin, the writer
//       raises that number before it changes the file.
//   V4. A record stays in the log until it is applied, and until each feed has passed it.
#pragma once

#include <cstdint>
#include <optional>

#include "base/extent.h"
#include "base/function_ref.h"
#include "base/status.h"
#include "log/format.h"
#include "os/file.h"

namespace snapshot::log {

enum class PinKind : std::uint8_t {
  opening,  // Its reader is choosing a commit. Until then the file must not change at all.
  view,
  image,  // A view that does not outlast the writer, as the archiver takes.
  hold,   // A hold that waits for the file to reach its commit.
  still,  // A hold whose file is there. Not even that commit may be written to it again.
  feed,   // It leaves the file alone, and only keeps the later records in the log.
};

struct Pin {
  PinKind kind = PinKind::opening;
  std::uint64_t commit = 0;
  unsigned seat = 0;  // Readers of one commit take different seats, only so as to be counted.

  static constexpr unsigned seats = 256;
  [[nodiscard]] Extent byte() const;
  bool operator==(const Pin&) const = default;
};

// A program's own locks on the file must end below these bytes, if there is a pin among them.
extern const Extent pin_bytes;
bool has_early_pin(int fd);
// Whether there is no lock at all among them. A writer needs a log at once otherwise: an archiver
// must find that before the run is over, and a program's write lock leaves readers no other place.
bool are_pin_bytes_free(const os::File& file);

// Visits each pin on `file`, which is a log or a managed file, whether it counts or not. As with
// all that follows, those taken through the same descriptor are not seen.
Status for_each_pin(const os::File& file, FunctionRef<Status(Pin)> visit);

// What the pins that count ask of whoever would change the file.
struct Readers {
  static constexpr std::uint64_t none = UINT64_MAX;

  std::uint64_t oldest = none;  // Of all but the feeds and those that are opening.
  std::uint64_t oldest_feed = none;
  bool is_opening = false;
  bool is_still = false;
  bool is_held = false;          // V2.
  bool outlasts = false;         // There is one that outlasts the writer.
  bool outlasts_in_log = false;  // And it is not an early one.
  bool has_early = false;        // An early pin counts.
  bool expects_feed = false;     // A feed has an early pin, and has yet to find the log.

  [[nodiscard]] bool any() const { return is_opening || oldest != none || oldest_feed != none; }
  [[nodiscard]] std::uint64_t last_to_apply() const { return is_opening || is_still ? 0 : oldest; }
};

// `file` is searched for early pins, unless it is null.
Status find_readers(const os::File& log, const os::File* file, const Header& header,
                    Readers& readers);

// The lock that is held while the file changes. The writer may hold it twice: once for applying
// commits, and once for changing the length, the blocks or the time. A helper is a reader that
// applies commits for a writer that is idle or gone. It shuts the writer out of both.
class Applying {
 public:
  enum class Role : std::uint8_t { commits, shape, helper };

  Applying(const os::File& log, Role role) : log_(log), role_(role) {}
  Applying(const Applying&) = delete;
  Applying& operator=(const Applying&) = delete;
  ~Applying();

  Status try_take();
  // For the writer, when it cannot go on otherwise. It waits for a helper.
  Status take();
  [[nodiscard]] bool is_taken() const { return is_taken_; }

  static Status is_under_way(const os::File& log, bool& result);

 private:
  const os::File& log_;
  Role role_;
  bool is_taken_ = false;
};

// A notice is a number that only rises, and that a process shows by a lock for as long as it lives.
// Only someone who may write the log can give the first two.
enum class Notice : std::uint8_t {
  applied,   // The file has this commit.
  archived,  // The archiver's store has it.
  durable,   // The log durably has it. Only a writer that waits for the archiver says so.
};

// `shown` is what this process has shown so far.
Status give_notice(const os::File& log, Notice notice, std::uint64_t number,
                   std::optional<std::uint64_t>& shown);
// Gives the highest that is shown, if any is as high as `least`.
Status read_notice(const os::File& log, Notice notice, std::uint64_t least,
                   std::optional<std::uint64_t>& number);

// What helpers have noted in the log: the last commit that one set out to apply, and the last that
// one has durably applied. Each is 0 at first.
struct Help {
  std::uint64_t begun = 0;
  std::uint64_t done = 0;
};

Status read_help(const os::File& log, Help& help);
Status write_help(const os::File& log, Help help);

// What the pmem engine's lanes say of themselves, while it writes the file at once.
struct LaneActivity {
  bool is_busy = false;
  std::uint64_t bytes = 0;
};

Status read_lane_activity(const os::File& log, LaneActivity& activity);

}  // namespace snapshot::log
