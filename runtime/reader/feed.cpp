#include "reader/feed.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "log/recovery.h"
#include "log/roster.h"
#include "log/search.h"
#include "os/program.h"
#include "reader/spared_files.h"

namespace snapshot::reader {
namespace {

using log::PinKind;

// After this long, the feed syncs the log for a writer whose commits are relaxed.
constexpr std::uint64_t longest_unsynced = 50 * os::millisecond;
// The pin follows when the feed has caught up, or has come this far.
constexpr std::uint64_t distance_between_pins = 256 * kib;

constexpr bool is_named(const log::CommitName& name) {
  return name.timeline != log::CommitName{}.timeline;
}

}  // namespace

Status Feed::open(const char* path) {
  has_place_ = false;
  reading_ = make<Reading>();
  if (!reading_) return out_of_memory;
  TRY(reading_->open(path));
  return path_.assign({path});
}

Status Feed::resume(const log::CommitName& name, bool& can) {
  acknowledged_.reset();
  return attach(name, can);
}

// The old pins stay until there are new ones.
Status Feed::attach(const log::CommitName& name, bool& can) {
  Owned<Reading> reading = make<Reading>();
  os::Patience patience(Reading::usual_patience);
  std::uint64_t latest = 0;
  if (!reading) return out_of_memory;
  TRY(reading->open(path_.c_str()));
  TRY(reading->pin(PinKind::feed, patience, [&] {
    std::optional<log::Place> place;
    latest = reading->at().commit;
    if (reading->name().timeline == name.timeline) TRY(reading->seek(name.number, place));
    can = place.has_value();
    if (place) reading->go_to(*place);
    return Status::ok();
  }));
  reading->move_early_pin(latest);
  bells_.close();
  reading_ = std::move(reading);
  has_place_ = can;
  name_ = name;
  durable_ = reading_->at();
  pinned_at_ = durable_.position;
  shown_.reset();
  if (!can) reading_->release();
  if (!reading_->has_log()) return Status::ok();
  const log::LogFile& log = reading_->log();
  TRY(log::for_each_hinted_peer(log.file(), log.place().path(),
                                [&](const Path& /*peer*/) { has_peers_ = true; }));
  best_effort(bells_.open(reading_->log().file()));  // Without them it only sleeps.
  const Status status = show_acknowledgement();
  return status.code() == EACCES ? Status::ok() : status;
}

Status Feed::take_image(Image& image) {
  for (bool can = false, has_tried_naming = false; !can;) {
    TRY(image.open(path_.c_str(), Image::Use::archive));
    if (!is_named(image.name()) && !std::exchange(has_tried_naming, true)) {
      best_effort(name_file());  // Or it goes by a name that no writer will keep.
      continue;
    }
    TRY(resume(image.name(), can));
  }
  if (!is_named(name_)) image.name_ = name_ = log::new_timeline();
  return Status::ok();
}

// An empty log keeps writers away meanwhile.
Status Feed::name_file() {
  const Owned<Reading> reading = make<Reading>();
  if (!reading) return out_of_memory;
  TRY(reading->open(path_.c_str()));
  TRY(os::program::may_write({AT_FDCWD, path_.c_str()}));
  os::File file;
  const Owned<log::Recovery> recovery = make<log::Recovery>(reading->place(), file);
  if (!recovery) return out_of_memory;
  TRY(recovery->examine());
  const bool needs_name =
      recovery->verdict() == log::Verdict::no_log && !recovery->findings().standing.has_name();
  const Status status = needs_name ? recovery->discard_log() : Status::ok();
  spare_or_close(file);
  return status;
}

Status Feed::next(const Sink& sink, Next& result, Commit& commit) {
  result = has_place_ ? Next::nothing_yet : Next::gap;
  if (!has_place_) return Status::ok();
  const auto has_more = [&] {
    return reading_->has_log() && reading_->at().commit < durable_.commit;
  };
  Status status = has_more() || !reading_->has_log() ? Status::ok() : look_for_more();
  if (status.is_ok() && has_more()) {
    status = give_commit(sink, commit);
    result = status.code() == ESTALE ? Next::gap : Next::commit;
    has_place_ = status.is_ok();
    return status.code() == ESTALE ? Status::ok() : status;
  }
  if (status.is_ok()) status = follow_file(result, commit);
  if (status.code() != ESTALE) return status;

  bool can = false;
  status = attach(name_, can);
  if (status.code() != ESTALE && status.code() != ENOENT) TRY(status);
  has_place_ = can;
  if (can && reading_->has_log()) TRY(look_for_more());
  return has_more() || !can ? next(sink, result, commit) : Status::ok();
}

Status Feed::look_for_more() {
  Reading& reading = *reading_;
  log::Place end = reading.at();
  TRY(reading.move_pin(PinKind::feed));
  TRY(reading.look());
  bool was_over = false;
  // The last commits of a run come before the header that says that it is over.
  do {
    was_over = reading.header().has(log::Header::over);
    TRY(reading.steadily([&] {
      TRY(reading.advance_to_durable(durable_ = reading.at()));
      if (durable_.commit != reading.at().commit) return Status::ok();
      return reading.trail().advance(end = durable_);
    }));
  } while (was_over != reading.header().has(log::Header::over));
  pinned_at_ = reading.at().position;

  const std::uint64_t now = os::steady_time();
  if (end.commit <= durable_.commit || !reading.has_records()) {
    waiting_since_ = 0;
  } else if (waiting_since_ == 0 && !was_over) {
    waiting_since_ = now;
  } else if (was_over || now - waiting_since_ > longest_unsynced) {
    TRY(log::make_durable(reading.log().file()));
    durable_ = end;
    waiting_since_ = 0;
  }
  reading.move_early_pin(was_over ? reading.header().outcome.number
                                  : std::max(end.commit, durable_.commit));
  return Status::ok();
}

// For when the log has no more. It fails with ESTALE if the feed must be attached anew.
Status Feed::follow_file(Next& result, Commit& commit) {
  Reading& reading = *reading_;
  bool is_named = false;
  TRY(reading.place().names(reading.file(), is_named));
  if (!is_named) return broken_pin;
  if (!reading.has_log()) return reading.may_have_run() ? broken_pin : reading.check();
  const log::Header& header = reading.header();
  if (!header.has(log::Header::over)) {
    struct stat info{};
    TRY(reading.log().file().stat(info));
    if (info.st_nlink != 0 && header.base.timeline == name_.timeline) return Status::ok();
    TRY(reading.look());
    return header.has(log::Header::over) ? Status::ok() : broken_pin;
  }
  // A recovery has given the same bytes a later number.
  if (header.outcome.timeline != name_.timeline || header.outcome.number <= name_.number)
    return broken_pin;
  commit = {name_ = header.outcome, reading.length()};
  result = Next::commit;
  return Status::ok();
}

Status Feed::give_commit(const Sink& sink, Commit& commit) {
  Reading& reading = *reading_;
  if (reading.at().position - pinned_at_ > distance_between_pins) {
    TRY(reading.move_pin(PinKind::feed));
    pinned_at_ = reading.at().position;
  }
  log::Place to = reading.at();
  TRY(reading.trail().step(to));
  if (to.commit == name_.number) {
    TRY(reading.steadily([&] { return reading.trail().step(to = reading.at()); }));
  }
  if (to.commit == name_.number || reading.name().timeline != name_.timeline) return broken_pin;
  TRY(reading.for_each_record(reading.at(), to, [&](const log::Record& record) {
    has_peers_ |= record.header.has(log::RecordHeader::roster);
    TRY(record.for_each_hole(sink.hole));
    return record.for_each_entry(sink.bytes);
  }));
  reading.go_to(to);
  commit = {name_ = reading.name(), to.length};
  given_at_ = 0;
  return Status::ok();
}

Status Feed::flush(std::uint64_t& latest) {
  latest = name_.number;
  if (!has_place_) return Status::ok();
  Reading& reading = *reading_;
  Status status = reading.has_log() ? reading.look() : broken_pin;
  log::Place end;
  if (status.is_ok())
    status = reading.steadily([&] { return reading.trail().advance(end = reading.at()); });
  if (status.is_ok() && end.commit > durable_.commit) {
    TRY(log::make_durable(reading.log().file()));
    durable_ = end;
  }
  if (status.code() != ESTALE) TRY(status);
  latest = std::max(latest, durable_.commit);
  if (status.is_ok() && !reading.header().has(log::Header::over)) return Status::ok();

  // A look tells only once that the pin is broken, so `next` would not learn of it.
  if (!status.is_ok() && reading.has_log()) {
    bool can = false;
    status = attach(name_, can);
    if (status.code() != ESTALE) TRY(status);
    has_place_ = can;
  }
  // Another run may have begun, or have come and gone.
  const Owned<Reading> other = make<Reading>();
  os::Patience patience(Reading::usual_patience);
  if (!other) return out_of_memory;
  TRY(other->open(path_.c_str()));
  TRY(other->pin(PinKind::feed, patience, [] { return Status::ok(); }));
  latest = std::max(latest, other->at().commit);
  return Status::ok();
}

// The pauses grow once the file has been idle for a while.
void Feed::wait(unsigned milliseconds) {
  constexpr std::uint64_t a_while = 1000 * os::millisecond;
  const std::uint64_t now = os::steady_time();
  if (given_at_ == 0) given_at_ = now;
  const unsigned pause = now - given_at_ > a_while ? 5 : 1;
  bells_.wait(log::board::feeds_bell_at, std::min(milliseconds, pause) * os::millisecond);
}

Status Feed::acknowledge(std::uint64_t number) {
  acknowledged_ = std::min(number, name_.number);
  return has_place_ && reading_->has_log() ? show_acknowledgement() : Status::ok();
}

Status Feed::show_acknowledgement() {
  if (!reading_->log().is_writable()) return Status::quiet(EACCES);
  if (!acknowledged_) return Status::ok();
  TRY(log::give_notice(reading_->log().file(), log::Notice::archived, *acknowledged_, shown_));
  if (is_awaited()) bells_.ring(log::board::writers_bell_at);
  return Status::ok();
}

bool Feed::is_awaited() const {
  return reading_->has_log() && reading_->header().has(log::Header::archived);
}

}  // namespace snapshot::reader
