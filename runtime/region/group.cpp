#include "region/group.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <utility>

#include "region/registry.h"
#include "share/waiting.h"
#include "user/closes.h"
#include "user/report.h"

namespace snapshot::region {
namespace {

void warn_of_fleeting_peer(const Path& path) {
  static constinit std::atomic<bool> has_warned = false;
  if (has_warned.exchange(true)) return;
  user::say(
      "%s: it is in memory, but is committed with a file that outlasts a reboot, so the two will "
      "then be out of step; keep them on one kind of file system",
      path.c_str());
}

}  // namespace

// To map and unmap a group's two lists for each commit is slow, so one pair is kept.
struct Group::Spare {
  std::atomic<bool> is_taken = false;
  Vector<Part> parts;
  Vector<log::Peer> peers;
};
constinit Immortal<Group::Spare> Group::spare_;

Group::Group() : has_spare_(!spare_->is_taken.exchange(true)) {
  if (has_spare_) swap_with_spare();
}

void Group::swap_with_spare() {
  parts_.clear();
  peers_.clear();
  parts_.swap(spare_->parts);
  peers_.swap(spare_->peers);
}

Group::~Group() LOCKS_UNCHECKED {
  if (has_turns_) end_turns();
  for (const Part& part : parts_) {
    if (has_locks_) part.seat->mutex.unlock();
  }
  if (!has_spare_) return;
  swap_with_spare();
  spare_->is_taken = false;
}

Status Group::add(Seat& seat) { return seat.is_peer ? add_peers() : insert(seat); }

Status Group::add_peers() {
  Status status;
  for_each_seat([&](Seat& seat) {
    if (seat.is_peer && status.is_ok()) status = insert(seat);
  });
  return status;
}

Status Group::insert(Seat& seat) {
  const Part* place = std::ranges::partition_point(
      parts_, [&](const Part& part) { return part.seat->comes_before(seat); });
  if (place != parts_.end() && place->seat == &seat) return Status::ok();
  return user::report("a commit of several files", "",
                      parts_.insert(place - parts_.begin(), {.seat = &seat}));
}

void Group::lock() LOCKS_UNCHECKED {
  for (const Part& part : parts_) LockedRegion::lock(*part.seat);
  has_locks_ = true;
  take_turns();
}

void Group::take_turns() {
  for (const Part& part : parts_) {
    if (part.seat->is_shared) part->take_turn();
  }
  has_turns_ = true;
}

void Group::end_turns() {
  for (const Part& part : parts_) {
    if (part.seat->region) part->end_turn();
  }
}

// A guest takes its turn as it joins. That would be out of order while the others' are held.
Status Group::admit_each(Step admit) {
  const auto is_guest = [](const Part& part) { return part->is_inherited() && part->is_shared(); };
  if (std::ranges::any_of(parts_, is_guest)) {
    end_turns();
    for (Part& part : parts_) {
      const Status status = is_guest(part) ? part->report(admit(part)) : Status::ok();
      part->end_turn();
      TRY(status);
    }
    take_turns();
  }
  for (Part& part : parts_) {
    if (!is_guest(part)) TRY(part->report(admit(part)));
  }
  return Status::ok();
}

// A child may write the small files that it has inherited, and only read the large ones.
Status Group::refuse_viewers() {
  if (std::ranges::all_of(parts_, [](const Part& part) { return part->is_inherited(); })) {
    return Status::ok();
  }
  for (const Part& part : parts_) {
    const bool is_viewer = part->is_inherited() && !part->is_shared() && part.seat->inode != 0;
    if (is_viewer && part->follow_parent()) TRY(part->report(part->become_writer()));
  }
  return Status::ok();
}

Status Group::try_each(Step step) {
  for (Part& part : parts_) {
    if (part.is_on_roster) TRY(part->report(step(part)));
  }
  return Status::ok();
}

Status Group::do_each(Step step) {
  Status first;
  for (Part& part : parts_) {
    const Status status = part.is_on_roster ? part->report(step(part)) : Status::ok();
    if (first.is_ok()) first = status;
  }
  return first;
}

Status Group::commit(const CommitOptions& options) {
  TRY(admit_each([](Part& part) { return part->admit_commit(); }));
  TRY(refuse_viewers());
  const Status status = commit_admitted(options);
  if (!status.is_ok() && status.code() != ETIMEDOUT) return status;  // That commit stands.
  for (const Part& part : parts_) {
    if (!part->is_inherited()) part->conclude_commit(options);
  }
  return status;
}

Status Group::commit_admitted(const CommitOptions& options) LOCKS_UNCHECKED {
  TRY(draw_up_roster(options));
  for (const Part& part : parts_) {
    if (part.options.own != nullptr) part.options.own->lock.lock();
  }
  Status status = peers_.empty() ? Status::ok() : write_parts();
  if (status.is_ok() && !peers_.empty()) status = finish_parts();
  for (const Part& part : parts_) {
    const bool is_alone = !part.is_on_roster && !part->is_inherited();
    if (is_alone && status.is_ok()) status = part->report(part->committer().commit(part.options));
    if (part.options.own != nullptr) part.options.own->lock.unlock();
  }
  return status;
}

// The roster stays empty if it would have only one file.
Status Group::draw_up_roster(const CommitOptions& options) {
  const Part* fleeting = nullptr;
  bool has_lasting = false;
  for (Part& part : parts_) {
    if (part->is_inherited()) continue;
    TRY(part->report(part->engine().wake()));
    part.options = options;
    part.options.is_relaxed = false;
    // A commit that failed, or whose process died, may have taken this thread's marks.
    if (options.scope == Scope::thread && part.seat->board.commons.has_leftovers) {
      part.options.scope = Scope::file;
    } else if (options.scope == Scope::thread) {
      part.options.own = track::own_list(*part.seat);
      if (part.options.own == nullptr) return part->report(out_of_memory);
    }
    part.is_on_roster = part->storage().has_named_log();
    if (!part.is_on_roster) continue;
    TRY(part->report(peers_.push({part->engine().peer_facts(), part->storage().path().view()})));
    if (part->is_in_memory()) fleeting = &part;
    has_lasting |= !part->is_in_memory();
  }
  if (peers_.size() == 1) {
    for (Part& part : parts_) part.is_on_roster = false;
    peers_.clear();
  }
  roster_ = {os::random_number(), peers_, false, fleeting != nullptr && has_lasting};
  if (roster_.has_fleeting_peer) warn_of_fleeting_peer((*fleeting)->storage().path());
  return try_each([&](Part& /*part*/) { return roster_.check_size(); });
}

// If this fails, the commit is not made, and every file keeps its changes for the next.
Status Group::write_parts() {
  log::Peer* peer = peers_.begin();
  unsigned count = 0;
  TRY(try_each([&](Part& part) {
    part.commit = {.changes = {}, .holes = {}, .roster = &roster_};
    TRY(part->committer().prepare_part(part.options, part.commit));
    peer->facts.number = part.commit.number;
    peer++->facts.has_part = part.has_changes() ? 1 : 0;
    count += part.has_changes() ? 1 : 0;
    return Status::ok();
  }));
  roster_.needs_decisions = count > 1;

  // Each write starts its flush, so that they overlap.
  Status status = try_each([](Part& part) {
    part.is_written = part.has_changes();
    return part->committer().write_part(part.commit);
  });
  if (!roster_.needs_decisions) return status;
  if (status.is_ok()) {
    status = try_each(
        [](Part& part) { return part.is_written ? part->engine().flush_part() : Status::ok(); });
  }
  if (status.is_ok()) return status;
  // The first failure counts. A file that cannot withdraw takes no more commits.
  best_effort(do_each([](Part& part) {
    return part.is_written ? part->engine().withdraw_part().quietly() : Status::ok();
  }));
  return status;
}

// The commit stands, whatever fails here.
Status Group::finish_parts() {
  bool has_changes = false;
  const Status decided = do_each([&](Part& part) {
    part->committer().finder().conclude(part.commit, part.options.own);
    has_changes |= part.is_written;
    return roster_.needs_decisions && part.is_written ? part->engine().decide(part.commit)
                                                      : Status::ok();
  });
  const Status applied = do_each([&](Part& part) {
    if (!part->engine().health().is_ok() && !decided.is_ok()) return Status::ok();
    if (!has_changes && part.options.is_prelude) return Status::ok();
    const Status status = part->engine().wait(part.commit);
    if (status.is_ok() || status.code() == ETIMEDOUT) TRY(part->engine().apply(part.commit));
    return status;
  });
  TRY(decided);
  TRY(applied);
  if (has_changes) tell_observer(parts_[0].options.caller);
  return Status::ok();
}

void Group::tell_observer(const void* caller) {
  const Observer* last = nullptr;
  for (const Part& part : parts_) {
    if (!part.is_on_roster || !part->committer().observer().is_watching()) continue;
    last = &part->committer().observer();
    last->tell(os::Event::Kind::grouped, caller, roster_.id);
  }
  if (last != nullptr) last->tell(os::Event::Kind::committed, caller, roster_.id);
}

Status Group::begin(const void* caller) {
  TRY(admit_each([](Part& part) { return part->admit_transaction(); }));
  TRY(commit_admitted({.is_prelude = true, .caller = caller}));
  for (const Part& part : parts_) {
    const Status status = part->report(part->open_transaction());
    if (status.is_ok()) continue;
    for (const Part& other : parts_) other->conclude_commit({.ends_transaction = true});
    return status;
  }
  return Status::ok();
}

Status Group::rollback(Scope scope) {
  TRY(admit_each([&](Part& part) { return part->admit_rollback(scope); }));
  TRY(refuse_viewers());
  Status first;
  for (const Part& part : parts_) {
    const Status status = part->report(part->rollback(scope));
    if (status.is_ok()) continue;
    if (!part->is_inherited()) part->engine().stop();  // Or the next commit would be out of step.
    if (first.is_ok()) first = status;
  }
  return first;
}

Status Group::commit_last(Ending ending, const void* caller, Parting& parting) {
  Parting wanted = Parting::leaves;
  parting = Parting::discards;  // If anything fails.
  TRY(admit_each([&](Part& part) { return part->foresee_end(ending, wanted); }));
  const CommitOptions options = {.scope = ending == Ending::exit ? Scope::exit : Scope::close,
                                 .caller = caller};
  if (wanted == Parting::commits) TRY(commit(options));
  parting = wanted;
  for (const Part& part : parts_) {
    if (part.is_written && ending == Ending::last_close) {
      user::note_unsynced_close(part->storage().path());
    }
    // This is easier while all are open. Its end tries again, and reports a failure.
    if (!part->is_inherited()) best_effort(part->engine().release_peers());
  }
  return Status::ok();
}

Status with_group(Group::Action gather, Group::Action action) {
  const os::SignalBlock block;
  const InRuntime in_runtime;
  Group group;
  {
    const RegistryLock registry;
    TRY(gather(group));
    group.lock();
  }
  return action(group);
}

Status with_peers(Group::Action action) {
  return with_group([](Group& group) { return group.add_peers(); }, action);
}

}  // namespace snapshot::region
