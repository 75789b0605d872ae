// What a fork child may do with the files that it inherits. It takes no part in one until it
// stores, writes, syncs or locks, so a child that does none of those holds up nothing.

#include <cerrno>
#include <memory>

#include "log/label.h"
#include "os/memory.h"
#include "region/seat.h"

namespace snapshot::region {
namespace {

constexpr Status only_a_view = Status::refused(
    EROFS, Subject::none,
    "a child process may only read it while its parent has a private working copy; set "
    "SNAPSHOT_SHARE=always");

constexpr Status opened_since = Status::refused(
    ESTALE, Subject::none,
    "a child process cannot take it over, since it has been opened again after the parent's end; "
    "what the child has stored is not kept, so open and map the file anew");

// A daemon's first store races with its parent's exit.
constexpr unsigned longest_wait_for_parent = 1000;  // In milliseconds.

}  // namespace

void Region::become_inherited() {
  if (engine_) engine_->abandon();
  drop_engine();
  membership_.forget();
  storage_.leave_parent();
  copy_.leave_parent();
  has_caught_up_ = has_private_list_ = is_watched_ = has_waited_ = false;
  if (!is_shared()) return;
  tracker_.exchange.open(0);
  if (tracking_ != user::Tracking::pages && !forks_in_loan_) return;
  // Nothing will tell of its stores, so the others must know of it from the start.
  if (watch_for_stores().is_ok()) {
    membership_.self()->is_unseen = true;
  } else {
    board_.has_stranger = true;
  }
}

Status Region::watch_for_stores() {
  if (!std::exchange(is_watched_, true)) {
    best_effort(copy_.shared()->find_stored());  // Or all the pages count as stored to.
    copy_.shared()->stored().clear();
  }
  return enter();
}

bool Region::follow_parent() {
  if (is_shared()) return board_.is_running ? storage_.has_live_log(board_.log) : is_file_as_left();
  std::uint64_t length = 0;
  if (storage_.file().length(length).is_ok()) copy_.set_length(std::min(copy_.length(), length));
  return storage_.log_exists();
}

bool Region::is_file_as_left() const {
  os::Stamp stamp;
  return !board_.is_spoilt && storage_.file().stamp(stamp).is_ok() && stamp == board_.stamp &&
         !storage_.log_exists();
}

Status Region::become_writer() {
  if (!is_shared()) return is_inherited() ? take_over_view() : Status::ok();
  if (is_inherited()) {
    Spared spared;
    if (is_watched_ || !first_store.empty()) TRY(find_spared(spared));
    TRY(join(spared.pages.empty() ? nullptr : &spared));
  }
  if (membership_.self()->is_writer) return Status::ok();
  membership_.self()->is_writer = true;
  tracker_.listener = nullptr;
  note_if_unseen();
  return Status::ok();
}

Status Region::find_spared(Spared& spared) {
  bool is_exact = false;
  spared.stored = first_store;
  return find_own_pages(spared.pages, is_exact);
}

// Finds the pages that a guest may have stored to. If that `is_exact`, it has stored to each.
Status Region::find_own_pages(ExtentSet& pages, bool& is_exact) {
  copy::SharedCopy& shared = *copy_.shared();
  is_exact = is_watched_ && shared.can_watch();
  if (!is_exact) return shared.find_touched(pages);
  TRY(shared.find_stored());
  for (const Extent run : shared.stored().runs()) TRY(pages.add(run));
  return Status::ok();
}

// For the end of a child whose stores have no marks. One that may only have read must not commit
// what another is in the middle of, so it becomes no writer, and commits only if it is the last.
Status Region::join_if_stored() {
  if (!is_watched_ || (membership_.self() != nullptr && membership_.self()->is_writer)) {
    return Status::ok();
  }
  ExtentSet pages;
  bool is_exact = false;
  TRY(find_own_pages(pages, is_exact));
  if (pages.empty()) return Status::ok();
  return is_exact ? become_writer() : follow_parent() ? join() : Status::ok();
}

Status Region::join(const Spared* spared) {
  if (!is_shared()) return take_over_view();
  TRY(enter());
  membership_.take_turn();
  const Status status = board_.is_running ? resume_run(spared) : begin_next_run(spared);
  if (!status.is_ok()) {
    storage_.stop_writing();
    membership_.end_turn();
    return status;
  }
  announce();
  return Status::ok();
}

Status Region::resume_run(const Spared* spared) {
  const Status status = storage_.resume(board_.log);
  TRY(status.code() == storage::nobody_to_join.code() ? opened_since : status);
  return take_part(spared);
}

// The last member has left the file complete, and the working copy equal to it.
Status Region::begin_next_run(const Spared* spared) {
  if (!is_file_as_left()) return opened_since;
  const auto begin = [&] {
    std::construct_at(&board_.progress);
    TRY(storage_.open_again());
    // Another process may have come between the look and the lock.
    os::Stamp stamp;
    TRY(storage_.file().stamp(stamp));
    if (stamp != board_.stamp) return opened_since;
    TRY(begin_run(false));
    TRY(engine_->wake());
    TRY(storage_.allow_writers());
    return storage_.log().birth(board_.log);
  };
  const Status status = begin();
  if (status.is_ok()) {
    engine_->save(board_.cursor);
    board_.engine = engine_->kind();
    board_.needs_repair = false;
    board_.is_running = true;
  } else {
    storage_.give_up_log();
  }
  drop_engine();
  return status.is_ok() ? take_part(spared) : status;
}

// The parent's private pages may be older or newer than its last commit, so they are dropped.
Status Region::take_over_view() {
  const unsigned patience = std::exchange(has_waited_, true) ? 0 : longest_wait_for_parent;
  if (!storage_.is_left_alone(patience)) return only_a_view;
  log::Standing standing;
  struct stat info{};
  TRY(log::read_standing(storage_.file(), standing));
  TRY(storage_.file().stat(info));
  if (standing.label && standing.label->run != run_) return opened_since;
  const auto begin = [&] {
    TRY(os::renew({address_of(&board_), share::Board::size}));
    TRY(storage_.open_again());
    membership_.found();
    TRY(begin_run(false));
    TRY(copy_.start_afresh());
    return copy_.show_stand_ins(whole_pages({0, length()}));
  };
  if (const Status status = begin(); !status.is_ok()) {
    drop_engine();
    storage_.give_up_log();
    copy_.leave_parent();
    return status;
  }
  run_ = 0;
  seat_.set_id(os::FileId::of(info));
  announce();
  return Status::ok();
}

}  // namespace snapshot::region
