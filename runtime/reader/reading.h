// A reader's place in a file's history, and the pin that keeps it (log/pins.h). Views, holds,
// images and feeds are all made of one.
#pragma once

#include <cerrno>
#include <cstdint>
#include <optional>

#include "base/function_ref.h"
#include "base/status.h"
#include "log/label.h"
#include "log/log_file.h"
#include "log/pins.h"
#include "log/trail.h"
#include "os/file.h"
#include "os/place.h"
#include "os/waiting.h"

namespace snapshot::reader {

inline constexpr Status broken_pin =
    Status::refused(ESTALE, Subject::none,
                    "the pin was broken, or the file changed under it, so what was read may be of "
                    "no one commit; the writer's messages say why");

class Reading {
 public:
  // In milliseconds: how long it waits for a writer to get out of a step that is usually short.
  static constexpr std::uint64_t usual_patience = 30'000;

  Reading() = default;
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading();

  Status open(const char* path);

  // Pins the latest commit. Before that, while nothing can change, `take_up` may read the records
  // from `floor` on, and may choose another commit with `go_to`. It may be called more than once.
  Status pin(log::PinKind kind, os::Patience& patience, FunctionRef<Status()> take_up);
  // Fails with ESTALE if the pin has been broken.
  Status check();
  // Lets go. The last reader of a log that has no writer finishes the file, if it may.
  void release();

  // The rest needs a log. This reads its header again, and finds the place in it. It fails with
  // ESTALE if the run has ended or the next record is gone.
  Status look();
  // Runs `read`, and again after each look that finds that the records have been moved meanwhile.
  Status steadily(FunctionRef<Status()> read);
  Status for_each_record(log::Place from, const log::Place& to, log::RecordReader::Visitor visit);
  // Moves `place` on to the last commit that is known to be durable.
  Status advance_to_durable(log::Place& place);
  // Gives the place after commit `number`, if the log has that.
  Status seek(std::uint64_t number, std::optional<log::Place>& place);
  void go_to(const log::Place& place) { at_ = place; }
  // Makes the pin follow `go_to`.
  Status move_pin(log::PinKind kind);
  // A feed has an early pin besides, by which the next writer knows that it is coming.
  void move_early_pin(std::uint64_t number);
  // Applies the commits up to this one for a writer that does not. It fails with EACCES if this
  // process may not.
  Status help();
  Status wait_for_apply(os::Patience& patience) const;
  Status find_writer(bool& has_writer) const;

  // The timeline is all zeros if the file has none.
  [[nodiscard]] log::CommitName name() const { return {header_.base.timeline, at_.commit}; }
  [[nodiscard]] std::uint64_t length() const { return at_.length; }
  [[nodiscard]] const log::Place& at() const { return at_; }
  // When it was pinned, the file had the commits up to here.
  [[nodiscard]] const log::Place& floor() const { return floor_; }

  [[nodiscard]] bool has_log() const { return log_.is_open(); }
  // For an early pin: whether a writer may have begun to use a log since.
  [[nodiscard]] bool may_have_run() const;
  // Otherwise there is no log, or the pmem engine has made no commit since the pin.
  [[nodiscard]] bool has_records() const {
    return has_log() && header_.engine == log::EngineKind::file;
  }
  [[nodiscard]] const log::Header& header() const { return header_; }
  [[nodiscard]] const os::File& file() const { return file_; }
  [[nodiscard]] const log::LogFile& log() const { return log_; }
  [[nodiscard]] const os::Place& place() const { return place_; }
  log::Trail& trail() { return trail_; }

 private:
  Status find_log(log::PinKind kind, bool& is_found);
  Status pin_early(log::PinKind kind, bool& is_pinned);
  Status pin_in_log(log::PinKind kind, os::Patience& patience, FunctionRef<Status()> take_up,
                    bool& is_pinned);
  Status find_latest(os::Patience& patience, bool& is_found);
  Status call_pmem_writer(os::Patience& patience, bool& is_idle);
  Status check_early();
  void leave_log();
  void finish_file();

  os::Place place_;
  os::File file_;
  os::File writable_;  // The file again, where recovery has opened it.
  log::LogFile log_;
  log::Header header_;  // With no log, only its timeline means anything.
  log::Trail trail_{log_.file(), header_};
  log::Place floor_;
  log::Place at_;

  std::optional<log::Pin> pin_;
  std::optional<log::Pin> early_pin_;
  log::Standing standing_;  // When the early pin was taken.
  int process_ = 0;         // A fork child shares the locks, and must leave them alone.
};

}  // namespace snapshot::reader
