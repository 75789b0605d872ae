#include "engine/engine.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "log/anchors.h"
#include "log/helper.h"
#include "log/label.h"
#include "log/log_file.h"
#include "log/original.h"
#include "log/peers.h"
#include "log/plan.h"
#include "log/survey.h"
#include "os/paths.h"
#include "os/process.h"
#include "user/report.h"
#include "user/settings.h"

// The one other thing that the runtime would need of the C++ library.
extern "C" [[gnu::weak]] void __cxa_pure_virtual() { __builtin_trap(); }

namespace snapshot::engine {

Engine::Engine(const Parts& parts, log::EngineKind kind)
    : file_(parts.file),
      log_(parts.log),
      progress_(parts.progress),
      company_(parts.company),
      data_(parts.file, *this),
      path_(parts.path),
      kind_(kind),
      log_path_(parts.log_path) {}

Status Engine::start(bool is_fresh, bool for_standby) {
  std::uint64_t log_length = 0;
  TRY(log_.length(log_length));
  if (log_length == 0 && !is_dormant()) TRY(measure());
  TRY(log_length == 0 ? begin_run(is_fresh, for_standby) : resume_run(for_standby));
  tally_.first_commit = commit_number();
  return greet_readers();
}

Status Engine::start_when_needed(storage::Storage& storage, bool is_fresh) {
  std::uint64_t log_length = 0;
  log::Standing standing;
  TRY(log_.length(log_length));
  TRY(log::read_standing(file_, standing));
  if (kind_ == log::EngineKind::file && !is_fresh && log_length == 0 && standing.has_name() &&
      !standing.needs_log() && !standing.is_standby() && !user::settings.is_archived &&
      log::are_pin_bytes_free(file_)) {
    TRY(measure());
    unpublished_ = &storage;
    return log::claim(log_, standing.stamp.birth);
  }
  TRY(storage.publish_log());  // Before the file's label speaks of it.
  return start(is_fresh);
}

Status Engine::start_late() {
  TRY(health());
  Status status = unpublished_->publish_log();
  if (status.is_ok()) status = start(false);
  if (status.is_ok()) {
    unpublished_ = nullptr;
    return status;
  }
  // E5. A log that has its header must go in a way that no power cut can undo, as recovery does it.
  if (status.code() == EIO || !health().is_ok()) return vital(status);
  // No record has been written, so the file gets back the name that it had.
  if (vital(log::cancel_run(file_, log_)).is_ok()) best_effort(vital(log_.truncate(0)));
  return status;
}

Status Engine::measure() {
  TRY(data_.measure());
  committed_length_ = real_length_ = data_.length();
  return real_length() > log::longest_file ? Status::failed(EFBIG, "manage", Subject::file)
                                           : Status::ok();
}

Status Engine::begin_run(bool is_fresh, bool for_standby) {
  header_.base.number = std::exchange(header_, {}).base.number;
  header_.engine = kind_;
  header_.set(log::Header::archived, user::settings.is_archived && !for_standby);
  may_have_early_pins_ = true;
  tail_ = is_fresh ? log::Tail::fresh : log::Tail::settled;
  header_.salt = os::random_number();
  // Far from the numbers that users' data is likely to hold, since recovery searches for records.
  header_.first_sequence = (os::random_number() >> 18) | (std::uint64_t{1} << 46);
  TRY(file_.birth(header_.file));
  TRY(log_.birth(header_.log));
  TRY(make_reachable(real_length()));
  log::LatestWords latest;
  TRY(log::begin_run(file_, for_standby, header_, latest));
  header_.lowest_pin = header_.base.number;

  TRY(file_.sync_all());  // E1.
  TRY(format_log());
  TRY(log::write_anchors(log_, header_, file_, latest));
  TRY(log::write_original_path(log_, file_));
  // The magic comes last and alone. It vouches for the log's length, its owner and all that is in
  // it, and persistent memory can tear a header between any two words.
  header_.checksum = header_.expected_checksum();
  TRY(log_.write(sizeof header_.magic, bytes_of(header_).subspan(sizeof header_.magic)));
  TRY(log_.sync_all());
  return vital(log::write_header(log_, header_, false));
}

// The run goes on under its old label, as if its writer had only paused.
Status Engine::resume_run(bool for_standby) {
  log::Survey survey;
  {
    log::Applying applying(log_, log::Applying::Role::commits);
    TRY(applying.take());
    TRY(log::survey_log(log_, survey));
    TRY(survey.damage);
    header_ = survey.header;
    header_.set(log::Header::paused, false);
    header_.set(log::Header::archived, user::settings.is_archived && !for_standby);
    if (log::is_standby(header_.run) && !for_standby) {
      ++header_.run;
      header_.base.timeline = log::new_timeline().timeline;
    }
    const Flushing flushing(*this);
    TRY(vital(adopt(survey)));
  }
  // An empty commit skips the numbers that lost ones may have had.
  Commit commit = {.changes = {},
                   .holes = {},
                   .length = committed_length_,
                   .is_relaxed = true,
                   .number = survey.recovered_commit};
  TRY(prepare(commit));
  TRY(write(commit));
  return settle();
}

Status Engine::find_readers(log::Readers& readers) {
  TRY(log::find_readers(log_, may_have_early_pins_ ? &file_ : nullptr, header_, readers));
  may_have_early_pins_ = readers.has_early;  // With a log there, no more will come.
  return Status::ok();
}

// The file's times have a lock, which keeps this to one thread at a time.
Status Engine::unless_held(FunctionRef<Status()> change, bool& is_done) {
  log::Applying applying(log_, log::Applying::Role::shape);
  log::Readers readers;
  is_done = false;
  TRY(applying.try_take());
  TRY(log::find_readers(log_, may_have_early_pins_ ? &file_ : nullptr, header_, readers));
  if (!applying.is_taken() || readers.is_held) return Status::ok();  // V2.
  TRY(change());
  is_done = true;
  return Status::ok();
}

void Engine::say(const char* text) const {
  user::say("%s: %s", path_ != nullptr ? path_->c_str() : "", text);
}

// Another process may have moved the log, or its folder.
Status Engine::with_log_path(FunctionRef<Status(const Path&)> use) const {
  const Owned<Path> now = make<Path>();
  if (!now) return out_of_memory;
  struct stat own{};
  struct stat named{};
  TRY(log_.stat(own));
  const bool has_moved = os::path_of(log_.fd(), *now).is_ok() &&
                         os::stat_at(AT_FDCWD, now->c_str(), named).is_ok() &&
                         os::FileId::of(named) == os::FileId::of(own);
  return use(has_moved || log_path_ == nullptr ? *now : *log_path_);
}

Status Engine::allocate_log(std::uint64_t length) {
  Status status = log_.reserve(Extent::between(log_length_, length));
  if (status.is_ok()) status = log_.truncate(length);
  if (!status.is_ok()) best_effort(log_.truncate(log_length_));  // Only to give the space back.
  TRY(status);
  TRY(vital(log_.sync_data()));
  log_length_ = length;
  return Status::ok();
}

Status Engine::resize(std::uint64_t length) {
  length = std::max(length, committed_length_);
  if (length == real_length()) return Status::ok();
  if (length > log::longest_file) return Status::failed(EFBIG, "extend", Subject::file);
  TRY(health());
  TRY(wake());
  TRY(make_reachable(length));
  if (tail_ == log::Tail::settled) TRY(set_tail(log::Tail::growing));  // E3.
  const std::uint64_t before = std::exchange(real_length_, length);
  const Status status = match_length();
  if (!status.is_ok()) real_length_ = before;
  return status;
}

Status Engine::grow_now() {
  TRY(checkpoint());
  return data_.length() < real_length() ? data_.truncate(real_length()) : Status::ok();
}

// After a write from outside, the last commit's name no longer stands for what the file holds.
bool Engine::is_own_work() {
  return !data_.times().has_ever_seen_outsider() && data_.check_length().is_ok();
}

Status Engine::finish() { return vital(end_run(header_, commit_number(), is_own_work())); }

Status Engine::end_run(const log::Header& header, std::uint64_t last, bool is_own_work) {
  const log::CommitName name =
      is_own_work ? log::CommitName{header.base.timeline, last} : log::new_timeline();
  TRY(log::end_run(file_, log_, header, last, name));
  // From here others may write the file, so no power cut may bring the records back.
  return log::disown(log_, name);
}

Status Engine::load(const Cursor& cursor) {
  if (cursor.committed_length > cursor.real_length || cursor.real_length > log::longest_file) {
    return damaged_cursor;
  }
  if (cursor.header_checksum != header_.checksum) {
    log::Header header;
    TRY(log::read_header(log_, header));
    if (header.checksum != cursor.header_checksum || !header.is_sound()) return damaged_cursor;
    if (header.engine == log::EngineKind::pmem && kind_ != header.engine) return damaged_cursor;
    header_ = header;
  }
  real_length_ = cursor.real_length;
  may_have_early_pins_ = cursor.may_have_early_pins;
  tally_ = cursor.tally;
  committed_length_ = cursor.committed_length;
  log_length_ = cursor.log_length;
  tail_ = cursor.tail;
  data_.load(cursor);
  return make_reachable(real_length());
}

Status Engine::repair(const Cursor& torn) {
  TRY(health());
  TRY(vital(mend(torn)));
  return vital(greet_readers());
}

Status Engine::mend(const Cursor& torn) {
  log::Applying applying(log_, log::Applying::Role::commits);
  TRY(applying.take());
  // Relatives share the log's descriptor, so the dead one's locks on it last until they are freed.
  TRY(log::Applying(log_, log::Applying::Role::shape).take());
  const Flushing flushing(*this);
  // The time is whatever the dead process has left.
  Cursor blank;
  blank.frees = os::random_number();
  blank.times.has_ever_seen_outsider = torn.times.has_ever_seen_outsider;
  data_.load(blank);
  tally_ = torn.tally;

  log::Survey survey;
  log::Readers readers;
  TRY(log_.sync_data());  // No byte reaches the file before its record is on the device.
  TRY(log::survey_log(log_, survey));
  TRY(survey.damage);
  TRY(settle_undecided(survey));
  header_ = survey.header;
  may_have_early_pins_ = true;
  TRY(find_readers(readers));
  if (survey.has_header() && readers.any()) return adopt(survey);
  bool is_fresh = false;  // Only the log can tell: the cursor may be older than a commit.
  // The adopter's id must stay, or an earlier writer's child would take the log for its own.
  std::uint64_t adopter = 0;
  TRY(log_.read(log::board::adopter_at, mutable_bytes_of(adopter)));
  TRY(recover_in_place(survey, is_fresh));
  header_.base.number = survey.last_commit;
  TRY(measure());
  TRY(begin_run(is_fresh, false));
  return adopter != 0 ? log_.write(log::board::adopter_at, bytes_of(adopter)) : Status::ok();
}

Status Engine::settle_undecided(log::Survey& survey) {
  if (survey.undecided.empty()) return Status::ok();
  const Owned<Path> missing = make<Path>();
  if (!missing) return out_of_memory;
  TRY(with_log_path(
      [&](const Path& path) { return log::ask_peers(log_, path, survey, *missing); }));
  if (!missing->empty())
    return user::report(path_->c_str(), missing->c_str(), log::peer_is_missing);
  return log::write_decision(log_, survey);
}

// The machine has not stopped, so no commit is lost and the numbers go on with no gap.
Status Engine::recover_in_place(const log::Survey& survey, bool& is_fresh) {
  log::Plan plan;
  if (!survey.has_header()) {  // It died between two runs.
    TRY(log::cancel_run(file_, log_));
    return log_.truncate(0);
  }
  TRY(log::make_plan(survey, log_, file_, plan));
  TRY(with_log_path([&](const Path& path) { return log::release_peers(log_, path, survey); }));
  TRY(log::forget_help(log_, survey.header));
  // If the last repairer died after its label, to write the records again would belie that.
  log::Standing standing;
  TRY(log::read_standing(file_, standing));
  const bool is_done = survey.header.engine == log::EngineKind::file && standing.has_name() &&
                       !standing.needs_log() && standing.label->run == survey.header.run &&
                       standing.label->last_logged == survey.last_commit;
  if (!is_done) TRY(log::carry_out(survey, plan, log_, file_));
  is_fresh = plan.tail == log::Tail::fresh;
  TRY(end_run(survey.header, survey.last_commit, !data_.times().has_ever_seen_outsider()));
  return log_.truncate(0);  // A feed may have come just now.
}

}  // namespace snapshot::engine
