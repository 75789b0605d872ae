// How a private working copy becomes a shared one, and how an unrelated process joins it.

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "log/label.h"
#include "os/descriptor.h"
#include "os/memory.h"
#include "os/pause.h"
#include "region/seat.h"
#include "user/report.h"

namespace snapshot::region {
namespace {

using share::Board;

// To copy more than this would hold up a fork for too long.
constexpr std::uint64_t most_data_at_fork = 64 * mib;

constexpr Status pinned_pages = Status::refused(
    ENOTSUP, Subject::none,
    "cannot begin to share it, since direct I/O or io_uring may write its pages at any time; set "
    "SNAPSHOT_SHARE=always");

constexpr Status foreign_copy = Status::refused(EBUSY, Subject::copy,
                                                "is damaged, or from another run or release of "
                                                "Snapshot; end the processes that write the file");

}  // namespace

Status Region::share(bool is_named) {
  if (is_shared()) return is_named ? storage_.name_copy() : Status::ok();
  seat_.wait_for_flushes();
  if (is_named) TRY(storage_.close_gate());
  const Status status = make_shared_copy(is_named);
  if (!is_shared()) {
    if (membership_.has_turn()) membership_.end_turn();
    membership_.withdraw();
    tracker_.exchange.close();
    storage_.drop_copy();
  }
  storage_.open_gate();
  return status;
}

// All that can fail comes before the pages are replaced.
Status Region::make_shared_copy(bool is_named) {
  TRY(engine_->wake());
  TRY(engine_->settle());
  TRY(engine_->release_peers());  // Then no other file's thread uses the board while it moves.
  if (copy_.is_mapped() && copy::page_watcher->may_have_pinned_pages()) return pinned_pages;
  TRY(storage_.create_copy(is_named));
  Owned<copy::SharedCopy> shared =
      make<copy::SharedCopy>(storage_.copy(), Board::bytes_start, tracker_);
  if (!shared) return out_of_memory;
  TRY(shared->resize(engine_->real_length()));
  TRY(shared->reach(engine_->real_length()));
  TRY(fill(*shared));
  TRY(tracker_.exchange.map(storage_.copy(), Board::sheets_start));
  TRY(storage_.allow_writers());
  TRY(storage_.log().birth(board_.log));
  TRY(membership_.enter(storage_.copy()));
  membership_.self()->is_member = membership_.self()->is_writer = true;
  membership_.take_turn();
  board_.layout = share::own_layout;
  board_.engine = engine_->kind();
  board_.room = engine_->real_length();
  board_.is_running = true;

  const auto move = [&] { return move_into(shared); };
  const Status status = copy_.is_mapped() ? os::with_other_threads_held(move) : move();
  if (!is_shared()) return status;
  if (!status.is_ok()) engine_->stop();  // Stores to some mapping would reach no commit.
  seat_.is_shared = has_caught_up_ = true;
  engine_->share();
  tracker_.note_folded();
  note_if_unseen();
  if (user::settings.is_verbose)
    user::say("%s: its working copy is shared", storage_.path().c_str());
  return status;
}

// Copies the last commit, but for what the program has made holes of since.
Status Region::fill(const copy::SharedCopy& shared) {
  Vector<std::byte> buffer;
  TRY(buffer.resize(256 * kib));
  const auto copy_part = [&](Extent data) {
    for (const Extent part : Pieces(data, buffer.size())) {
      Bytes bytes;
      TRY(engine_->read(part.start, {buffer.data(), part.length}, bytes));
      TRY(shared.write(part.start, bytes));
    }
    return Status::ok();
  };
  return engine_->for_each_data({0, engine_->committed_length()}, [&](Extent data) {
    return copy_.holes().for_each_gap(data, copy_part);
  });
}

// No other thread runs meanwhile.
Status Region::move_into(Owned<copy::SharedCopy>& shared) {
  TRY(copy_.copy_private_pages(*shared, engine_->real_length()));
  TRY(storage_.copy().write(0, bytes_of(board_)));
  TRY(map_board());
  tracker_.exchange.open(thread().process);
  has_private_list_ = !tracker_.publish_lists();
  return copy_.become_shared(std::move(shared));
}

Status Region::map_board() {
  Extent range = {address_of(&board_), Board::size};
  return os::map(range, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, storage_.copy().fd(), 0);
}

// The storage has the others' log and copy.
Status Region::join_others() {
  std::uint64_t size = 0;
  os::Birth log;
  TRY(storage_.copy().length(size));
  TRY(storage_.log().birth(log));
  if (size < Board::bytes_start) return foreign_copy;
  TRY(map_board());
  if (board_.layout != share::own_layout) return foreign_copy;
  Owned<copy::SharedCopy> shared =
      make<copy::SharedCopy>(storage_.copy(), Board::bytes_start, tracker_);
  if (!shared) return out_of_memory;
  TRY(copy_.become_shared(std::move(shared)));
  TRY(tracker_.exchange.map(storage_.copy(), Board::sheets_start));
  seat_.is_shared = true;
  TRY(enter());
  has_private_list_ = !tracker_.publish_lists();
  membership_.take_turn();
  // The last of them may have ended meanwhile.
  if (!board_.is_running || board_.log != log) return storage::nobody_to_join;
  return take_part(nullptr);
}

Status Region::enter() {
  TRY(membership_.enter(storage_.copy()));
  tracker_.exchange.open(thread().process);
  return Status::ok();
}

// Makes a member of a process that has the turn, and a writer's lock on the log of a run that is
// on.
Status Region::take_part(const Spared* spared) {
  Status status = make_engine(board_.engine);
  if (status.is_ok()) {
    engine_->share();
    board_.last_holder = 0;
    status = catch_up();
  }
  if (!status.is_ok()) {
    drop_engine();
    return status;
  }
  membership_.self()->is_member = true;
  membership_.suspect();
  bury_dead(spared);
  return Status::ok();
}

void Region::note_if_unseen() {
  share::Process* self = membership_.self();
  if (self != nullptr && (tracking_ == user::Tracking::pages || has_private_list_)) {
    self->is_unseen = true;
  }
}

Status Region::allow_second_address() {
  if (is_shared()) return Status::ok();
  if (user::settings.share == user::Share::never) return copy::second_address;
  TRY(become_writer());
  return share(false);
}

Status Region::map(copy::MapRequest& request) {
  // A private mapping counts against RLIMIT_DATA, and a shared one does not. The kernel grants one
  // that replaces a reservation whatever the limit, and would then refuse the program's heap.
  if (!is_shared() && !is_inherited() && user::settings.share != user::Share::never &&
      request.in_file().end() > os::private_memory_allowed() / 8) {
    best_effort(share(false));  // There may be room for a private one.
  }
  const copy::MapRequest asked = request;
  const Status status = copy_.map(request);
  const bool is_for_being_private =
      !status.is_quiet() &&
      (status.code() == copy::second_address.code() || status.code() == ENOMEM);
  if (!is_for_being_private || is_shared() || user::settings.share == user::Share::never) {
    return status;
  }
  TRY(allow_second_address());
  request = asked;
  return copy_.map(request);
}

// Two mappings with one address are enough for a program that maps more of a file before it unmaps
// the less, and save the copying of a large file. They cannot have rights of their own.
void Region::make_way_for(const copy::MapRequest& request) {
  if (is_shared() || is_inherited() || user::settings.share == user::Share::never ||
      (request.flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) != 0) {
    return;
  }
  std::uint64_t mapped_end = 0;
  bool has_other_rights = false;
  for (const copy::Span& span : copy_.spans_in(request.in_file())) {
    if (span.users == 0) continue;
    mapped_end = span.extent.end();
    has_other_rights |= span.traits.protection != request.protection;
  }
  const bool overlaps_within = mapped_end >= request.in_file().end();
  // If it fails, one address must do.
  if (has_other_rights || (overlaps_within && is_cheap_to_copy())) best_effort(share(false));
}

void Region::prepare_for_fork(bool at_any_size) {
  const track::DirtyList* own = track::existing_list(tracker_);
  forks_in_loan_ = own != nullptr && own->has_loans();
  try_to_wake();  // The child knows its parent's run by the label.
  if (!is_shared() && !is_inherited() && user::settings.share != user::Share::never &&
      (at_any_size || is_cheap_to_copy())) {
    const Status status = share(false);
    if (user::settings.is_verbose) best_effort(report(status));  // The child only gets a view.
  }
  if (is_shared()) {
    board_.has_children = true;
  } else if (log::Standing standing;
             run_ == 0 && log::read_standing(storage_.file(), standing).is_ok() && standing.label) {
    run_ = standing.label->run;
  }
}

// The copy must not take the room or the descriptors that the program needs, or meet a limit as it
// grows.
bool Region::is_cheap_to_copy() {
  if (is_too_large_ || os::longest_allowed() < log::longest_file) return false;
  std::uint64_t size = 0;
  const auto count = [&](Extent data) {
    size += data.length;
    return size <= most_data_at_fork ? Status::ok() : Status::quiet(ECANCELED);
  };
  // The committed data rules out a large file in one look, and for_each_data takes many.
  Status status = copy_.holes().for_each_gap(
      {0, length()}, [&](Extent part) { return for_each_committed_data(part, count); });
  if (status.is_ok()) {
    size = 0;
    status = for_each_data({0, length()}, count);
  }
  is_too_large_ = size > most_data_at_fork || !os::has_descriptors_to_spare();
  return status.is_ok() && !is_too_large_ &&
         storage_.file().free_space() / 4 > size + (4 * Board::size);
}

}  // namespace snapshot::region
