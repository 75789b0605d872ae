#include "region/committer.h"

#include <array>
#include <cerrno>

#include "arch/arch.h"
#include "engine/file_engine.h"
#include "engine/pmem_engine.h"
#include "user/report.h"

namespace snapshot::region {
namespace {

using engine::Commit;

constexpr Extent whole_file = {0, UINT64_MAX};

template <class Engine>
constexpr bool is_disk = std::is_same_v<Engine, engine::FileEngine>;

}  // namespace

Committer::Committer(track::Tracker& tracker, copy::WorkingCopy& copy, engine::Engine& engine,
                     share::Board& board, const share::Membership& membership,
                     const storage::Storage& storage)
    : tracker_(tracker),
      copy_(copy),
      engine_(engine),
      times_(engine.data().times()),
      observer_(storage),
      finder_(tracker, copy, engine, board, membership, observer_),
      spare_(copy, engine) {}

// Each engine gets its own copy of the steps, so that they can be inlined.
Status Committer::commit(const CommitOptions& options, HeldLocks* locks) {
  return engine_.kind() == log::EngineKind::pmem
             ? take_steps(static_cast<engine::PmemEngine&>(engine_), options, locks)
             : take_steps(static_cast<engine::FileEngine&>(engine_), options, locks);
}

template <class Engine>
Status Committer::take_steps(Engine& engine, const CommitOptions& options, HeldLocks* locks) {
  Commit commit;
  commit.is_relaxed = options.is_relaxed;
  TRY(copy_.with_access(whole_file, PROT_READ, [&] {
    TRY(prepare(engine, options, commit));
    TRY(engine.write(commit));  // From here the commit survives a kill.
    finder_.conclude(commit, options.own);
    return Status::ok();
  }));
  if (options.is_prelude && commit.method == engine::Method::none) return Status::ok();
  const bool is_watched = observer_.is_watching();  // The file must stand still for an observer.
  if constexpr (is_disk<Engine>) {
    if (!is_watched && locks != nullptr && commit.method != engine::Method::streamed) {
      if (options.is_relaxed) return Status::ok();  // The next durable commit takes it along.
      locks->let_go();  // Others write their commits meanwhile, and share the next flush.
      TRY(engine.wait(commit));
      return engine.has_applied(commit) || !locks->take_again() ? Status::ok()
                                                                : engine.apply(commit);
    }
  }
  TRY(engine.wait(commit));  // From here it survives a power cut.
  TRY(engine.apply(commit));
  if (is_watched && commit.method != engine::Method::none) [[unlikely]] {
    observer_.tell(os::Event::Kind::committed, options.caller);
  }
  return Status::ok();
}

// Finds the changes, and has the engine reserve room for them. The caller holds the lock of
// options.own, if there is one.
template <class Engine>
Status Committer::prepare(Engine& engine, const CommitOptions& options,
                          Commit& commit) LOCKS_UNCHECKED {
  commit.length = copy_.length();
  // A relaxed commit leaves a disk's file alone, and lanes would take each other for outsiders.
  if (is_disk<Engine> ? !options.is_relaxed : !options.is_in_lane) times_.before_change();
  if (times_.has_seen_outsider() || times_.is_kept()) [[unlikely]] {
    bool has_changes = true;
    TRY(weigh_times(options, has_changes));
    if (!has_changes) return engine.prepare(commit);
  }
  const auto prepare_marks = [&](const engine::Marks& marks) {
    if (!engine.prepare_marks(commit, marks)) return false;
    if (copy_.shared() != nullptr) return true;
    spare_.is_counting() ? spare_.count(marks) : touches_.note(marks, tracker_.old_bytes());
    return true;
  };
  // Most commits are of a few stores by one thread, whose marks need not be sorted out first.
  if (!options.is_last() && !options.is_in_lane && commit.roster == nullptr &&
      finder_.take_ring(options.own, prepare_marks)) {
    return Status::ok();
  }

  TRY(options.own != nullptr ? finder_.find_own(*options.own, options.is_in_lane, commit)
                             : finder_.find(options.scope, commit));
  spare_.count(commit.changes);
  if (commit.lane != 0 && engine::size_of_entries(commit.changes) > log::RecordBuilder::room) {
    return needs_file_lock;
  }
  // A file that was only read ends with no flush.
  if (is_disk<Engine> && engine.is_dormant() && options.is_last() &&
      engine.changes_nothing(commit)) {
    return engine.health();
  }
  return engine.prepare(commit);
}

Status Committer::prepare_part(const CommitOptions& options, Commit& commit) {
  return copy_.with_access(whole_file, PROT_READ,
                           [&] { return prepare(engine_, options, commit); });
}

Status Committer::write_part(const Commit& commit) {
  return copy_.with_access(whole_file, PROT_READ, [&] { return engine_.write(commit); });
}

// For when the program has set the file's time, or an outsider has moved it.
[[gnu::noinline]] Status Committer::weigh_times(const CommitOptions& options,
                                                bool& has_changes) LOCKS_UNCHECKED {
  if (options.is_in_lane) return needs_file_lock;
  if (options.own != nullptr) options.own->lock.unlock();  // What follows locks each list in turn.
  std::uint64_t changes = 0;
  Status status = finder_.fingerprint(changes);
  // The changes that the program made before it set the time must not move it, but later ones must.
  if (changes != std::exchange(changes_before_time_, 0)) times_.release();
  if (status.is_ok() && times_.has_seen_outsider()) {
    has_changes = changes != 0;
    if (!options.is_last()) status = finder_.check_marks_past_end();
    if (status.is_ok()) status = meet_outsider(has_changes);
  }
  if (options.own != nullptr) options.own->lock.lock();
  return status;
}

// An outsider is a writer that Snapshot cannot see. The program goes on if it cannot undo that
// work.
Status Committer::meet_outsider(bool has_changes) {
  if (!std::exchange(has_told_of_outsider_, true)) {
    user::say(
        "%s: a process without Snapshot or a raw system call wrote it while it was managed; let it "
        "have one writer at a time, or list it in SNAPSHOT_EXCLUDE",
        observer_.path().c_str());
  }
  TRY(engine_.checkpoint());  // Or a recovery would write earlier commits over that work.
  if (!has_changes) return Status::ok();
  TRY(finder_.check_for_older_bytes());
  times_.forget_outsider();
  return Status::ok();
}

Status Committer::rollback(const Spared* spared) {
  TRY(engine_.health());
  TRY(copy_.with_access(whole_file, PROT_READ | PROT_WRITE, [&] {
    return finder_.take_back([&](engine::Changes changes) { return restore(changes); }, spared);
  }));
  return restore_holes();
}

Status Committer::rollback_for(Casualty casualty) {
  TRY(engine_.health());
  return finder_.take_back_from(casualty,
                                [&](engine::Changes changes) { return restore(changes); });
}

Status Committer::rollback_own(track::DirtyList& own) {
  TRY(engine_.health());
  bool takes_holes = false;
  TRY(copy_.with_access(whole_file, PROT_READ | PROT_WRITE, [&] {
    const os::Guard guard(own.lock);
    return finder_.take_back_own(
        own, [&](engine::Changes changes) { return restore(changes); }, takes_holes);
  }));
  return takes_holes ? restore_holes() : Status::ok();
}

Status Committer::restore(engine::Changes changes) {
  spare_.count(changes);
  std::array<std::byte, block_size> buffer;
  for (const auto& [target, bytes] : changes) {
    Bytes old;
    TRY(engine_.read(target.start, MutableBytes(buffer).first(target.length), old));
    arch::copy_unseen(const_cast<std::byte*>(bytes), old.data(), old.size());
  }
  return Status::ok();
}

Status Committer::restore_holes() {
  if (copy_.holes().empty()) return Status::ok();
  TRY(engine_.settle());  // The pages of holes are read from the file again.
  return copy_.take_back_holes();
}

bool Committer::open_lane(track::DirtyList& own) {
  return copy_.shared() == nullptr && finder_.marks_are_enough() && !observer_.is_watching() &&
         !times_.is_kept() && copy_.allows(PROT_READ) && engine_.open_lane(own.lane).is_ok() &&
         own.lane != 0;
}

bool Committer::has_uncommitted_changes() {
  std::uint64_t changes = 0;
  return !engine_.health().is_ok() || !fingerprint(changes).is_ok() || changes != 0;
}

Status Committer::fingerprint(std::uint64_t& sum) {
  return copy_.with_access(whole_file, PROT_READ, [&] { return finder_.fingerprint(sum); });
}

}  // namespace snapshot::region
