// How the file engine's commits go from the log to the file, as far as readers let them, and how
// the log begins, is used again and ends.

#include <algorithm>
#include <utility>

#include "engine/file_engine.h"
#include "engine/limits.h"
#include "log/anchors.h"
#include "log/evidence.h"
#include "log/label.h"
#include "log/plan.h"
#include "os/process.h"
#include "os/writeback.h"

namespace snapshot::engine {

using log::Applying;
using log::Place;
using log::Readers;

Status FileEngine::settle() {
  TRY(flush(at_.end.commit));
  return apply_durable();
}

// If the disk is full, the commits wait for the next call.
Status FileEngine::apply_durable() {
  const std::uint64_t durable = progress_.durable;
  if (at_.applied.commit >= durable && data_.length() == real_length()) return Status::ok();
  TRY(health());
  if (at_.synced.commit < durable) {
    trail_.look(at_.end.offset(header_));
    if (durable == at_.end.commit) at_.synced = at_.end;
    TRY(trail_.skip(at_.synced, durable));
    best_effort(seal());  // The next record says the same.
  }
  Applying applying(log_, Applying::Role::commits);
  Readers readers;
  TRY(applying.try_take());
  if (!applying.is_taken()) return Status::ok();
  TRY(find_readers(readers));
  return apply_up_to(readers.last_to_apply(), readers);  // V1.
}

// The caller holds the lock `Applying`.
Status FileEngine::apply_up_to(std::uint64_t last, const Readers& readers) {
  const Place before = at_.applied;
  log::Help help;
  TRY(log::read_help(log_, help));
  trail_.look(at_.end.offset(header_));
  if (help.begun > at_.applied.commit) {
    TRY(data_.measure());
    TRY(trail_.skip(at_.applied, std::min(help.done, at_.synced.commit)));
  }

  Place to = last >= at_.synced.commit ? at_.synced : at_.applied;
  TRY(trail_.skip(to, std::min(last, at_.synced.commit)));
  if (to.commit > at_.applied.commit) {
    INVARIANT(R1, to.commit <= progress_.durable);
    Status status = data_.length() < to.length ? data_.truncate(to.length) : Status::ok();
    if (status.is_ok()) status = write_to_file(at_.applied, to);
    if (status.is_ok() && to.last_cut > at_.applied.commit && data_.length() > to.length) {
      status = data_.truncate(to.length);
    }
    TRY(is_out_of_space(status) ? status : vital(status));
    spread_checkpoint(at_.applied, to);
    at_.applied = to;
  }
  if (at_.applied.commit != before.commit) TRY(note_applied(before, readers));
  return FileEngine::match_length();
}

Status FileEngine::note_applied(const Place& before, const Readers& readers) {
  progress_.applied = at_.applied.commit;
  const bool is_drained = at_.applied.commit == at_.end.commit;
  if (is_drained) backlog_.clear();
  if (at_.applied.last_holes > before.commit) data_.note_punched();
  const bool has_holes = at_.applied.last_holes > header_.base.number;
  const bool is_far = at_.applied.position - Place::first(header_).position > limits.longest_log;
  const bool is_long = is_drained && !readers.any() && log_length_ != at_.zeroed_length;
  if (has_holes || is_far || is_long) TRY(turn_over(readers));  // R6.
  return log::give_notice(log_, log::Notice::applied, at_.applied.commit, shown_applied_);
}

Status FileEngine::write_to_file(const Place& from, const Place& to) {
  const std::size_t size = from.commit < at_.adopted ? log::batch_for_readers : log::usual_batch;
  return data_.times().own_frequent_write(
      [&] { return trail_.replay(from, to, file_, batch_, size); });
}

// A checkpoint waits for all the pages that its generation has changed. So as the log fills, the
// device is sent over the file a slice at a time: once in the log's last eighth, again in the last
// eighth of that, and once more. Each sweep leaves only what was changed behind it.
void FileEngine::spread_checkpoint(const Place& from, const Place& to) const {
  constexpr std::uint64_t sweeps = 3;
  constexpr std::uint64_t slices = 256;
  const std::uint64_t end = std::min(limits.longest_log, log_limit_);
  const std::uint64_t slice = round_up((to.length / slices) + 1, page_size());
  for (std::uint64_t sweep = 0, left = end / 8; sweep < sweeps; ++sweep, left /= 8) {
    const Extent stretch = Extent::between(end - left, end - (left / 8));
    const Extent passed = stretch.within(Extent::between(from.offset(header_), to.offset(header_)));
    if (passed.empty()) continue;
    const auto reach = [&](std::uint64_t at) {
      return (at - stretch.start) * slices / stretch.length * slice;
    };
    return os::start_writeback(file_, Extent::between(reach(passed.start), reach(passed.end())));
  }
}

// While a cut waits, the working copy has none of the file's pages beyond it. It must not be given
// any, since the cut will take them away.
Status FileEngine::match_length() {
  if (data_.length() == real_length() || at_.end.last_cut > at_.applied.commit) return Status::ok();
  bool is_done = false;
  if (real_length() > data_.length()) return data_.truncate_unless_held(real_length(), is_done);
  return data_.truncate(real_length());
}

bool FileEngine::has_helped() {
  log::Help help;
  return header_.engine == log::EngineKind::file && log::read_help(log_, help).is_ok() &&
         help.begun > at_.applied.commit;
}

Status FileEngine::checkpoint() {
  TRY(wake());
  TRY(FileEngine::settle());
  while (at_.applied.commit != at_.end.commit || at_.must_checkpoint) {
    TRY(break_oldest_pin(Need::whole_file));
  }
  Applying applying(log_, Applying::Role::commits);
  Readers readers;
  TRY(applying.take());
  TRY(find_readers(readers));
  return turn_over(readers);
}

// Each call breaks a pin, or else leaves the log empty. It does not wait for a reader that is still
// opening, which then tries again.
Status FileEngine::break_oldest_pin(Need need) {
  TRY(FileEngine::settle());
  Applying applying(log_, Applying::Role::commits);
  Readers readers;
  TRY(applying.take());
  TRY(find_readers(readers));
  const bool spares_feeds = need == Need::whole_file && !at_.must_checkpoint;
  const std::uint64_t oldest =
      std::min(readers.oldest, spares_feeds ? Readers::none : readers.oldest_feed);
  if (oldest < at_.end.commit) {
    TRY(raise_lowest_pin(oldest + 1));
    say(need == Need::limit
            ? "a reader's pin was broken, since the log has reached SNAPSHOT_LOG_LIMIT; let "
              "readers finish sooner, or raise the limit"
        : need == Need::space
            ? "a reader's pin was broken, since there is no more space for the log; free some"
            : "a reader's pin was broken, since the file had to be complete by itself; read it "
              "again");
    TRY(find_readers(readers));
  }
  if (readers.is_opening) TRY(raise_lowest_pin(std::min(readers.oldest, at_.end.commit)));
  TRY(apply_up_to(readers.oldest, readers));
  return turn_over(readers);
}

Status FileEngine::raise_lowest_pin(std::uint64_t number) {
  const Flushing flushing(*this);
  header_.lowest_pin = number;  // V3.
  return write_header();
}

// Lets go of the records that are needed no more.
Status FileEngine::turn_over(const Readers& readers) {
  TRY(health());
  TRY(release_peers());                             // G2.
  if (readers.oldest_feed >= at_.applied.commit) {  // V4.
    at_.kept = at_.applied;
  } else {
    if (readers.oldest_feed < at_.kept.commit) at_.kept = Place::oldest(header_);
    trail_.look(at_.end.offset(header_));
    TRY(trail_.skip(at_.kept, readers.oldest_feed));
  }
  const bool is_idle = at_.kept.commit == at_.end.commit;
  const bool has_records = at_.end.offset(header_) != log::first_redo_record || at_.must_checkpoint;
  const bool has_settled = tail_ == log::Tail::growing && at_.applied.commit == at_.end.commit &&
                           real_length() == committed_length_ && data_.length() == real_length();
  const bool has_applied = at_.applied.commit != header_.base.number;

  const Flushing flushing(*this);
  if (has_applied || has_settled || (is_idle && has_records)) {
    if (has_settled) tail_ = log::Tail::settled;
    TRY(vital(is_idle ? begin_generation(at_.end.commit) : move_start()));
  }
  const std::uint64_t dead = at_.kept.offset(header_) - log::first_redo_record;
  const std::uint64_t live = at_.end.position - at_.kept.position + trailer_size;
  if (!is_idle && dead >= live) TRY(move_records_to_front());

  // A log that stays long only takes space.
  const std::uint64_t enough =
      std::max(at_.zeroed_length, is_idle ? 0 : 2 * (at_.end.offset(header_) + trailer_size));
  if (log_length_ > enough) {
    log_length_ = enough;
    best_effort(log_.truncate(enough));
  }
  return Status::ok();
}

void FileEngine::reset_places(std::uint64_t number) {
  header_.base.number = header_.oldest_commit = number;
  header_.oldest_sequence = header_.first_sequence;
  header_.start = header_.shift = 0;
  header_.length_rule = length_rule();
  header_.set(log::Header::on_pmem, is_on_pmem_);
  at_.kept = at_.applied = at_.synced = at_.end = Place::first(header_);
  at_.must_checkpoint = false;
  progress_.applied = progress_.durable = progress_.written = number;
}

Status FileEngine::begin_generation(std::uint64_t number) {
  TRY(file_.sync_data());  // R3.
  // The log still has its old header, so this reads the records that are about to be disowned.
  const log::LatestWords latest = log::find_latest_words(log_);
  header_.engine = log::EngineKind::file;
  header_.salt = os::random_number();
  header_.first_sequence = std::max(header_.first_sequence, at_.end.sequence);
  reset_places(number);
  TRY(log::take_witnesses(file_, committed_length_, header_));
  TRY(log::write_anchors(log_, header_, file_, latest));
  TRY(write_header());  // R3.
  best_effort(seal());  // Only for its tally.
  return Status::ok();
}

// Recovery is to begin after the applied records.
Status FileEngine::move_start() {
  TRY(file_.sync_data());  // R3.
  const log::LatestWords latest = log::find_latest_words(log_, at_.applied.offset(header_));
  const Place oldest = Place::oldest(header_);
  header_.oldest_commit = oldest.commit;
  header_.oldest_sequence = oldest.sequence;
  header_.start = at_.applied.offset(header_) - log::first_redo_record;
  header_.first_sequence = at_.applied.sequence;
  header_.base.number = at_.applied.commit;
  header_.length_rule = log::LengthRule{tail_, at_.applied.length}.encode();
  TRY(log::take_witnesses(file_, at_.applied.length, header_));
  TRY(log::write_anchors(log_, header_, file_, latest));
  return write_header();  // R3.
}

// The copies do not reach the originals, which serve readers and recovery until the header changes.
Status FileEngine::move_records_to_front() {
  const std::uint64_t distance = at_.kept.offset(header_) - log::first_redo_record;
  INVARIANT(R3, distance <= header_.start);
  const Extent records = Extent::between(at_.kept.offset(header_), at_.end.offset(header_));
  TRY(buffered_.resize(4 * block_size));
  for (const Extent part : Pieces(records, buffered_.size())) {
    const MutableBytes bytes = MutableBytes(buffered_).first(part.length);
    TRY(vital(log_.read(part.start, bytes)));
    TRY(vital(log_.write(part.start - distance, bytes)));
  }
  TRY(vital(log_.sync_data()));
  header_.start -= distance;
  header_.shift += distance;
  header_.oldest_commit = at_.kept.commit;
  header_.oldest_sequence = at_.kept.sequence;
  TRY(write_header());
  best_effort(seal());  // The next record says the same.
  return Status::ok();
}

Status FileEngine::format_log() {
  at_ = {};
  at_.zeroed_length = log_length_ = limits.first_log;
  TRY(log_.write_zeros({0, log_length_}));
  reset_places(header_.base.number);
  return log::take_witnesses(file_, committed_length_, header_);
}

Status FileEngine::set_tail(log::Tail tail) {
  const Flushing flushing(*this);
  TRY(health());
  tail_ = tail;
  // The length stays that from before the first record.
  header_.length_rule = log::LengthRule{tail, Place::first(header_).length}.encode();
  return write_header();
}

// A log that the pmem engine was writing at once has nothing that its readers lack, so it is
// recovered in the usual way, and only its name and its locks go on.
Status FileEngine::adopt(const log::Survey& survey) {
  log::Plan plan;
  TRY(log::make_plan(survey, log_, file_, plan));
  at_ = {};
  backlog_.clear();
  log_length_ = survey.log_length;
  at_.zeroed_length = std::min(log_length_, limits.longest_log);
  if (survey.header.engine == log::EngineKind::pmem) {
    TRY(log::carry_out(survey, plan, log_, file_));
    TRY(data_.measure());
    committed_length_ = real_length_ = data_.length();
    tail_ = plan.tail == log::Tail::fresh ? log::Tail::fresh : log::Tail::settled;
    TRY(begin_generation(survey.last_commit));
    return make_reachable(real_length_);
  }

  log::Help help;
  TRY(log::read_help(log_, help));
  TRY(data_.measure());
  trail_.look(log_length_);
  at_.kept = Place::oldest(header_);
  at_.applied = Place::first(header_);
  TRY(trail_.advance(at_.applied, help.done));
  at_.end = at_.applied;
  TRY(trail_.advance(at_.end));
  at_.synced = at_.end;
  at_.rosters_by = FileCursor::anybody;
  at_.adopted = progress_.durable = progress_.written = at_.end.commit;
  progress_.applied = at_.applied.commit;
  tail_ = plan.tail;
  committed_length_ = real_length_ = at_.end.length;
  TRY(log_.write_zeros(Extent::between(at_.end.offset(header_), log_length_)));  // R4.
  TRY(seal());
  header_.set(log::Header::on_pmem, is_on_pmem_);
  TRY(write_header());  // Its barrier covers the zeros too.
  return make_reachable(real_length_);
}

Status FileEngine::finish() {
  if (is_dormant()) return health();
  TRY(FileEngine::settle());
  TRY(release_peers());  // G2.
  wait_for_newcomers();
  for (;;) {
    {
      Applying applying(log_, Applying::Role::commits);
      Readers readers;
      TRY(applying.take());
      TRY(find_readers(readers));
      TRY(apply_up_to(readers.last_to_apply(), readers));
      // An early pin needs no log to live on.
      const bool is_complete = at_.applied.commit == at_.end.commit;
      if (is_complete ? readers.outlasts_in_log : readers.outlasts) return leave_log(readers);
      if (is_complete) return Engine::finish();
    }
    TRY(break_oldest_pin(Need::whole_file));
  }
}

// An archiver that has yet to open the log would miss this whole run. And a reader that is still
// opening may well be an archiver, for whose sake the log must not stay.
void FileEngine::wait_for_newcomers() {
  constexpr std::uint64_t longest_wait = 250;
  Readers readers;
  for (os::Patience patience(longest_wait); find_readers(readers).is_ok();) {
    const bool would_miss = readers.expects_feed && readers.oldest_feed < at_.end.commit;
    if ((!would_miss && !readers.is_opening) || !patience.pause()) return;
  }
}

Status FileEngine::leave_log(const Readers& readers) {
  TRY(turn_over(readers));
  header_.set(log::Header::paused, true);
  if (!is_own_work()) header_.base.timeline = log::new_timeline().timeline;
  const Flushing flushing(*this);
  TRY(write_header());
  say("a reader has it pinned, so its log stays, and the file is not complete without it; the last "
      "reader or snapshot recover will finish it");
  return Status::ok();
}

}  // namespace snapshot::engine
