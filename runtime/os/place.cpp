#include "os/place.h"

#include <fcntl.h>

#include <array>
#include <cstdio>

#include "os/lookup.h"
#include "os/system_call.h"

namespace snapshot::os {
namespace {

constexpr int most_links = 40;  // As in the kernel.

Status read_link(int folder, const char* path, Path& target) {
  std::array<char, PATH_MAX> text;
  const long size = system_call(SYS_readlinkat, folder, path, text.data(), text.size());
  TRY(check(size, "find the name of", Subject::file));
  return target.assign({{text.data(), static_cast<std::size_t>(size)}});
}

// These two are out of line so that an ordinary open, which may be in a signal handler, needs no
// stack for them.
[[gnu::noinline]] Status follow_link(int folder, Path& path) {
  Path target;
  TRY(read_link(folder, path.c_str(), target));
  return path.assign({target.view().starts_with('/') ? "" : path.folder(), target.view()});
}

[[gnu::noinline]] Status replace_with_attribute(Path& path, const char* name) {
  std::array<char, PATH_MAX> text;
  const long size = system_call(SYS_getxattr, path.c_str(), name, text.data(), text.size() - 1);
  TRY(check(size, "read an attribute of", Subject::file));
  return path.assign({{text.data(), static_cast<std::size_t>(size)}});
}

// Only a folder that is open for reading can be synced, but looking into one takes less.
Status open_folder(int base, const char* path, File& folder) {
  const Status status = folder.open(base, path, O_RDONLY | O_DIRECTORY, Subject::folder);
  if (status.code() != EACCES) return status;
  return folder.open(base, path, O_PATH | O_DIRECTORY, Subject::folder);
}

}  // namespace

Status Place::find(int folder, const char* path, Subject subject) {
  subject_ = subject;
  TRY(path_.assign({path}));
  Path parent;
  TRY(parent.assign({path_.folder(), "."}));
  TRY(open_folder(folder, parent.c_str(), folder_));
  // Without /proc the path stays as it was given, which is enough for recovery.
  const Status status = path_of(folder_.fd(), parent);
  if (!status.is_ok()) return unless_absent(status);
  TRY(parent.assign({parent.view(), parent.view() == "/" ? "" : "/", path_.name()}));
  path_ = parent;
  return Status::ok();
}

Status Place::find_beside(const Place& other, std::string_view suffix, Subject subject) {
  subject_ = subject;
  TRY(path_.assign({other.path_.view(), suffix}));
  return open_folder(other.folder_.fd(), ".", folder_);
}

Status Place::open(File& file, int flags, mode_t mode) const {
  // O_NONBLOCK, or a FIFO of that name would wait for a writer.
  return file.open(folder_.fd(), path_.name(), flags | O_NOFOLLOW | O_NONBLOCK, subject_, mode);
}

Status Place::stat(struct stat& info) const {
  return check(system_call(SYS_newfstatat, folder_.fd(), path_.name(), &info, AT_SYMLINK_NOFOLLOW),
               "examine", subject_);
}

Status Place::names(const File& file, bool& result) const {
  struct stat opened{};
  struct stat named{};
  TRY(file.stat(opened));
  const Status status = stat(named);
  result = status.is_ok() && FileId::of(named) == FileId::of(opened);
  return status.code() == ENOENT ? Status::ok() : status;
}

Status Place::unlink() const {
  return check(system_call(SYS_unlinkat, folder_.fd(), path_.name(), 0), "remove", subject_);
}

Status Place::link_to(const Place& to) const {
  return check(
      system_call(SYS_linkat, folder_.fd(), path_.name(), to.folder_.fd(), to.path_.name(), 0),
      "give a new name to", subject_);
}

Status Place::rename_to(const Place& to) const {
  // Not every file system has RENAME_NOREPLACE, and the caller holds the lock that counts.
  struct stat taken{};
  const long result = to.stat(taken).is_ok() ? -EEXIST
                                             : system_call(SYS_renameat, folder_.fd(), path_.name(),
                                                           to.folder_.fd(), to.path_.name());
  return check(result, "rename", subject_);
}

Status stat_at(int folder, const char* path, struct stat& info) {
  return check(system_call(SYS_newfstatat, folder, path, &info, AT_SYMLINK_NOFOLLOW), "examine",
               Subject::file);
}

Status follow_links(int folder, const char* path, Path& result, struct stat& info) {
  for (int links = 0; links < most_links; ++links, path = result.c_str()) {
    // The kernel reads the path first: it is the program's, and may be no pointer at all.
    const Status status = stat_at(folder, path, info);
    if (!status.is_ok() && status.code() != ENOENT) return status;
    if (!status.is_ok()) info = {};
    TRY(result.assign({path}));
    if (!S_ISLNK(info.st_mode)) return Status::ok();
    TRY(follow_link(folder, result));
  }
  return Status::failed(ELOOP, "find", Subject::file);
}

Status path_of(int fd, Path& path) {
  TRY(proc_path(fd, nullptr, path));
  return read_link(AT_FDCWD, path.c_str(), path);
}

Status read_attribute(int folder, const char* path, const char* name, Path& value) {
  TRY(proc_path(folder, path, value));
  TRY(check(system_call(SYS_getxattr, value.c_str(), name, nullptr, 0), "read an attribute of",
            Subject::file));
  return replace_with_attribute(value, name);
}

}  // namespace snapshot::os
