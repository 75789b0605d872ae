#include "log/pins.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <utility>

#include "os/locks.h"

namespace snapshot::log {
namespace {

using os::LockKind;

// Each kind of pin has an area of bytes, far past the end of any file. The notices follow, and then
// the two bytes of Applying.
constexpr std::uint64_t area_size = (highest_number + 1) * Pin::seats;
constexpr unsigned pin_kinds = static_cast<unsigned>(PinKind::feed) + 1;
constexpr unsigned notices = static_cast<unsigned>(Notice::durable) + 1;

constexpr Extent area(unsigned index) {
  return {(std::uint64_t{1} << 62) + (index * area_size), area_size};
}
constexpr Extent area(PinKind kind) { return area(static_cast<unsigned>(kind)); }
constexpr Extent area(Notice notice) { return area(pin_kinds + static_cast<unsigned>(notice)); }
constexpr std::uint64_t applying_at = area(pin_kinds + notices).start;
static_assert(applying_at < INT64_MAX);

Extent bytes_for(Applying::Role role) {
  if (role == Applying::Role::helper) return {applying_at, 2};
  return {applying_at + (role == Applying::Role::shape ? 1 : 0), 1};
}

// A lock that begins below the pins is the program's own, on the whole of its file.
Status find_any(int fd, Extent bytes, Extent& found) {
  TRY(os::find_conflict(fd, bytes, LockKind::write, found));
  found = found.start < pin_bytes.start ? Extent{} : found.within(bytes);
  return Status::ok();
}

// The kernel tells of any one lock, so this asks again until there is none below.
Status find_lowest(const os::File& file, Extent bytes, std::optional<Pin>& pin) {
  pin.reset();
  for (Extent found;; bytes = Extent::between(bytes.start, found.start)) {
    TRY(find_any(file.fd(), bytes, found));
    if (found.empty()) return Status::ok();
    const std::uint64_t at = found.start - pin_bytes.start;
    pin = {static_cast<PinKind>(at / area_size), at % area_size / Pin::seats,
           static_cast<unsigned>(at % Pin::seats)};
  }
}

// Visits the oldest pin of each kind that counts.
Status for_each_oldest(const os::File& file, const Header& header, FunctionRef<void(Pin)> visit) {
  for (Extent rest = pin_bytes; !rest.empty();) {
    std::optional<Pin> pin;
    TRY(find_lowest(file, rest, pin));
    if (!pin) break;
    // A feed whose next record is gone has lost its place.
    const std::uint64_t lowest = pin->kind == PinKind::feed
                                     ? std::max(header.lowest_pin, header.oldest_commit)
                                     : header.lowest_pin;
    const bool counts = pin->kind == PinKind::opening || pin->commit >= lowest;  // V3.
    if (counts) visit(*pin);
    rest = rest.from(counts ? area(pin->kind).end() : Pin{pin->kind, lowest}.byte().start);
  }
  return Status::ok();
}

void add(Pin pin, Readers& readers) {
  const PinKind kind = pin.kind;
  if (kind == PinKind::feed) {
    readers.oldest_feed = pin.commit;
    return;
  }
  if (kind != PinKind::opening) readers.oldest = std::min(readers.oldest, pin.commit);
  readers.is_opening |= kind == PinKind::opening;
  readers.is_still |= kind == PinKind::still;
  readers.is_held |= kind != PinKind::view && kind != PinKind::image;
  readers.outlasts |= kind != PinKind::image;
}

using HelpWord = Guarded<Tail>;  // Its tag is not used.

}  // namespace

constinit const Extent pin_bytes = Extent::between(area(0U).start, area(pin_kinds).start);

Extent Pin::byte() const {
  return {area(kind).start + (std::min(commit, highest_number) * seats) + seat, 1};
}

bool has_early_pin(int fd) {
  Extent found;
  return find_any(fd, pin_bytes, found).is_ok() && !found.empty();
}

bool are_pin_bytes_free(const os::File& file) {
  Extent found;
  return os::find_conflict(file.fd(), pin_bytes, os::LockKind::write, found).is_ok() &&
         found.empty();
}

Status for_each_pin(const os::File& file, FunctionRef<Status(Pin)> visit) {
  std::optional<Pin> pin;
  for (Extent rest = pin_bytes;; rest = rest.from(pin->byte().end())) {
    TRY(find_lowest(file, rest, pin));
    if (!pin) return Status::ok();
    TRY(visit(*pin));
  }
}

Status find_readers(const os::File& log, const os::File* file, const Header& header,
                    Readers& readers) {
  readers = {};
  // The early ones first, since a reader takes its pin in the log before it gives up that one.
  std::uint64_t early_feed = Readers::none;
  if (file != nullptr) {
    TRY(for_each_oldest(*file, header, [&](Pin pin) { add(pin, readers); }));
    early_feed = std::exchange(readers.oldest_feed, Readers::none);
    // Such a reader has only the file's length and time by which to tell that it has not changed.
    readers.has_early = readers.is_held = readers.any();
  }
  const bool early_outlasts = std::exchange(readers.outlasts, false);
  TRY(for_each_oldest(log, header, [&](Pin pin) { add(pin, readers); }));
  readers.outlasts_in_log = readers.outlasts;
  readers.outlasts |= early_outlasts;
  if (readers.oldest_feed == Readers::none && early_feed != Readers::none) {
    readers.oldest_feed = early_feed;
    readers.has_early = readers.expects_feed = true;
  }
  return Status::ok();
}

Applying::~Applying() {
  if (is_taken_) os::unlock(log_, bytes_for(role_));
}

// The writer takes a read lock, so that only someone who may write can ever be in its way.
Status Applying::try_take() {
  const LockKind kind = role_ == Role::helper ? LockKind::write : LockKind::read;
  return os::try_lock(log_, bytes_for(role_), kind, is_taken_);
}

Status Applying::take() {
  TRY(log_.lock(bytes_for(role_), F_RDLCK));
  is_taken_ = true;
  return Status::ok();
}

Status Applying::is_under_way(const os::File& log, bool& result) {
  Extent found;
  TRY(os::find_conflict(log.fd(), bytes_for(Role::helper), LockKind::write, found));
  result = !found.empty();
  return Status::ok();
}

// The lock ends at the number's byte. As a rule it only grows, which takes one system call. If
// another process has shown a number meanwhile, a new lock takes its place.
Status give_notice(const os::File& log, Notice notice, std::uint64_t number,
                   std::optional<std::uint64_t>& shown) {
  if (shown && *shown >= number) return Status::ok();
  const std::uint64_t base = area(notice).start;
  const LockKind kind = notice == Notice::durable ? LockKind::read : LockKind::write;
  bool is_taken = false;
  TRY(os::try_lock(log, Extent::between(base + shown.value_or(number), base + number + 1), kind,
                   is_taken));
  if (!is_taken) {
    TRY(os::try_lock(log, {base + number, 1}, kind, is_taken));
    if (is_taken && number != 0) os::unlock(log, {base, number});
  }
  if (is_taken) shown = number;
  return Status::ok();
}

Status read_notice(const os::File& log, Notice notice, std::uint64_t least,
                   std::optional<std::uint64_t>& number) {
  const Extent all = {area(notice).start, highest_number + 1};
  // Asking as a reader finds only write locks.
  const LockKind kind = notice == Notice::durable ? LockKind::write : LockKind::read;
  number.reset();
  Extent found;
  for (Extent rest = all.from(all.start + least);; rest = rest.from(found.end())) {
    TRY(os::find_conflict(log.fd(), rest, kind, found));
    if (found.empty()) return Status::ok();
    number = found.within(all).end() - 1 - all.start;
  }
}

Status read_help(const os::File& log, Help& help) {
  std::array<std::uint64_t, 2> words{};
  TRY(log.read(board::help_at, mutable_bytes_of(words)));
  help = {HelpWord::decode(words[0]).value_or(HelpWord{}).number,
          HelpWord::decode(words[1]).value_or(HelpWord{}).number};
  return Status::ok();
}

Status write_help(const os::File& log, Help help) {
  const std::array words = {HelpWord{.number = help.begun}.encode(),
                            HelpWord{.number = help.done}.encode()};
  return log.write(board::help_at, bytes_of(words));
}

Status read_lane_activity(const os::File& log, LaneActivity& activity) {
  std::array<std::byte, block_size> block;
  TRY(log.read(lanes::status_at(0), block));
  activity = {};
  for (unsigned lane = 0; lane < lanes::most_lanes; ++lane) {
    const std::uint64_t word = load_word(&block[lanes::activity_at(lane) - lanes::status_at(0)]);
    activity.is_busy |= word % 2 != 0;
    activity.bytes += word / 2;
  }
  return Status::ok();
}

}  // namespace snapshot::log
