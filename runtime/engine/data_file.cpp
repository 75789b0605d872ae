#include "engine/data_file.h"

#include "os/journalled_data.h"

namespace snapshot::engine {
namespace {

// Where that can waste little, so many blocks are set aside at once, to save system calls.
constexpr std::uint64_t blocks_in_chunk = 16;

// Whether its holes are so few that to fill them all would not matter.
bool is_nearly_full(const os::File& file) {
  struct stat info{};
  return file.stat(info).is_ok() && info.st_blocks * S_BLKSIZE >= info.st_size - (info.st_size / 8);
}

}  // namespace

DataFile::DataFile(const os::File& file, os::Onlookers& onlookers)
    : file_(file),
      onlookers_(onlookers),
      times_(file, onlookers),
      must_reserve_(!file.is_in_memory()),
      reserves_with_zeros_(must_reserve_ && os::has_journalled_data(file)) {}

Status DataFile::measure() {
  return times_.own_write([&] { return file_.length(length_); });  // Only to note the time.
}

void DataFile::load(const Cursor& cursor) {
  if (cursor.frees != frees_) forget_reserved();
  frees_ = cursor.frees;
  length_ = cursor.file_length;
  times_.load(cursor.times);
}

void DataFile::forget_reserved() {
  const os::Guard guard(lock_);
  reserved_.clear();
  ++frees_;
}

Status DataFile::check_length() const {
  std::uint64_t length = 0;
  TRY(file_.length(length));
  if (length == length_ || onlookers_.has_helped()) return Status::ok();
  return Status::refused(ESTALE, Subject::none,
                         "a process without Snapshot or a raw system call changed its length, so "
                         "stores past the old end are not kept; run every writer under Snapshot");
}

Status DataFile::check_untouched() {
  const Status length = times_.own_write([&] { return check_length(); });
  if (!times_.has_ever_seen_outsider()) return length;
  return Status::refused(ESTALE, Subject::none,
                         "it was written by a route that Snapshot cannot see, so the mapping may "
                         "not agree with it; close the file and open it again");
}

Status DataFile::truncate(std::uint64_t length) {
  if (length < length_) forget_reserved();
  TRY(times_.own_write([&] { return file_.truncate(length); }));
  length_ = length;
  return Status::ok();
}

Status DataFile::truncate_unless_held(std::uint64_t length, bool& is_done) {
  TRY(times_.own_write(
      [&] { return onlookers_.unless_held([&] { return file_.truncate(length); }, is_done); }));
  if (is_done) length_ = length;
  return Status::ok();
}

Status DataFile::reserve_unless_held(Extent extent) {
  bool is_done = false;
  return onlookers_.unless_held([&] { return file_.reserve(extent); }, is_done);
}

Status DataFile::reserve_for_stores(Extent extent) {
  return times_.own_write_blindly([&] { return reserve_unless_held(extent); });
}

Status DataFile::allocate(Extent extent) {
  TRY(times_.own_write([&] { return reserve_unless_held(extent); }));
  return allocated_.add(extent);
}

Status DataFile::plan_hole(Extent hole) {
  must_reserve_ = true;
  return allocated_.remove(hole);
}

Status DataFile::punch(std::span<const Extent> holes) {
  for (const Extent hole : holes) TRY(times_.own_write([&] { return file_.punch(hole); }));
  if (!holes.empty()) note_punched();
  return Status::ok();
}

void DataFile::note_punched() {
  for (const Extent run : allocated_.runs()) {
    const Extent part = run.within({0, length_});
    // If another has taken the room meanwhile, the commit that needs it will say so.
    if (!part.empty()) best_effort(times_.own_write([&] { return file_.reserve(part); }));
  }
  allocated_.clear();
  forget_reserved();
}

Status DataFile::reserve_missing(const Commit& commit) {
  const os::Guard guard(lock_);
  missing_.clear();
  for (const Change& change : commit.changes) TRY(note_if_missing(change.target.start));
  return reserve_noted(commit.lane == 0 ? Step::commit : Step::commit_in_lane);
}

Status DataFile::reserve_missing(Bytes entries, Step step) {
  const os::Guard guard(lock_);
  missing_.clear();
  TRY(log::for_each_entry(entries, [&](std::uint64_t offset, Bytes) LOCKS_UNCHECKED {
    return note_if_missing(offset);  // The analysis does not see the guard from in here.
  }));
  return reserve_noted(step);
}

bool DataFile::is_reserved(std::uint64_t block) const {
  return (reserved_.get(block / 64) & bit_run(block % 64, 1)) != 0;
}

Status DataFile::note_if_missing(std::uint64_t offset) {
  const std::uint64_t block = offset / block_size;
  if (is_reserved(block)) return Status::ok();
  if (missing_.empty() || block - missing_.back().start > missing_.back().length) {
    return missing_.push({block, 1});
  }
  if (block == missing_.back().end()) ++missing_.back().length;
  return Status::ok();
}

Status DataFile::reserve_noted(Step step) {
  if (missing_.empty()) return Status::ok();
  const auto set_aside = [&]() LOCKS_UNCHECKED {
    const bool has_few_holes = is_nearly_full(file_);
    for (const Extent blocks : missing_) TRY(reserve_blocks(blocks, has_few_holes));
    return Status::ok();
  };
  const auto reserve = [&] {
    bool is_done = false;
    return step == Step::apply ? set_aside() : onlookers_.unless_held(set_aside, is_done);
  };
  // Another lane's stores would pass for an outsider's, and so would those just applied.
  return step == Step::commit ? times_.own_write(reserve) : times_.own_write_blindly(reserve);
}

Status DataFile::reserve_blocks(Extent blocks, bool has_few_holes) {
  if (blocks.length == 1 && is_reserved(blocks.start)) return Status::ok();  // With its chunk.
  const std::uint64_t in_file = round_up(length_, block_size) / block_size;
  const bool follows_on = blocks.start >= 64 && is_reserved(blocks.start - 1) &&
                          reserved_.get((blocks.start / 64) - 1) == bit_run(0, 64);
  if (has_few_holes || follows_on) {
    const std::uint64_t end = std::min(round_up(blocks.end(), blocks_in_chunk), in_file);
    blocks =
        Extent::between(round_down(blocks.start, blocks_in_chunk), std::max(end, blocks.end()));
  }
  const Extent pages = whole_pages({blocks.start * block_size, blocks.length * block_size});
  TRY(reserves_with_zeros_ ? os::fill_holes(file_, pages.within({0, length_}))
                           : file_.reserve(pages));
  // The rest must get its zeros once the file has grown over it.
  if (reserves_with_zeros_) blocks = blocks.within({0, length_ / block_size});
  for (const Extent part : Pieces(blocks, 64)) {
    std::uint64_t* bits = reserved_.find_or_add(part.start / 64);
    if (bits == nullptr) return out_of_memory;
    *bits |= bit_run(part.start % 64, part.length);
  }
  return Status::ok();
}

}  // namespace snapshot::engine
