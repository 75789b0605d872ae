#include "log/recovery.h"

#include <fcntl.h>

#include <cerrno>
#include <memory>
#include <utility>

#include "log/helper.h"
#include "log/peers.h"
#include "log/pins.h"
#include "os/lookup.h"

namespace snapshot::log {

Status Recovery::examine() {
  std::destroy_at(&found_);
  std::construct_at(&found_);
  TRY(open_log());
  if (!has_log()) TRY(look_for_missing_log());
  if (!has_log()) return Status::ok();
  if (found_.holder != 0) {
    found_.judgement = {
        Verdict::in_use,
        Status::refused(EBUSY, Subject::none, "process %u is writing it", found_.holder)};
    return Status::ok();
  }
  TRY(open_file());
  if (!file_exists()) {
    found_.judgement = {Verdict::replaced, Status::refused(ESTALE, Subject::log,
                                                           "was written for a file that is gone")};
    return Status::ok();
  }
  TRY(examine_log());
  return respects_pins_ ? look_for_pins() : Status::ok();
}

// Pins are taken under the gate, or else before there was a log. A pair that has been copied cannot
// go on as one run, so it is recovered all the same.
Status Recovery::look_for_pins() {
  auto& [standing, holder, survey, plan, judgement, missing_peer] = found_;
  if (!judgement.is_applicable() || judgement.is_doubtful() || !survey.has_header() ||
      survey.header.version != format_version || survey.is_cut_short) {
    return Status::ok();
  }
  os::Birth birth;
  Readers readers;
  TRY(log_.file().birth(birth));
  if (birth != survey.header.log || standing.stamp.birth != survey.header.file) return Status::ok();
  TRY(find_readers(log_.file(), &file_, survey.header, readers));
  if (readers.outlasts) judgement.verdict = Verdict::pinned;
  return Status::ok();
}

Status Recovery::catch_up() {
  if (!may_write()) return Status::ok();
  TRY(decide());
  return explain(help_apply(file_, log_, UINT64_MAX));
}

Status Recovery::decide() const {
  if (!found_.survey.has_kept_undecided()) return Status::ok();
  if (!may_write())
    return Status::failed(EACCES, "write", may_write_file_ ? Subject::log : Subject::file);
  return write_decision(log_.file(), found_.survey);
}

Status Recovery::open_log() {
  os::Place log;
  TRY(read_standing(place_, found_.standing));
  TRY(find_log(place_, found_.standing, log, is_forwarded_));
  return log_.open(std::move(log), found_.holder);
}

// With no log there is no lock to hold, and writers may come, go and rename the file meanwhile. So
// the log counts as missing only if a second search fails too, between two readings of the label
// that name the same run.
Status Recovery::look_for_missing_log() {
  if (!found_.standing.needs_log()) return Status::ok();
  const std::uint64_t run = found_.standing.label->run;
  TRY(open_log());
  if (has_log()) return Status::ok();
  TRY(read_standing(place_, found_.standing));
  if (found_.standing.needs_log() && found_.standing.label->run == run) {
    found_.judgement = log_is_missing;
  }
  return Status::ok();
}

Status Recovery::open_file() {
  Status status = file_.is_open() ? Status::ok() : place_.open(file_, O_RDWR);
  TRY(os::unless_absent(status));
  if (!status.is_ok() && status.code() != ENOENT) status = place_.open(file_, O_RDONLY);
  if (status.code() == ENOENT) return Status::ok();
  TRY(status);
  int flags = 0;
  TRY(os::status_flags(file_.fd(), flags));
  may_write_file_ = (flags & O_ACCMODE) == O_RDWR;
  struct stat info{};
  TRY(file_.stat(info));
  return S_ISREG(info.st_mode) ? Status::ok()
                               : Status::refused(EINVAL, Subject::file, "is not a regular file");
}

Status Recovery::examine_log() {
  auto& [standing, holder, survey, plan, judgement, missing_peer] = found_;
  const os::File& log = log_.file();
  TRY(read_standing(file_, standing));  // Again, now that the log's gate keeps it still.
  struct stat info{};
  bool is_trusted = true;
  TRY(log.stat(info));
  if (info.st_size != 0) TRY(log_.check_trust(file_, may_write_file_, is_trusted));
  if (!is_trusted) {
    judgement = {Verdict::damaged,
                 Status::refused(EPERM, Subject::log,
                                 "belongs to user %u, who may not write the file", info.st_uid)};
    return Status::ok();
  }

  if (may_write()) TRY(agree_with_device(log));
  TRY(survey_log(log, survey));
  if (survey.damage.is_ok()) TRY(ask_peers(log, log_path(), survey, missing_peer));
  if (!survey.damage.is_ok()) {
    judgement = {Verdict::damaged, survey.damage};
    return Status::ok();
  }
  TRY(make_plan(survey, log, file_, plan));
  TRY(judge(survey, plan, standing, log, file_, judgement));
  if (needs_peers_ && !missing_peer.empty() && judgement.is_applicable()) {
    judgement = {Verdict::missing_peer, peer_is_missing};
  }
  // A process that has the file open would go on writing a file that has no name.
  if (judgement.verdict == Verdict::half_made && file_.is_open_elsewhere()) {
    judgement.verdict = plan.has_work() ? Verdict::repairable : Verdict::clean;
  }
  return Status::ok();
}

Status Recovery::find_name(std::optional<CommitName>& name) const {
  const auto& [standing, holder, survey, plan, judgement, missing_peer] = found_;
  name.reset();
  if (judgement.verdict == Verdict::in_use) {
    Header header;
    std::uint64_t number = 0;
    TRY(read_last_commit(log_.file(), header, number));
    if (header.magic == magic) {
      if (header.run != 0) name = {header.base.timeline, number};
      return Status::ok();
    }
    // The writer is starting or ending, and then the label has the name.
    Standing now;
    TRY(read_standing(place_, now));
    if (now.has_name()) name = now.label->name;
  } else if (survey.has_header()) {
    if (judgement.keeps_timeline) name = {survey.header.base.timeline, survey.last_commit};
  } else if (judgement.problem.is_ok() && standing.has_name()) {
    name = standing.label->name;
  }
  return Status::ok();
}

Status Recovery::repair(bool keep_half_made) {
  if (!may_write()) {
    return Status::failed(EACCES, "write", may_write_file_ ? Subject::log : Subject::file);
  }
  Applying applying(log_.file(), Applying::Role::commits);
  TRY(applying.take());
  // What a recovery has shown is never taken back, though the writer had yet to sync the file.
  if (!found_.survey.has_header()) TRY(make_durable(file_));
  TRY(explain(found_.survey.has_header() ? apply_log(keep_half_made)
                                         : cancel_run(file_, log_.file())));
  // If the label could not be changed, the empty log stays so as not to be missed.
  if (needs_log(file_, log_.file())) return Status::ok();
  TRY(explain(log_.remove()));
  drop_forwarding();
  return Status::ok();
}

// V3, for the pins that do not outlast a writer, and for all if the file is about to be replaced.
Status Recovery::break_pins() const {
  Header header = found_.survey.header;
  Readers readers;
  TRY(find_readers(log_.file(), &file_, header, readers));
  if (readers.oldest == Readers::none) return Status::ok();
  header.lowest_pin = found_.survey.last_commit + 1;
  return write_header(log_.file(), header, true);
}

Status Recovery::apply_log(bool keep_half_made) {
  const auto& [standing, holder, survey, plan, judgement, missing_peer] = found_;
  TRY(decide());
  TRY(release_peers(log_.file(), log_path(), survey));
  TRY(break_pins());
  TRY(forget_help(log_.file(), survey.header));
  TRY(carry_out(survey, plan, log_.file(), file_));
  TRY(note_fate(file_, survey.header.run, Fate::recovered));
  const CommitName name = judgement.keeps_timeline
                              ? CommitName{survey.header.base.timeline, survey.recovered_commit}
                              : new_timeline();
  // This syncs the file even if there were no records, since what a killed writer put in it may not
  // be on the device yet.
  TRY(end_run(file_, log_.file(), survey.header, survey.last_commit, name));
  if (judgement.verdict == Verdict::half_made && !keep_half_made && !is_forwarded_) {
    TRY(place_.unlink());
    TRY(place_.sync());  // Or the file could come back without the log that condemns it.
    file_.close();
  }
  return disown(log_.file(), name);
}

// A file system such as btrfs needs room even to overwrite a block, and some more for its own
// trees.
Status Recovery::explain(Status failure) const {
  constexpr std::uint64_t overhead = 2 * mib;
  std::uint64_t room = 0;
  if ((failure.code() != ENOSPC && failure.code() != EDQUOT) ||
      !measure_room(found_.survey, found_.plan, log_.file(), room).is_ok()) {
    return failure;
  }
  return Status::refused(failure.code(), Subject::file,
                         "needs repair after a crash, and there is no space for that; free about "
                         "%u MiB, or run snapshot recover --output for a copy on another disk",
                         static_cast<std::uint32_t>(round_up(room + overhead, mib) / mib));
}

Status Recovery::repair_copy(const os::File& copy) const {
  return carry_out(found_.survey, found_.plan, log_.file(), copy);
}

Status Recovery::set_log_aside(Path& new_path) {
  TRY(release_file());
  TRY(log_.set_aside(new_path));
  drop_forwarding();
  return Status::ok();
}

Status Recovery::discard_log() {
  // In place of a missing log an empty one keeps writers away, whose labels must not be
  // overwritten. Where none can be made, no writer can make one either.
  if (!has_log()) {
    const Status status = log_.create(place_);
    if (status.code() == EEXIST) return Status::refused(EBUSY, Subject::log, "has just appeared");
    TRY(os::unless_absent(status));
  }
  Status status = open_file();
  if (status.is_ok()) status = release_file();
  // A log that was only made for that goes in any case.
  if (has_log() && (status.is_ok() || verdict() == Verdict::missing_log)) TRY(log_.remove());
  drop_forwarding();
  return status;
}

// The file is taken as it is, so it no longer needs the log, and its history is broken off (B1).
Status Recovery::release_file() {
  if (!file_exists()) return Status::ok();
  // A file that has taken the name of the log's own has a history, and perhaps a log, of its own.
  const Standing& found = found_.standing;
  const Header& header = found_.survey.header;
  const bool needs_another = found.needs_log() && !is_same_run(found.label->run, header.run);
  if (verdict() == Verdict::replaced && (found.stamp.birth != header.file || needs_another)) {
    return Status::ok();
  }
  TRY(note_fate(file_, found.label && found.needs_log() ? found.label->run : header.run,
                Fate::log_lost));
  TRY(begin_timeline(file_));
  if (verdict() != Verdict::missing_log) return Status::ok();
  Standing standing;
  TRY(read_standing(file_, standing));
  return standing.needs_log() ? Status::failed(EACCES, "set an attribute of", Subject::file)
                              : Status::ok();
}

// The attribute must stay as long as the file needs a log, since only then does an open look for
// it.
void Recovery::drop_forwarding() const {
  Standing standing;
  if (!file_exists() || !read_standing(file_, standing).is_ok() || standing.needs_log()) return;
  // One that stays leads nowhere, and only slows the file's opens.
  best_effort(file_.remove_attribute(forwarding_attribute));
}

}  // namespace snapshot::log
