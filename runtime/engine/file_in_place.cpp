// How the file engine writes a large commit only once, if most of it goes where the file has holes.
//
// The log gets a cover in the commit's place. That is a commit which changes nothing: it makes a
// hole of every page that is about to be written, and puts back the few that had data. Recovery and
// readers need to know no more than that. The new bytes then go straight to the file, and the
// checkpoint that disowns the cover is the moment of the commit.
//
//   prepared --write the cover, flush--> covered --write the file, flush--> written --header-->
//   gone

#include <algorithm>

#include "engine/file_engine.h"
#include "engine/limits.h"
#include "os/writeback.h"

namespace snapshot::engine {
namespace {

// Changes that lie end to end go in one call, and the device begins on them during the next.
Status write_changes(const os::File& file, Changes changes) {
  constexpr std::uint64_t longest_run = 512 * kib;
  while (!changes.empty()) {
    auto [run, bytes] = changes.front();
    for (changes = changes.subspan(1); !changes.empty() && run.length < longest_run;
         changes = changes.subspan(1)) {
      const Change& next = changes.front();
      if (next.target.start != run.end() || next.bytes != bytes + run.length) break;
      run.length += next.target.length;
    }
    TRY(file.write(run.start, {bytes, run.length}));
    if (run.length >= longest_run) os::start_writeback(file, run);
  }
  return Status::ok();
}

}  // namespace

// Gives up, with ECANCELED, if the pages that have data come to more than `most` bytes.
Status FileEngine::Cover::find(const os::File& file, std::uint64_t length, Changes covered,
                               std::uint64_t most) {
  TRY(new_bytes.append(covered));
  std::ranges::sort(new_bytes, {}, [](const Change& change) { return change.target.start; });
  const Extent old_pages = whole_pages({0, length});
  const Extent span = Extent::between(new_bytes[0].target.start, new_bytes.back().target.end());
  ExtentSet data;
  ExtentSet kept;
  TRY(file.for_each_data(whole_pages(span).within(old_pages), [&](Extent run) {
    return data.runs().size() > covered.size() ? Status::quiet(ECANCELED)
                                               : data.add(whole_pages(run));
  }));
  std::uint64_t size = 0;
  for (const Change& change : new_bytes) {
    if (!old_pages.overlaps(change.target)) break;
    TRY(holes.add(whole_pages(change.target)));
    if (!data.overlaps(change.target) || kept.overlaps(change.target)) continue;
    size += page_size();
    TRY(size > most ? Status::quiet(ECANCELED) : kept.add(whole_pages(change.target)));
  }
  take_samples(kept);

  TRY(old_bytes.resize(size));
  std::byte* next = old_bytes.data();
  for (const Extent pages : kept.runs()) {
    for (const Extent block : Pieces(pages.within({0, length}), block_size)) {
      TRY(file.read(block.start, {next, block.length}));
      TRY(changes.push({block, next}));
      next += block.length;
    }
  }
  return Status::ok();
}

// The file gets these words from the copies, since a thread may store to them meanwhile.
void FileEngine::Cover::take_samples(const ExtentSet& kept) {
  for_each_sample(new_bytes, log::most_samples, [&](std::size_t index, Extent target) {
    if (kept.overlaps(target)) return;
    Change& rest = new_bytes[index];
    std::byte* copy = sampled_bytes[sample_count].data();
    arch::copy_unseen(copy, rest.bytes, target.length);
    samples[sample_count++] = {target, copy};
    rest = {Extent::between(target.end(), rest.target.end()), rest.bytes + target.length};
  });
}

// It fails if the commit must go through the log, for whatever reason.
Status FileEngine::prepare_in_place(const Commit& commit, std::uint64_t size) {
  constexpr Status unsuited = Status::quiet(ECANCELED);
  const bool has_long_runs = size >= commit.changes.size() * limits.shortest_in_place;
  if (kind() != log::EngineKind::file || is_shared_ || commit.roster != nullptr ||
      header_.has(log::Header::archived) || log::is_standby(header_.run) || !has_long_runs ||
      !commit.holes.empty() || commit.length != real_length() || at_.must_checkpoint) {
    return unsuited;
  }
  TRY(settle());
  if (is_behind()) return unsuited;
  Owned<Cover> cover = make<Cover>(log_);
  if (!cover) return out_of_memory;
  TRY(cover->find(file_, committed_length_, commit.changes,
                  std::min(size, limits.largest_buffered * 2) / 4));
  TRY(data_.reserve(commit));  // E4.
  const std::uint64_t size_of_cover =
      size_in_log(cover->changes, cover->holes.runs()) + log::size_of_records(1) + room_for_ends;
  TRY(make_room(size_of_cover));

  log::Readers readers;
  TRY(cover->applying.try_take());
  TRY(find_readers(readers));
  if (!cover->applying.is_taken() || readers.any()) return unsuited;               // R7.
  if (at_.end.offset(header_) != log::first_redo_record) TRY(turn_over(readers));  // R7.
  if (!has_room(size_of_cover)) return unsuited;
  cover_ = std::move(cover);
  return Status::ok();
}

Status FileEngine::write_in_place(const Commit& commit) {
  const Owned<Cover> cover = std::move(cover_);
  TRY(write_to_log({.changes = cover->changes,
                    .holes = cover->holes.runs(),
                    .length = committed_length_,
                    .method = Method::in_place,
                    .number = commit.number},
                   cover->taken_samples()));
  TRY(flush_part());  // R7.
  at_.synced = at_.end;
  TRY(vital(seal()));  // If this writer fails, a reader must not choose the commit before.
  TRY(vital(data_.times().own_write([&] {
    TRY(write_changes(file_, cover->taken_samples()));
    return write_changes(file_, cover->new_bytes);
  })));
  tally_.bytes += size_of_entries(commit.changes);
  at_.end.length = commit.length;
  at_.applied = at_.synced = at_.end;
  note_written(commit);
  return vital(turn_over({}));  // R3, and this is the commit.
}

}  // namespace snapshot::engine
