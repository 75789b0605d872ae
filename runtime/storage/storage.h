// A managed file and its log, as the file system has them: their descriptors, names, permissions
// and lock.
//
// It holds two descriptors, the file's and the log's. They are all that a commit needs, so nothing
// that the process gives up later can stop one. The folder is needed only to move or remove the
// log's name, and is found when that time comes. A file whose working copy is shared has two
// more: the copy's, and one for this process's lock on the log.
#pragma once

#include <sys/stat.h>

#include <string_view>

#include "base/path.h"
#include "base/status.h"
#include "log/log_file.h"
#include "os/file.h"
#include "os/place.h"
#include "os/program.h"

namespace snapshot::storage {

// How a process comes to a file.
enum class Arrival : std::uint8_t {
  manage,  // It joins the writers that share the file, or else becomes its first.
  join,    // It only joins, and fails with `nobody_to_join`.
};
inline constexpr Status nobody_to_join = Status::quiet(ESRCH);

class Storage {
 public:
  using Name = os::program::Name;

  // Recovers the file that the program has open as `fd`, and makes an empty log, as its one writer.
  // If others share the file, it opens their log and their copy instead, as one more writer. If
  // readers keep an earlier log, it takes that one.
  Status open(int fd, const Path& path, Arrival arrival = Arrival::manage);
  // Makes the log's name durable, and the attribute that leads to it.
  Status publish_log();
  // The engine must have finished. A log that it has left for readers stays.
  Status remove_log();
  // Undoes `open` for a file that cannot be managed after all, and that the program still has open.
  void give_up();
  // The same for `open_again`.
  void give_up_log();

  // What a shared working copy needs, in sharing.cpp.

  // Makes the empty file for one. Others can find it if it `is_named`, so then the gate must be
  // closed until it is ready.
  Status create_copy(bool is_named);
  void drop_copy();
  Status name_copy();
  Status close_gate() { return gate_.is_shown() ? Status::ok() : log_.close_gate(gate_); }
  void open_gate() { gate_.withdraw(); }
  // Changes this process's lock from that of the only writer to that of one among others.
  Status allow_writers() {
    return presence_.is_shown() ? Status::ok() : log_.add_writer(presence_);
  }
  void stop_writing() { presence_.withdraw(); }
  // For a child: becomes a writer of the log that was born as `log`, unless that has been
  // recovered.
  Status resume(const os::Birth& log);
  [[nodiscard]] bool has_live_log(const os::Birth& log) const;
  // For a child too: like `open`, when its parent's run is over.
  Status open_again();
  // Waits a little for the last writer to go, and returns whether it has.
  bool is_left_alone(unsigned milliseconds);
  // Finds the names again, which another writer may have changed.
  void follow_others();

  // For these too the file must be complete by itself. `replaced` is the managed file at `to`, if
  // any.
  Status rename(Name from, Name to, unsigned flags, Storage* replaced);
  Status link(Name from, Name to, int flags);
  // Takes the log out of `folder`, which the file has left and the program wants to remove.
  Status leave_folder(Name folder);

  // Call these after one of the file's names was removed, and after any folder was renamed.
  Status follow_unlink(Name removed);
  Status follow_folder(std::string_view from, std::string_view to);
  // Call this before the process changes its root or its user.
  void keep_folder();

  // Call these before and after the file's permissions change. In between, the log's mode is within
  // `most`.
  Status restrict_log(mode_t most, bool owner_may_change);
  Status follow_rights();

  // Moves the descriptor `fd` to another number, if it is one of these.
  Status vacate(int fd);
  // For a fork child, which must not hold the lock.
  void leave_parent();
  [[nodiscard]] bool log_exists() const;
  // False once the last name of the one or the other has been removed.
  [[nodiscard]] bool has_named_file() const { return has_name(file_); }
  [[nodiscard]] bool has_named_log() const { return has_name(log()); }
  // Whether the log would be found from the file's name, and no flush here has failed.
  [[nodiscard]] bool can_be_recovered() const;
  // Fails if the file has no name left, and another has the one that it had.
  Status check_not_replaced() const;

  [[nodiscard]] const os::File& file() const { return file_; }
  [[nodiscard]] const os::File& log() const { return log_.file(); }
  [[nodiscard]] bool has_joined() const { return has_joined_; }
  // Open only while the working copy is shared.
  [[nodiscard]] const os::File& copy() const { return copy_; }
  [[nodiscard]] const Path& path() const { return place_.path(); }
  [[nodiscard]] const Path& log_path() const { return log_.place().path(); }
  [[nodiscard]] os::FileId folder_id() const { return place_.folder_id(); }

 private:
  static bool has_name(const os::File& file);
  Status find(int fd, const Path& path);
  Status create_log(Arrival arrival, bool may_join);
  Status prepare_log();
  Status join();
  Status open_others_log();
  void settle_descriptors();
  Status remove_unneeded_log();
  Status open_file(int fd);
  bool reach_folder(Name neighbour = {});
  bool find_folder_by(Name neighbour);
  Status rename_with_log(Name from, Name to, unsigned flags, Storage* replaced);
  Status follow_name();
  Status move_to(os::Place&& place, os::Place&& log_name);
  Status set_forwarding(const Path& log);
  Status flush(const os::File& file);

  os::Place place_;
  os::File file_;
  log::LogFile log_;
  os::File copy_;
  os::Presence presence_;
  os::Presence gate_;
  bool has_joined_ = false;
  bool is_adopted_ = false;
  std::uint64_t adopter_ = 0;  // What the log said when this process or its ancestor opened it.
  bool has_forwarding_ = false;
  bool has_failed_flush_ = false;  // Linux then calls the file's pages clean.
};

}  // namespace snapshot::storage
