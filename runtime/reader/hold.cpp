#include "reader/hold.h"

#include <fcntl.h>

#include <algorithm>

#include "log/helper.h"
#include "log/roster.h"
#include "log/search.h"

namespace snapshot::reader {

using log::PinKind;

Status Hold::take(const char* path, os::Patience& patience) {
  TRY(reading_.open(path));
  return pin(patience);
}

Status Hold::pin(os::Patience& patience) {
  for (State state = State::lost; state != State::arrived;) {
    TRY(reading_.pin(PinKind::hold, patience, [&] {
      log::Place durable = reading_.floor();
      if (reading_.has_records()) TRY(reading_.advance_to_durable(durable));
      reading_.go_to(durable);
      return reading_.has_log() ? reading_.find_writer(had_writer_) : Status::ok();
    }));
    if (!reading_.has_log()) break;
    TRY(wait_for_file(patience, state));
  }
  return reading_.file().stamp(stamp_);
}

Status Hold::wait_for_file(os::Patience& patience, State& state) {
  for (;;) {
    TRY(find_state(patience, state));
    if (state == State::lacks_commits || state == State::has_growth) {
      TRY(bring_closer(state));
      TRY(find_state(patience, state));
    }
    if (state == State::lost) return Status::ok();
    if (state == State::arrived) {
      // A writer that knows less than this process may be writing the same commit again.
      TRY(reading_.move_pin(PinKind::still));
      return reading_.wait_for_apply(patience);
    }
    if (patience.pause()) continue;
    return Status::refused(ETIMEDOUT, Subject::file,
                           state == State::has_growth
                               ? "has grown, and its writer has not committed that"
                               : "has not reached its last commit, since an older pin keeps it "
                                 "back, or its writer is idle and this user may not write it");
  }
}

Status Hold::bring_closer(State state) {
  bool has_writer = false;
  TRY(reading_.find_writer(has_writer));
  if (state == State::has_growth && has_writer) return take_later_commit();
  const Status status = reading_.help();
  if (status.code() != EACCES) return status;
  if (has_writer) return Status::ok();  // Its next commit will do the same.
  return Status::refused(EACCES, Subject::file, "needs a repair that this user may not make");
}

Status Hold::find_state(os::Patience& patience, State& state) {
  std::uint64_t applied = number();
  std::uint64_t length = 0;
  TRY(reading_.wait_for_apply(patience));
  const Status status = reading_.check();
  state = State::lost;
  if (status.code() == ESTALE) return Status::ok();
  TRY(status);
  if (reading_.has_records())
    TRY(log::find_applied(reading_.log().file(), reading_.header(), applied));
  TRY(reading_.file().length(length));
  if (applied > number()) return Status::ok();
  state = applied < number()            ? State::lacks_commits
          : length != reading_.length() ? State::has_growth
                                        : State::arrived;
  return Status::ok();
}

// The file grows no more while the hold waits, so the commit that covers its growth will do.
Status Hold::take_later_commit() {
  log::Place later;
  const Status status =
      reading_.steadily([&] { return reading_.advance_to_durable(later = reading_.at()); });
  if (!status.is_ok() || later.commit <= number())
    return status.code() == ESTALE ? Status::ok() : status;
  return move_to(later);
}

// The rosters on the way say how far the other files must go too.
Status Hold::move_to(const log::Place& later) {
  const auto tell_company = [&](const log::Peer& peer) {
    for (Hold* other : company_) {
      if (!log::is_same_run(other->reading_.header().run, peer.facts.run)) continue;
      other->wanted_ = std::max(other->wanted_, peer.facts.number);
    }
    return Status::ok();
  };
  if (!company_.empty()) {
    TRY(reading_.for_each_record(reading_.at(), later, [&](const log::Record& record) {
      return record.header.has(log::RecordHeader::roster) ? log::for_each_peer(record, tell_company)
                                                          : Status::ok();
    }));
  }
  reading_.go_to(later);
  return reading_.move_pin(PinKind::hold);
}

Status Hold::align(std::span<Hold* const> holds, os::Patience& patience, std::size_t& at_fault) {
  for (;;) {
    const Status status = try_to_align(holds, patience, at_fault);
    for (Hold* hold : holds) hold->company_ = {};
    if (status.code() != ESTALE || !patience.pause()) return status;
    for (at_fault = 0; at_fault < holds.size(); ++at_fault) TRY(holds[at_fault]->pin(patience));
  }
}

// A commit that one hold has, and that another lacks, lies after that other's pin by now. So each
// goes on to its last roster, and then as far as the rosters that the others pass call for.
Status Hold::try_to_align(std::span<Hold* const> holds, os::Patience& patience,
                          std::size_t& at_fault) {
  for (at_fault = 0; at_fault < holds.size(); ++at_fault) {
    holds[at_fault]->company_ = holds;
    TRY(holds[at_fault]->find_wanted());
  }
  for (;;) {
    const auto behind = std::ranges::find_if(
        holds, [](const Hold* hold) { return hold->number() < hold->wanted_; });
    if (behind == holds.end()) return Status::ok();
    at_fault = behind - holds.begin();
    TRY((*behind)->reach_wanted(patience));
  }
}

Status Hold::find_wanted() {
  wanted_ = 0;
  if (!reading_.has_log()) {
    // A writer may have come since. A log that is still not found then is an empty leftover.
    os::Patience patience(Reading::usual_patience);
    if (reading_.may_have_run()) TRY(pin(patience));
    return reading_.has_log() ? broken_pin : Status::ok();
  }
  log::Place end = reading_.at();
  bool has_writer = false;
  TRY(reading_.check());  // What was read before the others were pinned is out of date.
  TRY(reading_.steadily([&] { return reading_.trail().advance(end = reading_.at()); }));
  TRY(reading_.find_writer(has_writer));
  const std::uint64_t roster = reading_.trail().roster_sequence();
  if (roster == 0 || roster < reading_.at().sequence) return Status::ok();
  const bool awaits_decision = roster >= end.sequence && (had_writer_ || has_writer);
  wanted_ = end.commit + (awaits_decision ? 1 : 0);
  return Status::ok();
}

Status Hold::reach_wanted(os::Patience& patience) {
  while (number() < wanted_) {
    bool has_writer = false;
    log::Place later = reading_.at();
    if (!reading_.has_log()) return broken_pin;
    TRY(reading_.find_writer(has_writer));
    TRY(reading_.steadily(
        [&] { return reading_.trail().advance(later = reading_.at(), wanted_); }));
    if (later.commit > number()) {
      TRY(move_to(later));
    } else if (!has_writer) {
      return broken_pin;  // The next pin asks the peers.
    } else if (!patience.pause()) {
      return Status::refused(ETIMEDOUT, Subject::file,
                             "is in the middle of a commit of several files, and its writer has "
                             "not finished that");
    }
  }
  State state = State::lost;
  TRY(wait_for_file(patience, state));
  return state == State::arrived ? reading_.file().stamp(stamp_) : broken_pin;
}

Status Hold::check() {
  os::Stamp stamp;
  TRY(reading_.check());
  TRY(reading_.file().stamp(stamp));
  return stamp == stamp_ ? Status::ok() : broken_pin;
}

}  // namespace snapshot::reader
