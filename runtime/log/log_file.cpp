#include "log/log_file.h"

#include <fcntl.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/heap.h"
#include "log/pins.h"
#include "log/survey.h"
#include "os/process.h"
#include "os/rights.h"

namespace snapshot::log {
namespace {

// A writer locks as many bytes as its process id, which tells others who it is. The only writer
// does so from 0, and one of several from the start of a later stripe.
constexpr std::uint64_t stripe = std::uint64_t{1} << 23;
constexpr Extent any_writer = {0, 2048 * stripe};
constexpr Extent gate = {std::uint64_t{1} << 40, 1};

Extent claim_for(const os::Birth& file) {
  return {(2 * gate.start) + (file.inode % gate.start), 1};
}

bool is_denied(Status status) {
  return status.code() == EACCES || status.code() == EPERM || status.code() == EROFS;
}

}  // namespace

bool is_log_name(std::string_view path) {
  static_assert(copy_suffix.size() == suffix.size());
  return path.ends_with(suffix) || path.ends_with(copy_suffix);
}

Status disown(const os::File& log, const CommitName& outcome) {
  Header header;
  Readers readers;
  TRY(read_header(log, header));
  if (header.is_sound()) TRY(find_readers(log, nullptr, header, readers));
  if (readers.oldest_feed == Readers::none || outcome == CommitName{}) {
    TRY(log.truncate(0));
    return log.sync_data();
  }
  header.set(Header::over, true);
  header.outcome = outcome;
  return write_header(log, header, true);
}

Status claim(const os::File& log, const os::Birth& file) {
  return log.lock(claim_for(file), F_WRLCK);
}

Status is_claimed(const os::File& log, const os::Birth& file, bool& result) {
  Extent lock;
  TRY(log.find_lock(claim_for(file), lock));
  result = !lock.empty();
  return Status::ok();
}

Status for_each_writer(const os::File& log, FunctionRef<void(int)> visit) {
  for (const Extent place : Pieces(any_writer, stripe)) {
    Extent lock;
    TRY(log.find_lock(place, lock));
    if (!lock.empty()) visit(static_cast<int>(lock.length));
  }
  return Status::ok();
}

Status LogFile::create(const os::Place& file) {
  TRY(place_.find_beside(file, suffix, Subject::log));
  for (bool is_named = false; !is_named;) {
    TRY(place_.open(file_, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR));
    is_writable_ = true;
    TRY(file_.lock(gate, F_WRLCK));
    TRY(place_.names(file_, is_named));  // A recovery may have come first, and removed it.
  }
  return take_over();
}

Status LogFile::adopt() {
  move_copy(nullptr);
  TRY(file_.write(board::adopter_at, bytes_of(os::random_number() | 1)));
  return take_over();
}

Status LogFile::read_adopter(std::uint64_t& id) const {
  return file_.read(board::adopter_at, mutable_bytes_of(id));
}

Status LogFile::take_over() const {
  TRY(file_.lock({0, static_cast<std::uint64_t>(os::process_id())}, F_WRLCK));
  return open_gate();
}

Status LogFile::open(os::Place&& place, int& holder) {
  constexpr unsigned longest_pause = 32;  // In milliseconds.
  unsigned pause = 1;
  place_ = std::move(place);
  may_have_copy_ = true;
  for (bool is_named = false; !is_named;) {
    file_.close();
    holder = 0;
    struct stat info{};
    Status status = place_.stat(info);
    if (status.code() == ENOENT || status.code() == ENAMETOOLONG) return Status::ok();
    TRY(status);
    if (!S_ISREG(info.st_mode)) {
      return Status::refused(EPERM, Subject::log,
                             S_ISLNK(info.st_mode) ? "is a symbolic link; remove it"
                                                   : "is not a regular file; remove it");
    }
    status = open_as_allowed(info);
    // An empty log has nothing to say, and its maker has yet to give it its permissions.
    if (is_denied(status) && info.st_size == 0) return Status::ok();
    // A writer shuts others out of its log for a moment, while it changes the file's permissions.
    if (status.code() == EACCES && pause <= longest_pause) {
      os::sleep(std::exchange(pause, 2 * pause));
      continue;
    }
    if (status.code() == ENOENT) continue;
    TRY(status);
    TRY(file_.lock(gate, is_writable_ ? F_WRLCK : F_RDLCK));
    TRY(find_holder(holder));
    // Last, since a writer that ends removes the name before it lets go of the lock.
    TRY(place_.names(file_, is_named));
  }
  return Status::ok();
}

Status LogFile::open_as_allowed(const struct stat& info) {
  Status status = place_.open(file_, O_RDWR);
  is_writable_ = status.is_ok();
  if (!is_denied(status)) return status;
  TRY(place_.open(file_, O_RDONLY));
  // The file was read-only when its writer crashed. To make it writable again must be enough.
  if (status.code() != EACCES || info.st_uid != os::effective_user() ||
      !file_.set_mode(info.st_mode | S_IWUSR).is_ok()) {
    return Status::ok();
  }
  os::File writable;
  is_writable_ = place_.open(writable, O_RDWR).is_ok();
  status = file_.set_mode(info.st_mode);
  if (is_writable_) file_ = std::move(writable);
  return status;
}

Status LogFile::find_holder(int& holder) const {
  Extent lock;
  TRY(file_.find_lock(any_writer, lock));
  holder = static_cast<int>(lock.length);
  return Status::ok();
}

Status LogFile::close_gate(os::Presence& presence) const { return presence.show(file_, gate); }

Status LogFile::open_gate() const { return file_.lock(gate, F_UNLCK); }

Status LogFile::add_writer(os::Presence& presence) const {
  for (const Extent place : Pieces(any_writer.from(stripe), stripe)) {
    Extent lock;
    TRY(file_.find_lock(place, lock));
    if (!lock.empty()) continue;
    TRY(presence.show(file_, {place.start, static_cast<std::uint64_t>(os::process_id())}));
    return file_.lock({0, stripe}, F_UNLCK);
  }
  return Status::failed(EUSERS, "lock", Subject::log);
}

Status LogFile::find_copy(os::Place& copy) {
  may_have_copy_ = true;
  return copy.find_twin(place_, copy_suffix, Subject::copy);
}

// Renames the shared working copy to lie beside `new_log`, or with none removes its name. Nobody
// trusts one that is left behind.
[[gnu::noinline]] void LogFile::move_copy(const os::Place* new_log) {
  const Owned<std::array<os::Place, 2>> places = make<std::array<os::Place, 2>>();
  if (!places) return;
  auto& [from, to] = *places;
  if (!find_copy(from).is_ok()) return;
  if (new_log == nullptr || !to.find_twin(*new_log, copy_suffix, Subject::copy).is_ok() ||
      !from.rename_to(to).is_ok()) {
    best_effort(from.unlink());
  }
}

Status LogFile::unlink_if_named() {
  bool is_named = false;
  TRY(place_.names(file_, is_named));
  if (is_named && may_have_copy_) move_copy(nullptr);
  return is_named ? place_.unlink() : Status::ok();
}

Status LogFile::remove() {
  const Status status = unlink_if_named();
  // In a folder that may not be written, an empty log is as good as none.
  return is_denied(status) && is_writable_ ? disown(file_) : status;
}

Status LogFile::remove_name() {
  const Status status = unlink_if_named();
  return is_denied(status) ? Status::ok() : status;
}

Status LogFile::take_rights_from(const os::File& file) const {
  return os::copy_rights(file, file_);
}

Status LogFile::check_trust(const os::File& file, bool may_write_file, bool& is_trusted) const {
  struct stat log{};
  struct stat folder{};
  os::Rights rights;
  TRY(file_.stat(log));
  TRY(place_.folder().stat(folder));
  TRY(rights.read(file));
  // Only a member can give a file to a group, unless the folder does it for anyone.
  const bool group_is_free = (folder.st_mode & S_ISGID) != 0 && (folder.st_mode & S_IWOTH) != 0;
  is_trusted =
      (log.st_uid == os::effective_user() && may_write_file) ||
      rights.let_write(log.st_uid, group_is_free ? std::nullopt : std::optional(log.st_gid));
  return Status::ok();
}

Status LogFile::set_aside(Path& new_path) {
  TRY(place_.sync());  // Or the file that is gone could come back without its log.
  move_copy(nullptr);
  for (std::size_t number = 1;; ++number) {
    Path ending;
    TRY(ending.assign({".aside", number == 1 ? "" : Decimal(number).view()}));
    os::Place aside;
    TRY(aside.find_beside(place_, ending.view(), Subject::log));
    const Status status = place_.rename_to(aside);
    if (status.code() == EEXIST) continue;
    TRY(status);
    new_path = aside.path();
    return Status::ok();
  }
}

Status LogFile::add_name_beside(const os::Place& file, os::Place& name) const {
  TRY(name.find_beside(file, suffix, Subject::log));
  TRY(place_.link_to(name));
  const Status status = name.sync();
  if (!status.is_ok()) best_effort(name.unlink());  // The first failure is the one to report.
  return status;
}

Status LogFile::keep_only(os::Place&& name) {
  if (may_have_copy_) move_copy(&name);
  const Status status = remove_name();
  place_ = std::move(name);
  return status;
}

}  // namespace snapshot::log
