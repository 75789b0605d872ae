// How a region begins and ends.

#include "region/region.h"

#include <algorithm>
#include <cerrno>

#include "engine/file_engine.h"
#include "engine/pmem_engine.h"
#include "os/pmem.h"
#include "region/seat.h"
#include "user/choice.h"
#include "user/report.h"

namespace snapshot::region {
namespace {

bool holds_no_data(const os::File& file) {
  const auto stop = [](Extent /*data*/) { return Status::quiet(ECANCELED); };
  return file.for_each_data({0, log::longest_file}, stop).is_ok();
}

}  // namespace

Region::Region(Seat& seat)
    : seat_(seat),
      tracker_(seat),
      board_(seat.board),
      copy_(storage_.file(), seat),
      membership_(seat.board) {}

Status Region::start(int fd, const Path& path, const Start& how) {
  tracking_ = user::tracking_for(how.is_instrumented);
  discards_ = user::settings.on_close == user::OnClose::discard;
  if (user::settings.guards) copy_.start_guard();
  const auto open = [&] {
    TRY(storage_.open(fd, path, how.arrival));
    if (storage_.has_joined()) return join_others();
    const bool shares = how.is_shared || user::settings.share == user::Share::always;
    if (shares) TRY(storage_.close_gate());  // Those who come to join wait there.
    membership_.found();
    TRY(begin_run(how.is_new && holds_no_data(storage_.file())));
    return shares ? share(true) : Status::ok();
  };
  const Status status = open();
  end_turn();
  if (!status.is_ok()) {
    if (!storage_.has_joined()) storage_.drop_copy();
    storage_.give_up();
    return user::report(path.c_str(), storage_.log_path().c_str(), status);
  }
  announce();
  return Status::ok();
}

// The storage has a new, empty log, or one that readers have kept.
Status Region::begin_run(bool is_new) {
  const bool is_pmem =
      user::choose_engine(os::medium_of(storage_.file())).engine == user::Media::pmem;
  TRY(make_engine(is_pmem ? log::EngineKind::pmem : log::EngineKind::file));
  TRY(engine_->start_when_needed(storage_, is_new));
  note_length(engine_->committed_length());
  tracker_.set_old_bytes(engine_->mapped_file());
  return Status::ok();
}

Status Region::make_engine(log::EngineKind kind) {
  const os::Medium medium = os::medium_of(storage_.file());
  is_in_memory_ = medium == os::Medium::memory;
  const engine::Parts parts = {storage_.file(),       storage_.log(),   board_.progress,
                               membership_.company(), &storage_.path(), &storage_.log_path()};
  if (kind == log::EngineKind::pmem) {
    engine_ = make<engine::PmemEngine>(parts, medium);
  } else {
    engine_ = make<engine::FileEngine>(parts);
  }
  if (engine_)
    committer_ = make<Committer>(tracker_, copy_, *engine_, board_, membership_, storage_);
  if (!committer_) return out_of_memory;
  copy_.set_engine(engine_.get());
  committer_->finder().set_tracking(tracking_);
  return Status::ok();
}

void Region::drop_engine() {
  tracker_.set_old_bytes(nullptr);
  copy_.set_engine(nullptr);
  committer_.reset();
  engine_.reset();
}

// The process has become one of the file's members.
void Region::announce() {
  seat_.is_inherited = false;
  seat_.commits_sleep = engine_->kind() == log::EngineKind::file;
  best_effort(copy::page_watcher->open());  // Without it, scans compare every page.
  if (user::settings.is_verbose) {
    user::say("%s: managed by the %s engine, with %s tracking", storage_.path().c_str(),
              engine_->kind() == log::EngineKind::pmem ? "pmem" : "file", user::name_of(tracking_));
  }
  if (user::settings.is_verbose && copy_.guard().is_on) {
    user::say("%s: stores to it are guarded by %s", storage_.path().c_str(),
              copy_.guard().key != os::no_key ? "a protection key" : "mprotect");
  }
  committer_->observer().greet();
}

void Region::set_tracking(user::Tracking tracking) {
  tracking_ = tracking;
  if (committer_) committer_->finder().set_tracking(tracking_);
  note_if_unseen();
}

bool Region::ends_inside(Ending ending) const {
  return ending == Ending::exit ? board_.transaction.involves(thread().process)
                                : is_in_transaction();
}

Status Region::foresee_end(Ending ending, Parting& parting) {
  TRY(join_if_stored());
  if (is_inherited()) return Status::ok();
  if (is_shared()) {
    membership_.suspect();
    bury_dead(nullptr);
  }
  const bool is_last = !is_shared() || !membership_.has_other_member();
  if (discards_ || ends_inside(ending) || board_.is_spoilt) {
    parting = Parting::discards;
  } else if (is_last || membership_.self()->is_writer) {
    parting = std::max(parting, Parting::commits);
  }
  return is_last ? look_before_end() : Status::ok();
}

Status Region::end(Ending ending, const void* caller, std::optional<Parting> already) {
  TRY(join_if_stored());
  share::Process* self = membership_.self();
  if (is_inherited()) {
    if (self != nullptr) self->is_leaving = true;
    return Status::ok();
  }
  const bool is_inside = ends_inside(ending);
  Parting parting = already ? Parting::leaves : Parting::commits;
  if (discards_ || already == Parting::discards) parting = Parting::discards;
  if (is_shared()) {
    membership_.suspect();
    bury_dead(nullptr);
    if (membership_.has_other_member()) return end_among_others(ending, is_inside, parting, caller);
    storage_.follow_others();
  }
  if (!is_inside) TRY(board_.transaction.admit(thread()));
  if (is_inside || board_.is_spoilt) parting = Parting::discards;
  const Status status = end_alone(ending, parting, caller);
  if (self == nullptr) return status;
  // If the run is not over, a child that goes on with it must find this process as if killed.
  self->is_leaving = !board_.is_running;
  self->is_member = false;
  storage_.stop_writing();
  return status.is_ok() && board_.is_spoilt && !knows_it_is_spoilt_ ? refuse_spoilt() : status;
}

// The others take over the process's marks and mutexes when they bury it.
Status Region::end_among_others(Ending ending, bool is_inside, Parting parting,
                                const void* caller) {
  share::Process& self = *membership_.self();
  Status status;
  if (is_inside) {
    // Its thread may store until the process is gone, and only then can the others roll back.
    if (ending == Ending::exit) return Status::ok();
    status = rollback(Scope::file);
  } else if (self.is_writer && parting == Parting::commits &&
             !(board_.is_spoilt && knows_it_is_spoilt_)) {
    status = admit_commit();
    if (share::is_wait(status) && !is_in_a_hurry_) return status;
    if (status.is_ok()) status = committer_->commit({.caller = caller});
    if (status.is_ok()) conclude_commit({});
    // The transaction's beginning has committed the earlier stores, and the rest share its fate.
    if (share::is_wait(status)) status = Status::ok();
  }
  self.is_leaving = true;
  self.is_member = false;
  storage_.stop_writing();
  return status;
}

// Pages that an outsider has cut off cannot be read. If the file has grown, the rest can be saved.
Status Region::look_before_end() {
  std::uint64_t length = 0;
  TRY(storage_.file().length(length));
  if (length < engine_->data().length()) TRY(check_length());
  engine_->data().times().look_for_outsider();
  return Status::ok();
}

Status Region::end_alone(Ending ending, Parting parting, const void* caller) {
  const Status length_status = check_length();
  TRY(look_before_end());
  if (parting != Parting::commits) {
    TRY(parting == Parting::discards ? discard(ending) : end_at_last_commit(ending));
    return length_status;
  }
  const Scope scope = ending == Ending::exit ? Scope::exit : Scope::close;
  const Status status = committer_->commit({.scope = scope, .caller = caller});
  // ESTALE refuses only this commit, and the log of the earlier ones must not outlast the outsider.
  if (status.code() == ESTALE) TRY(discard(ending));
  if (status.code() != ETIMEDOUT) TRY(status);  // That is the archiver's: the commit stands.
  TRY(finish());
  return status.is_ok() ? length_status : status;
}

Status Region::discard(Ending ending) {
  // A child may go on with the working copy.
  if (board_.has_children && !board_.is_spoilt && engine_->health().is_ok())
    TRY(committer_->rollback());
  board_.transaction.end();
  board_.transaction.resume();
  return end_at_last_commit(ending);
}

Status Region::end_at_last_commit(Ending ending) {
  if (engine_->is_fresh()) return Status::ok();  // Recovery removes it.
  if (engine_->real_length() != engine_->committed_length()) {
    // Threads that still run at exit must keep their pages, so recovery will cut it.
    if (ending == Ending::exit) return engine_->settle();
    TRY(engine_->resize(engine_->committed_length()));
  }
  return finish();
}

Status Region::finish() {
  board_.is_running = false;
  TRY(engine_->finish());
  if (board_.has_children) TRY(storage_.file().stamp(board_.stamp));
  return storage_.remove_log();
}

Status Region::make_complete() {
  TRY(engine_->keep_file());
  return engine_->checkpoint();
}

bool Region::prepare_to_vanish(bool is_orderly) {
  best_effort(report(join_if_stored()));  // There is nothing more to be done about it.
  if (share::Process* self = membership_.self()) self->is_leaving = is_orderly;
  if (is_inherited() || discards_) return false;
  if (is_shared()) {
    membership_.suspect();
    bury_dead(nullptr);
    if (membership_.has_other_member()) return false;
  }
  return committer_->has_uncommitted_changes();
}

Status Region::vacate(int fd) {
  os::File& presence = membership_.descriptor();
  return fd == presence.fd() ? presence.renumber() : storage_.vacate(fd);
}

Status Region::report(Status status) const {
  if (status.is_ok()) return status;
  return user::report(storage_.path().c_str(), storage_.log_path().c_str(), status);
}

}  // namespace snapshot::region
