// A log's name and locks.
//
// The writer's lock is on the log, since the program may lock the data file for itself. Whoever
// reads or recovers a log holds its gate, and so does a writer until it has its lock: nobody takes
// a recovery in progress for a writer, or a writer's new log for an abandoned one. Writers
// that share a file have a lock each, and only one that finds the run still going may add its own.
#pragma once

#include <sys/stat.h>

#include <string_view>

#include "base/function_ref.h"
#include "base/path.h"
#include "base/status.h"
#include "log/format.h"
#include "os/file.h"
#include "os/place.h"
#include "os/presence.h"

namespace snapshot::log {

// Holds the path of a managed file's log, for whoever reaches the file by another hard link, or
// after another program renamed it.
inline constexpr const char* forwarding_attribute = "user.snapshot.log";

// A shared working copy that unrelated processes may join is called as its log is, but for this
// ending. The name goes wherever the log's does.
inline constexpr std::string_view copy_suffix = ".snapshot-mem";

// Whether `path` has the form of the name of a log, or of a shared working copy.
bool is_log_name(std::string_view path);

// Makes sure, durably, that `log` is never applied again. Removing its name would not: it may have
// a second, and nobody knows of one whose remover was killed before it synced the folder. It is cut
// to nothing, unless a feed still reads it. `outcome` is the name that the file has been given.
Status disown(const os::File& log, const CommitName& outcome = {});

// A writer whose log is still empty says by a lock which file it is for.
Status claim(const os::File& log, const os::Birth& file);
Status is_claimed(const os::File& log, const os::Birth& file, bool& result);

// Visits the process id of each of a log's writers, as it is in that writer's own container.
Status for_each_writer(const os::File& log, FunctionRef<void(int)> visit);

class LogFile {
 public:
  // Makes an empty log beside `file`, as its writer. Fails with EEXIST if there is one.
  Status create(const os::Place& file);

  // Opens the log at `place` and takes its gate. It stays closed if there is none. `holder` is the
  // process that writes it, or 0.
  Status open(os::Place&& place, int& holder);

  // Keeps others from examining the log until `gate` is withdrawn. `open` needs none.
  Status close_gate(os::Presence& gate) const;
  // For the gate that `open` has taken.
  Status open_gate() const;
  // For one that `open` has found with no holder: makes this process its writer, and opens the
  // gate. From then on nobody can join the working copy of the writers before.
  Status adopt();
  Status read_adopter(std::uint64_t& id) const;
  Status find_holder(int& holder) const;
  // Makes this process one of several writers, for as long as `presence` is shown. Its lock as the
  // only one goes, so that a child can keep the descriptor.
  Status add_writer(os::Presence& presence) const;

  Status find_copy(os::Place& copy);

  [[nodiscard]] bool is_open() const { return file_.is_open(); }
  [[nodiscard]] bool is_writable() const { return is_writable_; }
  [[nodiscard]] const os::File& file() const { return file_; }
  [[nodiscard]] const os::Place& place() const { return place_; }
  os::File& file() { return file_; }
  os::Place& place() { return place_; }

  // Takes its name away, though a power cut may bring that back. It stays open. If the folder may
  // not be written, it is emptied instead.
  Status remove();
  // The same for a log that is still in use, which keeps its name in such a folder.
  Status remove_name();

  // Makes it as easy to read and write as `file`, and no easier.
  Status take_rights_from(const os::File& file) const;
  // Whether it can only have been made by someone who may write `file`. `may_write_file` says
  // whether this process may.
  Status check_trust(const os::File& file, bool may_write_file, bool& is_trusted) const;

  // Renames the log to a free name that ends in ".aside" and perhaps a number.
  Status set_aside(Path& new_path);

  // Moving the log takes two steps, so that the file can be renamed between them and have its log
  // beside it throughout. The first step is durable.
  Status add_name_beside(const os::Place& file, os::Place& name) const;
  Status keep_only(os::Place&& name);

 private:
  Status take_over() const;
  Status open_as_allowed(const struct stat& info);
  Status unlink_if_named();
  void move_copy(const os::Place* new_log);

  os::Place place_;
  os::File file_;
  bool is_writable_ = false;
  bool may_have_copy_ = false;
};

}  // namespace snapshot::log
