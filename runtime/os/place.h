// Where a file's name is. It holds the folder open, so it stays right when the folder is moved or
// the program changes its working directory.
#pragma once

#include <sys/stat.h>

#include <source_location>
#include <string_view>

#include "base/path.h"
#include "base/status.h"
#include "os/file.h"

namespace snapshot::os {

class Place {
 public:
  // The place of `path`, which need not exist. A symbolic link at its end is not followed.
  Status find(int folder, const char* path, Subject subject);
  // The place whose name is that of `other` and then `suffix`.
  Status find_beside(const Place& other, std::string_view suffix, Subject subject);

  // As it was when found: absolute, with no link in it.
  [[nodiscard]] const Path& path() const { return path_; }
  File& folder() { return folder_; }
  [[nodiscard]] const File& folder() const { return folder_; }

  Status open(File& file, int flags, mode_t mode = 0) const;
  Status stat(struct stat& info) const;
  // Whether the name is that of `file` now.
  Status names(const File& file, bool& result) const;

  Status unlink() const;
  // Both fail with EEXIST if `to` is taken.
  Status link_to(const Place& to) const;
  Status rename_to(const Place& to) const;

  // A barrier for the names in the folder.
  Status sync(std::source_location where = std::source_location::current()) const {
    return folder_.sync_all(where);
  }

 private:
  File folder_;
  Path path_;
  Subject subject_ = Subject::none;
};

// Does not follow a link at the end.
Status stat_at(int folder, const char* path, struct stat& info);

// Follows the links at the end of `path`. What `result` names need not exist: `info` is then zero.
Status follow_links(int folder, const char* path, Path& result, struct stat& info);

// The absolute path by which `fd` was opened, as renames have changed it.
Status path_of(int fd, Path& path);

Status read_attribute(int folder, const char* path, const char* name, Path& value);

}  // namespace snapshot::os
