#include "engine/file_engine.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "engine/limits.h"
#include "os/writeback.h"
#include "user/settings.h"

namespace snapshot::engine {
namespace {

using log::RecordHeader;

// A sample costs a read. Recovery learns most from those of the first records, which are the most
// likely to be in the file. Of the later ones, those that follow a flush have one, and a few
// others.
constexpr std::uint64_t well_sampled_records = 8;
constexpr std::uint64_t sampling_interval = 32;

constexpr Status log_is_full = Status::quiet(EMSGSIZE);

// The hole of a cut ends at the edge of a page, whatever their size.
constexpr std::uint64_t far_end = log::longest_file + 1 - gib;

}  // namespace

FileEngine::FileEngine(const Parts& parts, log::EngineKind kind)
    : Engine(parts, kind),
      trail_(log_, header_),
      log_limit_(user::settings.log_limit),
      backlog_(file_, log_, header_) {
  if (user::settings.is_archived) best_effort(bells_.open(log_));  // Without them it only sleeps.
}

void FileEngine::save(Cursor& cursor) const {
  Engine::save(cursor);
  cursor.file = at_;
}

Status FileEngine::load(const Cursor& cursor) {
  at_ = cursor.file;
  return Engine::load(cursor);
}

Status FileEngine::prepare(Commit& commit) {
  TRY(health());
  TRY(wake());
  if (commit.roster != nullptr) TRY(prepare_roster(*commit.roster));
  if (changes_nothing(commit) && commit.number <= at_.end.commit) {
    commit.number = at_.end.commit;
    return keep_file();
  }
  commit.number = std::max(commit.number, at_.end.commit + 1);
  if (commit.number > log::highest_number) return Status::failed(EOVERFLOW, "number a commit");
  std::uint64_t size = size_in_log(commit.changes, commit.holes) + room_for_ends;
  if (commit.roster != nullptr) size += commit.roster->size_of_entries() + (4 * line_size);
  if (is_on_pmem_) size += ((size / log::RecordBuilder::room) + 2) * 2 * line_size;
  const bool fits_batch =
      size <= limits.largest_buffered && commit.holes.empty() && commit.length == real_length();
  if (size > limits.largest_buffered) {
    commit.method = Method::in_place;
    const Status status = prepare_in_place(commit, size);
    if (status.is_ok() || !health().is_ok()) return status;
  }
  commit.method = fits_batch ? Method::batched : Method::streamed;
  for (;;) {
    if (at_.must_checkpoint) TRY(FileEngine::checkpoint());  // R4.
    Status status = data_.reserve(commit);                   // E4.
    if (status.is_ok()) status = make_room(size);            // R2.
    const bool is_at_limit = status.code() == log_is_full.code();
    if (!is_at_limit && (!is_out_of_space(status) || at_.kept.commit == at_.end.commit)) {
      return status;
    }
    TRY(break_oldest_pin(is_at_limit ? Need::limit : Need::space));
  }
}

Status FileEngine::write(const Commit& commit) {
  if (commit.method == Method::none) return Status::ok();
  if (commit.method == Method::in_place) return write_in_place(commit);
  TRY(write_to_log(commit));
  if (at_.end.commit == commit.number) note_written(commit);
  return Status::ok();
}

Status FileEngine::write_to_log(const Commit& commit, Changes cover_samples) {
  INVARIANT(E1, log_length_ != 0);
  INVARIANT(R4, !at_.must_checkpoint);
  const Status status = write_records(commit, cover_samples);
  if (status.is_ok()) return status;
  at_.must_checkpoint = true;  // R4.
  // On a full disk, give back at once what the log has grown by. The first failure counts.
  if (log_length_ != at_.zeroed_length) best_effort(FileEngine::checkpoint());
  return status;
}

void FileEngine::note_written(const Commit& commit) {
  progress_.written = commit.number;
  committed_length_ = real_length_ = commit.length;
  if (commit.roster != nullptr) at_.last_roster = commit.number;
  if (is_fresh()) tail_ = log::Tail::growing;  // Recovery reads it so, once there is a record.
}

Status FileEngine::wait(const Commit& commit) {
  TRY(flush(commit.number));
  return user::settings.is_archived && !commit.is_relaxed ? await_archiver(commit.number)
                                                          : Status::ok();
}

// Those that wait together share a flush: the first makes it, and the rest find it made. They
// must not queue for the lock to learn that, or each would come back alone with its next commit.
Status FileEngine::flush(std::uint64_t number) {
  if (progress_.durable >= number) return health();
  const Flushing flushing(*this, number);
  return !flushing.is_held() || progress_.durable >= number ? health() : flush_now();
}

// The flush lock is held.
Status FileEngine::flush_now() {
  TRY(health());
  const std::uint64_t written = progress_.written;
  TRY(vital(log_.sync_data()));  // R1, and this is the commit.
  progress_.durable = written;
  ++progress_.flushes;
  return Status::ok();
}

// Threads may be in here side by side, while another uses the engine.
Status FileEngine::await_archiver(std::uint64_t number) {
  constexpr std::uint64_t longest_wait = 10'000;
  std::optional<std::uint64_t> shown = 0;
  TRY(log::give_notice(log_, log::Notice::durable, number, shown));
  bells_.ring(log::board::feeds_bell_at);
  for (const os::Patience patience(longest_wait); !patience.is_over();) {
    std::optional<std::uint64_t> archived;
    TRY(log::read_notice(log_, log::Notice::archived, number, archived));
    if (archived) return Status::ok();
    bells_.wait(log::board::writers_bell_at, os::millisecond);
  }
  return Status::refused(ETIMEDOUT, Subject::none,
                         "the commit is made, and durable here, but the archive has not "
                         "acknowledged it in ten seconds; see that snapshot archive is running");
}

Status FileEngine::apply(const Commit& commit) {
  return commit.method == Method::streamed ? vital(apply_durable()) : apply_durable();
}

// A small commit's records go to the log in one call. Its holes come first.
Status FileEngine::write_records(const Commit& commit, Changes cover_samples) {
  const Extent cut = Extent::between(commit.length, std::max(far_end, real_length()));
  std::span<const Extent> cuts(&cut, commit.length < real_length() ? 1 : 0);  // R5.
  std::span<const Extent> holes = commit.holes;
  Changes changes = commit.changes;
  bool lacks_number = commit.number != at_.end.commit + 1;
  const log::Roster* roster = commit.roster;
  const bool awaits_decision = roster != nullptr && roster->needs_decisions;
  const bool is_cover = commit.method == Method::in_place;
  bool is_last = false;
  log::Place end = at_.end;
  std::uint64_t offset = end.offset(header_);
  buffered_.clear();
  for (std::uint16_t flags = 0; !is_last; flags = RecordHeader::continuation) {
    if (!cuts.empty()) {
      cuts = cuts.subspan(fill_with_holes(record_, cuts));
      flags |= RecordHeader::holes | RecordHeader::cut;
    } else if (!holes.empty()) {
      holes = holes.subspan(fill_with_holes(record_, holes));
      flags |= RecordHeader::holes;
    } else if (!changes.empty() || (!lacks_number && roster == nullptr)) {
      const std::size_t count = fill_with_new_bytes(record_, changes);
      tally_.bytes += record_.entries().size();
      if (!is_cover) TRY(add_samples(changes.first(count), end.sequence));
      changes = changes.subspan(count);
    } else if (roster != nullptr) {
      std::exchange(roster, nullptr)->fill(record_);
      flags |= RecordHeader::roster;
    } else {
      log::RecordBuilder::Entries(record_).add({0, word_size}, bytes_of(commit.number).data());
      flags |= RecordHeader::number;
      lacks_number = false;
    }
    is_last = changes.empty() && holes.empty() && !lacks_number && roster == nullptr;
    if (is_last && !awaits_decision) flags |= RecordHeader::ends_commit;
    if (is_on_pmem_) flags |= RecordHeader::in_series;
    if (is_cover) flags |= RecordHeader::cover;
    for (const auto& [target, bytes] : std::exchange(cover_samples, {})) {
      record_.add_sample(target, bytes);
    }
    const Bytes record = record_.finish({.sequence = end.sequence,
                                         .length = commit.length,
                                         .link = at_.synced.last_synced(),
                                         .flags = flags},
                                        header_.salt);
    TRY(buffered_.append(is_on_pmem_ ? record_.lines() : record));
    end.pass(log::Record::at(record).header, commit.number);
    if (is_last) {
      TRY(add_trailer(end));
    } else if (buffered_.size() < limits.largest_buffered / 4) {
      continue;
    }
    INVARIANT(R2, end.offset(header_) + trailer_size <= log_length_);
    const Status status = log_.write(offset, buffered_);
    // A file system that never overwrites in place can be full even here.
    TRY(is_out_of_space(status) ? status : vital(status));
    const Extent written = {offset, buffered_.size()};
    if (!is_last || awaits_decision)
      os::start_writeback(log_, is_last ? whole_pages(written) : written);
    offset += buffered_.size();
    buffered_.clear();
  }
  (awaits_decision ? part_end_ : at_.end) = end;
  show_tally();
  return Status::ok();
}

// The seal tells recovery that damage to the synced records is no torn end, and tells readers which
// are durable. The next record replaces it.
Status FileEngine::add_trailer(const log::Place& end) {
  tally_.flushes = progress_.flushes;
  TRY(buffered_.append(
      bytes_of(log::seal_of(end.sequence, at_.synced.last_synced(), header_.salt))));
  return buffered_.append(bytes_of(tally_));
}

Status FileEngine::seal() {
  buffered_.clear();
  TRY(add_trailer(at_.end));
  return log_.write(at_.end.offset(header_), buffered_);
}

Status FileEngine::add_samples(Changes changes, std::uint64_t sequence) {
  const std::uint64_t ordinal = sequence - header_.first_sequence;
  const bool is_early = ordinal < well_sampled_records;
  if (!is_early && sequence != at_.synced.sequence && ordinal % sampling_interval != 0) {
    return Status::ok();
  }
  // Under a pin these records are far from the file, and a read would need all before them.
  if (at_.applied.commit < at_.synced.commit || at_.applied.commit < at_.end.last_holes ||
      at_.end.position - at_.applied.position > limits.longest_log) {
    return Status::ok();
  }
  TRY(backlog_.update(at_.applied, at_.end));
  Status status;
  for_each_sample(changes, is_early ? log::most_samples : 1, [&](std::size_t, Extent target) {
    std::array<std::byte, word_size> old{};
    if (status.is_ok()) {
      status =
          backlog_.overlay().read(target.start, {old.data(), target.length}, limits.most_pieces);
    }
    record_.add_sample(target, old.data());
  });
  return status;
}

// The stand-in needs room on the disk too.
Status FileEngine::with_overlay(FunctionRef<Status(log::Overlay&)> use) {
  for (;;) {
    Status status = backlog_.update(at_.applied, at_.end);
    if (status.is_ok()) status = use(backlog_.overlay());
    if (!is_out_of_space(status) || at_.applied.commit == at_.end.commit) return status;
    TRY(break_oldest_pin(Need::space));
  }
}

Status FileEngine::read(std::uint64_t offset, MutableBytes buffer, Bytes& bytes) {
  bytes = buffer;
  return with_overlay(
      [&](log::Overlay& overlay) { return overlay.read(offset, buffer, limits.most_pieces); });
}

Status FileEngine::for_each_data(Extent extent, FunctionRef<Status(Extent)> visit) {
  if (at_.applied.commit == at_.end.commit) return file_.for_each_data(extent, visit);
  return with_overlay([&](log::Overlay& overlay) { return overlay.for_each_data(extent, visit); });
}

// The pages of a commit that is not yet durable are still private in the working copy.
bool FileEngine::is_behind() const {
  return at_.applied.commit < std::max<std::uint64_t>(progress_.durable, at_.end.last_holes) ||
         data_.length() != real_length();
}

Status FileEngine::for_each_stand_in(Extent pages, log::Overlay::StandInVisitor visit) {
  if (is_behind() && health().is_ok()) best_effort(apply_durable());  // That may be enough.
  if (!is_behind()) return Status::ok();
  data_.reserve_always();
  return with_overlay([&](log::Overlay& overlay) {
    return overlay.for_each_stand_in(pages, data_.length(), real_length(), visit);
  });
}

void FileEngine::release_buffers() {
  buffered_.release();
  batch_.release();
  trail_.release();
  backlog_.release_buffers();
}

Status FileEngine::make_room(std::uint64_t size) {
  if (has_room(size)) [[likely]] {
    return Status::ok();
  }
  // If the disk is too full for a longer log, the one that there is may do.
  const bool is_usual = size <= limits.largest_buffered;
  const auto needed = [&] { return at_.end.offset(header_) + size; };
  if (is_usual && needed() <= std::min(limits.longest_log, log_limit_)) {
    const Status status = extend_with_zeros(needed());
    if (status.is_ok() || !health().is_ok()) return status;
  }
  TRY(FileEngine::settle());
  {
    log::Applying applying(log_, log::Applying::Role::commits);
    log::Readers readers;
    TRY(applying.try_take());
    TRY(find_readers(readers));
    if (applying.is_taken()) TRY(turn_over(readers));
  }
  const bool is_empty = at_.end.offset(header_) == log::first_redo_record;
  if (needed() > log_limit_ && !is_empty) return log_is_full;
  if (needed() <= log_length_) return Status::ok();
  if (is_usual) return extend_with_zeros(needed());
  const Flushing flushing(*this);
  return allocate_log(needed());
}

// The log is filled with zeros, so that a flush of a record has no metadata to write.
Status FileEngine::extend_with_zeros(std::uint64_t needed) {
  const Flushing flushing(*this);
  const std::uint64_t step = std::min(3 * log_length_, limits.longest_log / 8);
  const std::uint64_t wanted = needed <= limits.longest_log
                                   ? std::min(log_length_ + step, limits.longest_log)
                                   : log_length_ + limits.longest_log;
  const std::uint64_t length = std::max(needed, std::min(wanted, log_limit_));
  const Status status = log_.write_zeros(Extent::between(log_length_, length));
  if (!status.is_ok()) best_effort(log_.truncate(log_length_));  // Only to give the space back.
  TRY(status);
  TRY(vital(log_.sync_data()));  // R2.
  log_length_ = length;
  if (length <= limits.longest_log || at_.end.offset(header_) == log::first_redo_record) {
    at_.zeroed_length = length;
  }
  return Status::ok();
}

}  // namespace snapshot::engine
