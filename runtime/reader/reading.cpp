#include "reader/reading.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "base/heap.h"
#include "log/helper.h"
#include "log/recovery.h"
#include "log/search.h"
#include "log/survey.h"
#include "os/locks.h"
#include "os/lookup.h"
#include "os/process.h"
#include "reader/spared_files.h"

namespace snapshot::reader {
namespace {

using log::Pin;
using log::PinKind;
using log::Verdict;

constexpr Status too_busy =
    Status::refused(ETIMEDOUT, Subject::none,
                    "cannot be pinned, since another process is stopped while it changes the file, "
                    "or has locked all of it");

constexpr Status needs_repair =
    Status::refused(EACCES, Subject::file,
                    "needs repair after a crash, and this process may not write it; run snapshot "
                    "recover as its owner, or with --output for a repaired copy");

constexpr Status awaits_peer = Status::refused(ENOENT, Subject::file,
                                               "needs repair after a crash, and that takes a peer "
                                               "which is missing; snapshot inspect names it");

// Puts a pin in the place of `held`, with no moment in between.
Status replace_pin(const os::File& file, std::optional<Pin>& held, PinKind kind,
                   std::uint64_t commit) {
  Pin pin = {kind, commit,
             held ? held->seat : static_cast<unsigned>(os::random_number() % Pin::seats)};
  if (held == pin) return Status::ok();
  bool is_taken = false;
  TRY(os::try_lock(file, pin.byte(), os::LockKind::read, is_taken));
  if (!is_taken) return Status::quiet(EAGAIN);
  if (held) os::unlock(file, held->byte());
  held = pin;
  return Status::ok();
}

void drop_pin(const os::File& file, std::optional<Pin>& held) {
  if (held) os::unlock(file, held->byte());
  held.reset();
}

log::Place place_at(std::uint64_t commit, std::uint64_t length) {
  return {.commit = commit, .length = length};
}

}  // namespace

Reading::~Reading() {
  release();
  spare_or_close(file_);
  spare_or_close(writable_);
}

Status Reading::open(const char* path) {
  const Owned<Path> target = make<Path>();
  struct stat info{};
  if (!target) return out_of_memory;
  TRY(os::follow_links(AT_FDCWD, path, *target, info));
  TRY(place_.find(AT_FDCWD, target->c_str(), Subject::file));
  if (info.st_mode != 0 && !S_ISREG(info.st_mode)) {
    return Status::refused(EINVAL, Subject::file, "is not a regular file");
  }
  process_ = os::process_id();
  return take_spared(os::FileId::of(info), file_) ? Status::ok() : place_.open(file_, O_RDONLY);
}

Status Reading::pin(PinKind kind, os::Patience& patience, FunctionRef<Status()> take_up) {
  for (bool is_pinned = false;;) {
    bool has_log = false;
    leave_log();
    TRY(find_log(kind, has_log));
    if (has_log) {
      const Status status = pin_in_log(kind, patience, take_up, is_pinned);
      if (!status.is_ok() || !is_pinned) leave_log();
      TRY(status);
      if (kind != PinKind::feed) drop_pin(file_, early_pin_);
    } else {
      TRY(pin_early(kind, is_pinned));
      if (is_pinned) TRY(take_up());
    }
    if (is_pinned) return Status::ok();
    if (!patience.pause()) return too_busy;
  }
}

// Leaves the log open, with its gate, if it has anything to say. A log that nobody needs is
// recovered first, though not by a feed, which may want its records.
Status Reading::find_log(PinKind kind, bool& is_found) {
  const Owned<log::Recovery> recovery = make<log::Recovery>(place_, writable_);
  if (!recovery) return out_of_memory;
  bool is_named = false;
  TRY(place_.names(file_, is_named));
  if (!is_named) return Status::refused(ESTALE, Subject::file, "has been removed or replaced");
  TRY(recovery->examine());
  const log::Findings& found = recovery->findings();
  const bool is_in_use = recovery->verdict() == Verdict::in_use;
  if (recovery->verdict() == Verdict::missing_peer) return awaits_peer;
  if (!is_in_use) TRY(found.judgement.problem);
  if (recovery->verdict() == Verdict::half_made) {
    return Status::refused(ENOENT, Subject::file, "has no commit, since its creator only sized it");
  }
  const log::Header& header = found.survey.header;
  const bool has_redo =
      header.engine == log::EngineKind::file && header.version == log::format_version;
  if (found.judgement.is_applicable() && found.survey.has_header() && recovery->may_write() &&
      (kind != PinKind::feed || !has_redo)) {
    return recovery->repair(true);
  }
  is_found = is_in_use || found.survey.has_header();
  if (is_found && !is_in_use && !has_redo && found.plan.commits != 0) return needs_repair;
  if (found.survey.has_kept_undecided())
    TRY(recovery->may_write() ? recovery->decide() : needs_repair);
  if (!is_found) return Status::ok();
  log::LogFile log = recovery->take_log();
  std::uint64_t length = 0;
  TRY(log.file().length(length));
  // A writer looks for early pins after it has filled in its log, which it may put off for long.
  is_found = length != 0;
  if (is_found) log_ = std::move(log);
  return Status::ok();
}

bool Reading::may_have_run() const {
  struct stat info{};
  return os::stat_beside(AT_FDCWD, place_.path(), log::suffix, info).is_ok()
             ? info.st_size != 0
             : log::may_have_log(AT_FDCWD, place_.path(), true);
}

// The pin comes first and the search for a log after, since a writer does these the other way
// round.
Status Reading::pin_early(PinKind kind, bool& is_pinned) {
  TRY(log::read_standing(file_, standing_));
  const log::CommitName name = standing_.has_name() ? standing_.label->name : log::CommitName{};
  header_.base = name;
  floor_ = at_ = place_at(name.number, standing_.stamp.length);
  const Status status =
      replace_pin(file_, early_pin_, kind == PinKind::hold ? PinKind::still : kind, name.number);
  // A program's lock is in the way. A feed does without, at the risk of a gap.
  if (status.code() == EAGAIN && kind != PinKind::feed) return Status::ok();
  if (status.code() != EAGAIN) TRY(status);
  bool has_log = false;
  TRY(find_log(kind, has_log));
  is_pinned = !has_log && check_early().is_ok();
  return Status::ok();
}

Status Reading::pin_in_log(PinKind kind, os::Patience& patience, FunctionRef<Status()> take_up,
                           bool& is_pinned) {
  bool has_writer = false;
  bool is_found = false;
  TRY(replace_pin(log_.file(), pin_, PinKind::opening, 0));
  TRY(find_writer(has_writer));
  // With no writer the gate stays shut, or a recovery would find a pin that lets it do nothing.
  if (has_writer) TRY(log_.open_gate());
  TRY(find_latest(patience, is_found));
  if (!is_found) return Status::ok();

  // A writer that has no more room does not wait for a pin that is only opening.
  const log::Header before = header_;
  const Status status = take_up();
  TRY(move_pin(kind));
  TRY(log_.open_gate());
  TRY(wait_for_apply(patience));
  const Status is_there = look();
  if (is_there.code() == ESTALE) return Status::ok();
  TRY(is_there);
  if (!status.is_ok()) return header_.checksum != before.checksum ? Status::ok() : status;
  is_pinned = kind == PinKind::feed || header_.lowest_pin <= at_.commit;
  return Status::ok();
}

// It finds none if the writer is starting or ending, or has just changed its protocol.
Status Reading::find_latest(os::Patience& patience, bool& is_found) {
  const os::File& log = log_.file();
  TRY(wait_for_apply(patience));
  TRY(log::read_header(log, header_));
  if (!header_.is_sound() || header_.has(log::Header::over)) return Status::ok();
  if (header_.version != log::format_version) {
    return Status::refused(ENOTSUP, Subject::log,
                           "has format version %u, which knows no pins; recover the file, or run "
                           "its writer under this release",
                           header_.version);
  }
  std::uint64_t length = 0;
  if (has_records()) {
    std::uint64_t applied = 0;
    TRY(log::find_applied(log, header_, applied));
    TRY(log.length(length));
    trail_.look(length);
    trail_.forget_synced();
    floor_ = log::Place::first(header_);
    TRY(trail_.skip(floor_, applied));
    at_ = floor_;
    is_found = true;
    return trail_.advance(at_);
  }

  bool is_idle = false;
  log::Survey survey;
  log::Header after;
  TRY(call_pmem_writer(patience, is_idle));
  TRY(log::survey_log(log, survey));
  TRY(file_.length(length));
  TRY(log::read_header(log, after));
  if (!is_idle || after.checksum != header_.checksum) return Status::ok();
  TRY(survey.damage);
  if (survey.rule.tag != log::Tail::settled) length = std::min(length, survey.rule.number);
  floor_ = at_ = place_at(survey.last_commit, length);
  is_found = true;
  return Status::ok();
}

// P9. From the call on, the writer begins no commit that would write the file.
Status Reading::call_pmem_writer(os::Patience& patience, bool& is_idle) {
  bool has_writer = false;
  TRY(find_writer(has_writer));
  is_idle = !has_writer;
  if (is_idle) return Status::ok();
  if (!log_.is_writable()) {
    return Status::refused(EACCES, Subject::none,
                           "on persistent memory, only someone who may write the file can pin it "
                           "while it is written");
  }
  TRY(log_.file().write(log::board::call_at, bytes_of(std::uint64_t{1})));
  TRY(os::fence_others());
  for (log::Header now = header_; has_writer && now.checksum == header_.checksum;) {
    log::LaneActivity activity;
    TRY(log::read_lane_activity(log_.file(), activity));
    is_idle = !activity.is_busy;
    if (is_idle) break;
    if (!patience.pause()) return too_busy;
    TRY(log::read_header(log_.file(), now));
    TRY(find_writer(has_writer));
  }
  return Status::ok();
}

Status Reading::wait_for_apply(os::Patience& patience) const {
  for (;;) {
    bool is_under_way = false;
    TRY(log::Applying::is_under_way(log_.file(), is_under_way));
    if (!is_under_way) return Status::ok();
    if (!patience.pause()) return too_busy;
  }
}

Status Reading::find_writer(bool& has_writer) const {
  int holder = 0;
  TRY(log_.find_holder(holder));
  has_writer = holder != 0;
  return Status::ok();
}

Status Reading::look() {
  log::Header header;
  std::uint64_t length = 0;
  // One that is read while it is written may be torn.
  constexpr std::uint64_t longest_write = 100;
  for (os::Patience patience(longest_write);;) {
    TRY(log::read_header(log_.file(), header));
    if (header.is_sound()) break;
    if (header.magic == 0 || !patience.pause()) return broken_pin;
  }
  if (!log::is_same_run(header.run, header_.run)) return broken_pin;
  const bool is_new_generation = header.salt != header_.salt;
  header_ = header;
  if (!has_records()) return is_new_generation ? broken_pin : Status::ok();
  TRY(log_.file().length(length));
  trail_.look(length);
  if (!is_new_generation) {
    return at_.position < log::Place::oldest(header_).position ? broken_pin : Status::ok();
  }
  // A generation begins only when no reader lacks a record, so this one's next is the first.
  if (header_.oldest_commit != at_.commit) return broken_pin;
  const std::uint64_t file_length = at_.length;
  at_ = log::Place::oldest(header_);
  at_.length = file_length;
  trail_.forget_synced();
  return Status::ok();
}

Status Reading::steadily(FunctionRef<Status()> read) {
  for (;;) {
    const log::Header before = header_;
    const Status status = has_records() ? read() : Status::ok();
    TRY(look());
    if (header_.salt == before.salt && header_.shift == before.shift) return status;
  }
}

Status Reading::for_each_record(log::Place from, const log::Place& to,
                                log::RecordReader::Visitor visit) {
  for (;;) {
    const log::Header before = header_;
    Status visited;
    const Status status = trail_.for_each(from, to, [&](const log::Record& record) {
      from.position += record.header.stride();
      return visited = visit(record);
    });
    if (status.is_ok() || !visited.is_ok()) return status;
    TRY(look());
    if (header_.salt != before.salt) return broken_pin;
    if (header_.shift == before.shift) return status;
  }
}

Status Reading::advance_to_durable(log::Place& place) {
  log::Place end = place;
  bool has_writer = false;
  TRY(trail_.advance(end));
  if (end.commit == place.commit) return Status::ok();
  if (!header_.has(log::Header::on_pmem)) {
    TRY(find_writer(has_writer));
    if (!has_writer) TRY(log::make_durable(log_.file()));
  }
  if (!has_writer || trail_.synced_sequence() + 1 >= end.sequence) {
    place = end;
    return Status::ok();
  }
  std::optional<std::uint64_t> durable;
  if (header_.has(log::Header::archived)) {
    TRY(log::read_notice(log_.file(), log::Notice::durable, place.commit, durable));
  }
  TRY(trail_.advance(place, durable.value_or(0)));
  return trail_.advance_to_record(place, trail_.synced_sequence());
}

Status Reading::seek(std::uint64_t number, std::optional<log::Place>& place) {
  place = at_;
  if (has_records() && number < at_.commit) {
    place = log::Place::oldest(header_);
    TRY(trail_.skip(*place, number));
  }
  if (place->commit != number) place.reset();
  return Status::ok();
}

Status Reading::move_pin(PinKind kind) { return replace_pin(log_.file(), pin_, kind, at_.commit); }

void Reading::move_early_pin(std::uint64_t number) {
  // A program's lock may be in the way.
  best_effort(replace_pin(file_, early_pin_, PinKind::feed, number));
}

Status Reading::help() {
  if (!log_.is_writable() ||
      (!writable_.is_open() && !writable_.reopen(file_.fd(), O_RDWR, Subject::file).is_ok())) {
    return Status::quiet(EACCES);
  }
  int flags = 0;
  TRY(os::status_flags(writable_.fd(), flags));
  if ((flags & O_ACCMODE) != O_RDWR) return Status::quiet(EACCES);
  return log::help_apply(writable_, log_, at_.commit);
}

Status Reading::check() {
  if (!has_log()) return check_early();
  TRY(look());
  struct stat log{};
  struct stat file{};
  TRY(log_.file().stat(log));
  // A log that was taken from a file which still has a name keeps no writer away.
  if (log.st_nlink == 0) TRY(file_.stat(file));
  const bool has_ended = header_.has(log::Header::over) || file.st_nlink != 0;
  return has_ended || at_.commit < header_.lowest_pin ? broken_pin : Status::ok();  // V3.
}

// A writer that has come since says in its header if it has broken the pin, and one that has gone
// again has left another number in the label. Any other shows only in the length and the time.
Status Reading::check_early() {
  const Owned<os::Place> log_place = make<os::Place>();
  if (!log_place) return out_of_memory;
  os::File log;
  log::Header header;
  log::Standing now;
  bool is_forwarded = false;
  TRY(log::find_log(place_, standing_, *log_place, is_forwarded));
  TRY(os::unless_absent(log_place->open(log, O_RDONLY | O_NONBLOCK)));
  if (log.is_open()) TRY(log::read_header(log, header));
  TRY(log::read_standing(file_, now));
  const bool is_broken = log.is_open() && header.is_sound() && at_.commit < header.lowest_pin;
  const bool is_later = now.has_name() && now.label->name.number != at_.commit;
  return is_broken || is_later || now.stamp != standing_.stamp ? broken_pin : Status::ok();
}

void Reading::leave_log() {
  if (has_log() && process_ == os::process_id()) {
    drop_pin(log_.file(), pin_);
    best_effort(log_.open_gate());  // A fork child's copy of the descriptor would keep both.
  }
  pin_.reset();
  log_ = {};
}

void Reading::release() {
  const std::optional<Pin> pin = pin_ ? pin_ : early_pin_;
  if (!pin || process_ != os::process_id()) return;
  leave_log();
  drop_pin(file_, early_pin_);
  if (pin->kind != PinKind::feed) finish_file();
}

// Whatever fails here is left to the next recovery.
void Reading::finish_file() {
  constexpr std::uint64_t longest_end = 500;
  for (os::Patience patience(longest_end);;) {
    const Owned<log::Recovery> recovery = make<log::Recovery>(place_, writable_);
    if (!recovery || !recovery->examine().is_ok()) return;
    const log::Judgement& judgement = recovery->findings().judgement;
    if (judgement.verdict == Verdict::pinned) return best_effort(recovery->catch_up());
    if (judgement.verdict != Verdict::in_use) {
      const bool may_repair =
          judgement.is_applicable() && !judgement.is_doubtful() && recovery->may_write();
      return best_effort(may_repair ? recovery->repair(true) : Status::ok());
    }
    // The writer may have seen the pin, and be leaving its log just now.
    const log::LogFile log = recovery->take_log();
    log::Header header;
    bool is_under_way = false;
    if (!log.open_gate().is_ok() ||
        !log::Applying::is_under_way(log.file(), is_under_way).is_ok() ||
        !log::read_header(log.file(), header).is_ok()) {
      return;
    }
    if ((!is_under_way && !header.has(log::Header::paused)) || !patience.pause()) return;
  }
}

}  // namespace snapshot::reader
