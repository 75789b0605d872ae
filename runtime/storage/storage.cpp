#include "storage/storage.h"

#include <fcntl.h>

#include <cerrno>
#include <utility>

#include "log/format.h"
#include "log/label.h"
#include "log/survey.h"
#include "os/lookup.h"
#include "os/mutex.h"
#include "os/process.h"
#include "os/rights.h"
#include "storage/naming.h"
#include "storage/recover.h"
#include "user/report.h"

namespace snapshot::storage {
namespace {

constexpr Status cannot_forward = Status::refused(
    EMLINK, Subject::none,
    "cannot protect a file with several hard links here, since the file system has no extended "
    "attributes; remove the other links, or leave the file out of SNAPSHOT_PATHS");

constexpr Status lost_name =
    Status::refused(ESTALE, Subject::file, "no longer has this name; open it again");

// As in a sticky folder, when another user made it.
constexpr Status log_in_the_way = Status::refused(
    EEXIST, Subject::log,
    "is empty, but this process may not remove it; run snapshot recover as its owner, and keep a "
    "file that several users write in a folder without the sticky bit");

Status narrow_rights(const os::File& companion, mode_t most, bool owner_may_change) {
  struct stat info{};
  TRY(companion.stat(info));
  mode_t mode = info.st_mode & most & DEFFILEMODE;
  if ((mode & S_IRWXG) == 0) mode &= ~S_IRWXO;  // Linux then ignores an ACL, and whom it shuts out.
  Status status = companion.set_mode(mode);
  // Only root gives files away, and root's log is trusted whoever has the file after a crash.
  if (status.is_ok() && owner_may_change && os::effective_user() == 0) {
    status = companion.set_owner(0, info.st_gid);
  }
  return status.code() == EPERM ? Status::ok() : status;  // The program's own call will fail too.
}

}  // namespace

Status Storage::open(int fd, const Path& path, Arrival arrival) {
  TRY(find(fd, path));
  TRY(create_log(arrival, true));
  TRY(open_file(fd));
  if (!has_joined_) TRY(prepare_log());
  settle_descriptors();
  // Moving the file's would drop POSIX locks, even one that another thread takes just now.
  if (os::is_alone() && !file_.may_have_posix_lock()) best_effort(file_.renumber());
  return Status::ok();
}

Status Storage::open_again() {
  log_.file().close();
  has_joined_ = false;
  follow_others();
  bool is_named = false;
  TRY(place_.names(file_, is_named));
  if (!is_named) return lost_name;
  TRY(place_.hold_folder());
  TRY(create_log(Arrival::manage, false));
  TRY(prepare_log());
  settle_descriptors();
  return Status::ok();
}

Status Storage::prepare_log() {
  if (!is_adopted_) TRY(log_.take_rights_from(file_));
  TRY(set_forwarding(log_path()));
  struct stat info{};
  TRY(file_.stat(info));
  if (!has_forwarding_ && info.st_nlink > 1) return cannot_forward;
  if (file_.is_mount_point()) {
    user::say(
        "%s: the file is mounted by itself, so its log %s may not outlast this container, and a "
        "crash could then leave the file torn; mount its folder instead",
        path().c_str(), log_path().c_str());
  }
  return Status::ok();
}

void Storage::settle_descriptors() {
  place_.let_go();
  log_.place().let_go();
  best_effort(log_.file().renumber());  // It works under any number.
}

Status Storage::find(int fd, const Path& path) {
  struct stat wanted{};
  struct stat named{};
  TRY(os::stat(fd, wanted));
  Status status = place_.find(AT_FDCWD, path.c_str(), Subject::file);
  if (status.is_ok()) status = place_.stat(named);
  if (status.is_ok() && os::FileId::of(named) == os::FileId::of(wanted)) return Status::ok();
  TRY(os::unless_absent(status));
  status = find_place(fd, place_);  // The path is too long to be followed, or has just changed.
  return status.code() == ENOENT ? lost_name : status;
}

Status Storage::create_log(Arrival arrival, bool may_join) {
  Status status;
  // Another process may come or go between the two steps. The next round finds out which.
  constexpr int rounds = 64;
  for (int round = 0; round < rounds; ++round) {
    const bool only_joins = arrival == Arrival::join;
    bool is_shared = false;
    log_.file().close();  // The last round may have opened the log of writers that have gone.
    TRY(recover(place_, file_, only_joins ? Purpose::open : Purpose::manage,
                may_join ? &is_shared : nullptr, only_joins ? nullptr : &log_));
    is_adopted_ = log_.is_open();
    if (is_adopted_) return log_.read_adopter(adopter_);
    if (only_joins && !is_shared) return nobody_to_join;
    status = is_shared ? join() : log_.create(place_);
    if (status.code() != (is_shared ? nobody_to_join.code() : EEXIST)) break;
  }
  return status.code() == EEXIST ? log_in_the_way : status;
}

Status Storage::open_file(int fd) {
  if (!file_.is_open()) {
    const Status status = file_.reopen(fd, O_RDWR, Subject::file);
    TRY(status.code() == ENOENT ? place_.open(file_, O_RDWR) : status);  // There is no /proc.
  }
  struct stat wanted{};
  struct stat opened{};
  bool is_named = false;
  TRY(os::stat(fd, wanted));
  TRY(file_.stat(opened));
  TRY(place_.names(file_, is_named));
  return is_named && os::FileId::of(opened) == os::FileId::of(wanted) ? Status::ok() : lost_name;
}

Status Storage::set_forwarding(const Path& log) {
  const Status status = file_.set_attribute(log::forwarding_attribute, log.view());
  has_forwarding_ = status.is_ok();
  return status.code() == EIO ? status : Status::ok();
}

Status Storage::flush(const os::File& file) {
  const Status status = file.sync_all();
  has_failed_flush_ |= !status.is_ok();
  return status;
}

Status Storage::publish_log() {
  // Even if the file has one name: a power cut may bring a removed one back.
  if (has_forwarding_) TRY(flush(file_));
  const Status status = log_.place().sync();
  // The folder has just been moved, may be written but not read, or can have no descriptor.
  const int code = status.code();
  const bool has_no_folder =
      code == ENOENT || code == EACCES || code == EBADF || code == EMFILE || code == ENFILE;
  return has_no_folder ? log_.file().sync_file_system() : status;
}

Status Storage::remove_log() {
  if (!log_.is_open()) return Status::ok();
  log::Header header;
  TRY(log::read_header(log(), header));
  return header.is_sound() && header.has(log::Header::paused) && !header.has(log::Header::over)
             ? Status::ok()
             : remove_unneeded_log();
}

Status Storage::remove_unneeded_log() {
  if (!log_.is_open()) return Status::ok();
  if (log::needs_log(file_, log_.file())) return Status::ok();  // It would be missed.
  // First, or it could be the next writer's.
  if (has_forwarding_) best_effort(file_.remove_attribute(log::forwarding_attribute));
  // A log that is out of reach stays. It holds nothing, and the next open removes it.
  return reach_folder() ? log_.remove() : os::unless_absent(log_.remove());
}

void Storage::give_up() {
  give_up_log();
  if (file_.is_open() && file_.may_have_posix_lock()) file_.leak();
}

void Storage::give_up_log() {
  if (!has_joined_ && !is_adopted_) {
    if (file_.is_open() && log_.is_open()) best_effort(log::cancel_run(file_, log_.file()));
    best_effort(remove_unneeded_log());  // It has no record, so one that stays does no harm.
  }
  log_.file().close();
}

bool Storage::find_folder_by(Name neighbour) {
  place_.find_again(neighbour);
  log_.place().find_again(neighbour);
  return log_.place().is_in_reach();
}

// The folder may have been moved. `neighbour` is a name that may be in it, and /proc may know more.
bool Storage::reach_folder(Name neighbour) {
  if (log_.place().is_in_reach()) return true;
  if (neighbour.path != nullptr && find_folder_by(neighbour)) return true;
  for (const os::File* file : {&file_, &log_.file()}) {
    Path path;
    if (os::path_of(file->fd(), path).is_ok() && find_folder_by({AT_FDCWD, path.c_str()})) {
      return true;
    }
  }
  return false;
}

void Storage::keep_folder() {
  if (!reach_folder()) return;
  place_.keep_folder();
  log_.place().keep_folder();
}

Status Storage::rename(Name from, Name to, unsigned flags, Storage* replaced) {
  bool has_log = false;
  const bool is_in_reach = reach_folder(from);
  const Status status = log_.place().names(log_.file(), has_log);
  TRY(is_in_reach ? status : os::unless_absent(status));
  if (has_log) return rename_with_log(from, to, flags, replaced);
  TRY(os::program::rename(from, to, flags).quietly());
  return replaced != nullptr ? replaced->follow_unlink(to) : Status::ok();
}

// The log gains its new name before the file does and loses the old one after, so that a crash
// finds it beside either. If the name is another managed file's until then, the attribute leads to
// it.
Status Storage::rename_with_log(Name from, Name to, unsigned flags, Storage* replaced) {
  os::Place place;
  os::Place log_name;
  TRY(place.find(to.folder, to.path, Subject::file).quietly());
  if (replaced == nullptr) {
    // The log may have this name already, and would pass for a live writer's: either the file is
    // coming back to it, or a rename that failed left it as a second name.
    bool is_own = false;
    TRY(log_name.find_beside(place, log::suffix, Subject::log));
    TRY(log_name.names(log_.file(), is_own));
    if (is_own) {
      const bool is_return = log_name.folder_id() == folder_id() &&
                             std::string_view(log_name.path().name()) == log_path().name();
      if (is_return) return os::program::rename(from, to, flags).quietly();
      TRY(log_name.unlink());
    }
    os::File old_file;
    TRY(recover(place, old_file, Purpose::replace));
    const Status status = log_.add_name_beside(place, log_name);
    TRY(status.code() == EXDEV ? status.quietly() : status);
  }

  const Status status = os::program::rename(from, to, flags);
  bool has_kept_name = true;
  if (status.is_ok()) TRY(place_.names(file_, has_kept_name));
  if (has_kept_name && replaced == nullptr) TRY(log_name.unlink());
  TRY(status.quietly());
  remember_whole_name(to);

  TRY(place.sync());
  if (replaced != nullptr) TRY(replaced->follow_unlink(to));
  if (has_kept_name) return Status::ok();  // It was another of its links.
  if (replaced != nullptr) TRY(log_.add_name_beside(place, log_name));
  return move_to(std::move(place), std::move(log_name));
}

Status Storage::link(Name from, Name to, int flags) {
  if (!has_forwarding_) return cannot_forward;
  TRY(os::program::link(from, to, flags).quietly());
  remember_whole_name(to);
  return Status::ok();
}

Status Storage::follow_unlink(Name removed) {
  return reach_folder(removed) ? follow_name() : Status::ok();
}

// If the file has lost the name that the log lies beside, takes the log to another, or removes it.
Status Storage::follow_name() {
  bool is_named = false;
  TRY(place_.names(file_, is_named));
  if (is_named) return Status::ok();
  struct stat info{};
  TRY(file_.stat(info));
  if (info.st_nlink == 0) {
    TRY(place_.sync());  // Or the file could come back without its log.
    return log_.remove_name();
  }
  // If the name that is left is not known, the log stays, and the attribute leads to it.
  os::Place place;
  TRY(log_.place().names(log_.file(), is_named));
  if (!is_named || !find_place(file_.fd(), place).is_ok()) return Status::ok();
  os::Place log_name;
  TRY(log_.add_name_beside(place, log_name));
  return move_to(std::move(place), std::move(log_name));
}

Status Storage::leave_folder(Name folder) {
  Path inside;
  TRY(inside.assign({folder.path, "/."}));
  if (!reach_folder({folder.folder, inside.c_str()})) return Status::ok();
  const os::FileId before = folder_id();
  TRY(follow_name());
  if (folder_id() != before || !log_exists()) return Status::ok();
  TRY(log_.remove_name());
  user::say(
      "%s: its folder was removed, and the log with it, so the file is not protected under its "
      "other name; close it, and open it by that name",
      path().c_str());
  return Status::ok();
}

Status Storage::follow_folder(std::string_view from, std::string_view to) {
  const Path before = log_path();
  std::string_view rest = before.view();
  if (rest.starts_with(from)) {
    rest.remove_prefix(from.size());
    Path guess;
    if (guess.assign({to, rest}).is_ok()) find_folder_by({AT_FDCWD, guess.c_str()});
  }
  const bool has_moved = reach_folder() && log_path().view() != before.view();
  return has_moved && log_exists() ? set_forwarding(log_path()) : Status::ok();
}

// The attribute durably leads to the log's new name before the old one goes, since the file may
// have another name, or get its old one back in a power cut.
Status Storage::move_to(os::Place&& place, os::Place&& log_name) {
  place_ = std::move(place);
  Status status = set_forwarding(log_name.path());
  if (status.is_ok()) status = flush(file_);
  const Status removal = log_.keep_only(std::move(log_name));
  place_.let_go();
  log_.place().let_go();
  return status.is_ok() ? removal : status;
}

Status Storage::restrict_log(mode_t most, bool owner_may_change) {
  if (copy_.is_open()) TRY(narrow_rights(copy_, most, owner_may_change));
  return narrow_rights(log(), most, owner_may_change);
}

Status Storage::follow_rights() {
  TRY(log_.take_rights_from(file_));
  if (copy_.is_open()) TRY(os::copy_rights(file_, copy_));
  return flush(log());
}

Status Storage::vacate(int fd) {
  for (os::File* own : {&log_.file(), &copy_, &presence_.descriptor()}) {
    if (fd == own->fd()) return own->renumber();
  }
  if (fd != file_.fd()) {
    TRY(place_.vacate(fd));
    return log_.place().vacate(fd);
  }
  const bool was_locked = file_.may_have_posix_lock();
  TRY(file_.renumber());
  if (was_locked && !file_.may_have_posix_lock()) {
    user::say(
        "%s: the program took over descriptor %d, which was Snapshot's, and that freed its POSIX "
        "locks on the file; use dup2 only on descriptors that the program has opened",
        path().c_str(), fd);
  }
  return Status::ok();
}

Status Storage::check_not_replaced() const {
  struct stat info{};
  TRY(file_.stat(info));
  if (info.st_nlink != 0 || !place_.stat(info).is_ok()) return Status::ok();
  return Status::refused(ESTALE, Subject::none,
                         "another file has replaced it, and commits would not reach that one; "
                         "close the file and open it again");
}

bool Storage::can_be_recovered() const {
  bool is_named = false;
  return !has_failed_flush_ && log_exists() &&
         (has_forwarding_ || (place_.names(file_, is_named).is_ok() && is_named));
}

bool Storage::has_name(const os::File& file) {
  struct stat info{};
  return !file.stat(info).is_ok() || info.st_nlink != 0;
}

bool Storage::log_exists() const {
  struct stat info{};
  if (log_.place().is_in_reach()) return log_.place().stat(info).code() != ENOENT;
  // The folder has been moved or removed. The writer takes the attribute away when it is done.
  std::size_t size = 0;
  if (file_.stat(info).is_ok() && info.st_nlink == 0) return false;
  return !has_forwarding_ ||
         file_.get_attribute(log::forwarding_attribute, {}, size).code() != ENODATA;
}

}  // namespace snapshot::storage
